//go:build linux

package main

import (
	"crypto/sha1"
	_ "embed"
	"fmt"
	"time"

	"github.com/sluicedb/sluice/bench/load"
)

var (
	//go:embed scripts/reserve.lua
	reserveScript string
	//go:embed scripts/settle.lua
	settleScript string
)

// planPolicies admit every call, and keep each subject alive through a case. The
// last three have the same rules as scripts/reserve.lua.
const planPolicies = `policies:
  api:
    limits: {rpm: "1/10m,burst=1000000", daily: fixed:1000000/day, monthly: fixed:10000000/month}
  key:
    limits:
      rpm: 1/10m,burst=1000000
      tpm: {rule: "1/s,burst=100000000", unit: tokens}
      streams: {concurrent: 50000}
  org:
    limits: {budget: {rule: fixed:100000000000000/month, unit: microdollars}}
  model:
    limits: {tpm: {rule: "1000/s,burst=1000000000000", unit: tokens}}
`

// shortSubject has 21 bytes.
const shortSubject = "customer:acme" + load.Number

func planCases() []speedCase {
	const customers = 100_000
	check := command("RL.CHECK of three limits", allowed, "RL.CHECK "+load.Key+" api")

	native := reserveAndSettle("RL.RESERVE + RL.SETTLE",
		"RL.RESERVE 3 key:"+load.Number+" key org:"+load.Number+" org model:large model UNIT tokens 2000 UNIT microdollars 6000",
		"RL.SETTLE "+load.Ticket+" UNIT tokens 1200 UNIT microdollars 3600")
	scripted := reserveAndSettle("Lua reserve + settle",
		fmt.Sprintf("EVALSHA %x 3 key:%s org:%[2]s model:large key org model 2000 6000", sha1.Sum([]byte(reserveScript)), load.Number),
		fmt.Sprintf("EVALSHA %x 1 %s 1200 3600", sha1.Sum([]byte(settleScript)), load.Ticket))
	check.policies, native.policies = planPolicies, planPolicies
	scripted.scripts = []string{reserveScript, settleScript}
	reserve := compare("plans/reserve-settle", 64, customers, pinned, []contender{{sluice, native}}, []contender{{redis, scripted}}, speedTarget{ratio: 10})
	reserve.workload.skipKeyCount = true

	return []speedCase{
		compare("plans/check", 64, manyKeys, pinned, []contender{{sluice, check}}, []contender{{redis, increx}}, speedTarget{ratio: 2.2}),
		reserve,
	}
}

// reserveAndSettle counts a reservation and its settlement as one decision.
func reserveAndSettle(name, reserve, settle string) call {
	c := command(name, load.Admission{Prefix: "*4\r\n:1\r\n$", Lines: 6}, reserve)
	c.FollowUp, c.FollowUpReply = settle, load.Admission{Prefix: ":1\r\n", Lines: 1}
	return c
}

// subjectMemory makes subjects that expire the given time after their only call. Their
// limits are buckets for that reason; a fixed window takes as much room as one.
func subjectMemory(lifetime time.Duration) memoryCase {
	policies := fmt.Sprintf("policies: {api: {limits: {rpm: '1/%[1]ds,burst=60', daily: '1/%[1]ds,burst=1000', monthly: '1/%[1]ds,burst=10000'}}}", int(lifetime.Seconds()))
	check := command("RL.CHECK of three limits", allowed, "RL.CHECK "+shortSubject+" api")
	check.policies = policies
	return memoryCase{"memory/subject", contender{sluice, check}, hotBucket, memoryTarget{100, 5 * time.Millisecond}}
}

package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// No limit here refills, so that no test depends on the time.
const planPolicies = `policies:
  secret: {secret: true, limits: {calls: "0/s,burst=3"}, plans: {pro: {calls: "0/s,burst=6"}}}
  key:
    limits:
      calls: 0/s,burst=3
      tokens: {rule: "0/s,burst=1000", unit: tokens}
      streams: {concurrent: 1}
    plans:
      pro: {calls: "0/s,burst=6", streams: 2}
  org:
    limits: {budget: {rule: "0/s,burst=500", unit: cents}}
  login: {limits: ["0/s,burst=1"], penalty: [1h, 1d]}
  global:
    limits: {budget: {rule: "0/s,burst=500", unit: cents}}
    plans: {pro: {budget: "0/s,burst=900"}}
    scope: global
`

func planFlags(t *testing.T, more ...string) []string {
	return append([]string{"--http=127.0.0.1:0", "--grpc=127.0.0.1:0", "--policies", fileWith(t, planPolicies)}, more...)
}

// usageOf shows a subject's plan, and name=used for each limit, with +credits if it has any.
func usageOf(c *harness.Client, subject, policy string) string {
	usage := c.Do("RL.POLICY", "USAGE", subject, policy)
	parts := []string{usage.Field("plan").Text}
	for _, limit := range usage.Field("limits").Items {
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s=%d+%d", limit.Field("name").Text, limit.Field("used").Int, limit.Field("credits").Int), "+0"))
	}
	return strings.Join(parts, " ")
}

func TestPlansOnALoneNode(t *testing.T) {
	t.Parallel()
	checkPlans(t, harness.Sluice(t, planFlags(t)...))
}

func TestPlansAcrossGroups(t *testing.T) {
	t.Parallel()
	c := steadyCluster(t, planFlags(t, severalGroups...)...)
	checkPlans(t, c.Nodes[1].Process)
}

func checkPlans(t *testing.T, node *harness.Process) {
	t.Run("reservations", func(t *testing.T) { reservationsWorkOverHTTP(t, node) })
	t.Run("bad input", func(t *testing.T) { badPlanCallsNameTheirField(t, node) })
	t.Run("gateways", func(t *testing.T) { gatewaysApplyPlans(t, node) })
	t.Run("pages and backups", func(t *testing.T) { assignmentsAreListedAndBackedUp(t, node) })
}

func reservationsWorkOverHTTP(t *testing.T, node *harness.Process) {
	s, c := siteOf(t, node), node.Dial(t)
	reserve := func(key string, cents int, id string) string {
		return acrossShards(fmt.Sprintf(`{"subjects":[{"key":%q,"policy":"key"},{"key":"$c","policy":"org"}],"costs":{"tokens":100,"cents":%d},"id":%q}`, key, cents, id))
	}
	var first struct{ Ticket string }
	require.NoError(t, json.Unmarshal([]byte(s.ask("/v1/reserve", reserve("$a", 300, "1")).body), &first))
	s.converse(acrossShards(fmt.Sprintf(`
		/v1/reserve %s -> 200 {"allowed":true,"ticket":"%[5]s","wait_ms":0}
		/v1/reserve %[2]s -> 429 "denied_by":{"key":"$a","policy":"key","name":"streams"}
		/v1/reserve %[3]s -> 429 {"allowed":false,"wait_ms":-1,"denied_by":{"key":"$c","policy":"org","name":"budget"}}
		/v1/reserve %[4]s -> 400 id: another reservation
		/v1/settle {"ticket":"%[5]s","costs":{"dollars":1}} -> 400 costs: no limit
		/v1/settle {"ticket":"%[5]s","costs":{"cents":40}} -> 200 {"settled":true}
		/v1/settle {"ticket":"%[5]s","costs":{"cents":0}} -> 200 {"settled":false}
		/v1/usage {"key":"$c","policy":"org"} -> 200 "unit":"cents","limit":500,"used":40,"remaining":460,"credits":0,"reset_ms":-1}]}
		/v1/take {"key":"$a","policy":"key","costs":{"tokens":901}} -> 429 "name":"tokens"}
		/v1/takeall {"limits":[{"key":"$a","rule":"0/s,burst=2"},{"key":"$b","rule":"0/s,burst=2","cost":3}]} -> 429 "decisions":[{"allowed":true,"limit":2,"remaining":2
		/v1/acquire {"key":"slots","max":1,"ttl_ms":600000,"holder":"a"} -> 200 "remaining":0
		/v1/acquire {"key":"slots","max":1,"ttl_ms":600000,"holder":"b"} -> 429 "allowed":false
		/v1/release {"key":"slots","holder":"a"} -> 200 {"released":true}
		/v1/block {"key":"plain","ms":-1} -> 200 {"blocked":true,"note":"there was no such key; to block a subject of a policy or lift its block, give the policy too"}
		/v1/take {"key":"plain2","rule":"9/d"} -> 200
		/v1/block {"key":"plain2","ms":-1} -> 200 {"blocked":true}
		/v1/block {"key":"plain2","policy":"key","ms":0} -> 200 {"blocked":false}
		/v1/take {"key":"plain","rule":"9/s"} -> 429 "wait_ms":-1`,
		reserve("$a", 300, "1"), reserve("$a", 1, "2"), reserve("$b", 201, "3"), reserve("$a", 7, "1"), first.Ticket)))
	assert.Equal(t, "default calls=1 tokens=100 streams=0", usageOf(c, acrossShards("$a"), "key"))
	assert.Equal(t, "default calls=0 tokens=0 streams=0", usageOf(c, acrossShards("$b"), "key"), "a denial takes from none")

	denial := s.ask("/v1/take", `{"key":"headers","policy":"key","costs":{"tokens":2000}}`)
	assert.Equal(t, `"tokens";a=1000, "calls";a=3;w=0, "streams";a=1;w=0`, denial.header.Get("RateLimit"))
}

func badPlanCallsNameTheirField(t *testing.T, node *harness.Process) {
	c := node.Dial(t)
	keys := say(c, "DBSIZE")
	siteOf(t, node).converse(`
		/v1/reserve {"subjects":[]} -> 400 \"subjects\" is missing or empty
		/v1/reserve {"subjects":[{"key":"x"}]} -> 400 in \"subjects\": \"policy\" is missing
		/v1/reserve {"subjects":["x"]} -> 400 \"subjects\" must be an array of objects
		/v1/reserve {"subjects":[{"key":"x","policy":"gold"}]} -> 400 unknown policy 'gold'
		/v1/reserve {"subjects":[{"key":"x","policy":"key"}],"costs":{"tokens":1.5}} -> 400 costs: the amount of 'tokens'
		/v1/reserve {"subjects":[{"key":"x","policy":"key"}],"costs":{"tokens":"1"}} -> 400 \"costs\" must be
		/v1/reserve {"subjects":[{"key":"x","policy":"key"}],"ttl_ms":0} -> 400 ttl_ms must be
		/v1/settle {"ticket":"made-up"} -> 400 ticket:
		/v1/settle {} -> 400 \"ticket\" is missing
		/v1/take {"key":"x","rule":"1/s","costs":{"tokens":1}} -> 400 \"costs\" is only for
		/v1/assign {"key":"x","policy":"key","plan":"gold"} -> 400 plan: the policy 'key' has no plan named 'gold'
		/v1/assign {"key":"x","policy":"key","plan":"pro","limits":{"rpm":"1/s"}} -> 400 limits: the policy 'key' has no limit named 'rpm'
		/v1/assign {"key":"x","policy":"key","anchor":"the 31st"} -> 400 anchor must be
		/v1/grant {"key":"x","policy":"key","name":"tokens","amount":-5} -> 400 amount must be
		/v1/grant {"key":"x","policy":"key","amount":5} -> 400 \"name\" is missing
		/v1/grant {"key":"x","policy":"global","name":"budget","amount":5} -> 400 a global policy takes no grants`)
	assert.Equal(t, keys, say(c, "DBSIZE"))
}

func gatewaysApplyPlans(t *testing.T, node *harness.Process) {
	s, c := siteOf(t, node), node.Dial(t)
	s.converse(`
		/v1/assign {"key":"sk_1","policy":"secret","plan":"pro"} -> 200 "plan":"pro"
		/v1/grant {"key":"sk_1","policy":"secret","name":"calls","amount":2,"id":"pay"} -> 200 "credits":2
		/v1/assign {"key":"tenant","policy":"key","limits":{"calls":"0/s,burst=1","streams":9}} -> 200 "limit":9
		/v1/grant {"key":"tenant","policy":"key","name":"calls","amount":1} -> 200 "credits":1`)
	assert.Equal(t, 8, s.admitted("policy=secret&key_header=Key", "Key: sk_1"))
	assert.Equal(t, 1, s.admitted("policy=key&key_header=Key&address_policy=login", "Key: sk_2", "X-Forwarded-For: 2001:db8::7"))
	s.converse(`/v1/block {"key":"sk_2","policy":"key","ms":-1} -> 200`)
	assert.Zero(t, s.admitted("policy=key&key_header=Key", "Key: sk_2"))
	s.converse(`
		/v1/take {"key":"sk_1","policy":"secret"} -> 429
		/v1/take {"key":"sk_3","policy":"secret"} -> 200 "remaining":2`)
	ticket := c.Do("RL.RESERVE", "3", "sk_3", "secret", "sk_4", "secret", "sk_5", "secret").Items[1].Text
	assert.Equal(t, "1", say(c, "RL.SETTLE "+ticket))
	assert.Equal(t, 1, s.admitted("policy=secret&key_header=Key", "Key: sk_3"))
	assert.NotContains(t, say(c, "KEYS *"), "sk_")

	dialGRPC(t, node).converse(`
		any sluice_policy=key,id=tenant,sluice_unit=tokens*400 -> OK 2/1
		any sluice_policy=key,id=tenant -> OK 1/1
		any sluice_policy=key,id=tenant -> OK 0/1
		any sluice_policy=key,id=tenant -> OVER_LIMIT !0/1
		any sluice_policy=key,id=tenant,sluice_unit=cents -> InvalidArgument
		any sluice_policy=login,id=ip:::ffff:198.51.100.1 -> OK 0/1
		any sluice_policy=org,id=o,sluice_unit=cents sluice_policy=login,id=ip:198.51.100.1 -> OVER_LIMIT 500/500 !0/1`)
	assert.Equal(t, "default calls=1 tokens=400 streams=0", usageOf(c, "tenant", "key"))
	for _, address := range []string{"ip:2001:DB8::9", "ip:198.51.100.1"} {
		assert.Positive(t, c.Do("RL.POLICY", "USAGE", address, "login").Field("blocked_ms").Int, address)
	}
}

func assignmentsAreListedAndBackedUp(t *testing.T, node *harness.Process) {
	const count = 50
	c := node.Dial(t)
	var want []string
	for i := range count {
		want = append(want, fmt.Sprint("customer:", i))
		converse(t, c, fmt.Sprintf("RL.POLICY ASSIGN %s org LIMIT budget 0/s,burst=%d ANCHOR 2027-01-31 -> [", want[i], 1000+i))
	}
	converse(t, c, "RL.POLICY GRANT customer:7 org budget 70 ID pay -> [")
	ticket := c.Do("RL.RESERVE", "1", "customer:7", "org", "UNIT", "cents", "1017").Items[1].Text

	restored := harness.Sluice(t, planFlags(t, "--shards=3")...)
	succeedsOn(t, restored, "restore", backUp(t, node))
	restored.Kill()
	restored = harness.SluiceWith(t, harness.Options{Dir: restored.Dir, Args: planFlags(t)})
	for _, each := range []*harness.Process{node, restored} {
		assert.ElementsMatch(t, want, assignedUnder(siteOf(t, each), "org"))
		c = each.Dial(t)
		converse(t, c, "RL.POLICY GRANT customer:7 org budget 70 ID pay -> [")
		assert.Equal(t, "default budget=1007+60", usageOf(c, "customer:7", "org"))
		converse(t, c, "RL.SETTLE "+ticket+" UNIT cents 5 -> 1")
		assert.Equal(t, "default budget=5+70", usageOf(c, "customer:7", "org"))
	}
}

func assignedUnder(s site, policy string) (keys []string) {
	for cursor := "0"; ; {
		var page struct {
			Cursor      string
			Assignments []struct{ Key string }
		}
		answer := s.ask("/v1/assignments", fmt.Sprintf(`{"policy":%q,"cursor":%q,"count":7}`, policy, cursor))
		require.Equal(s.t, http.StatusOK, answer.status, answer.body)
		require.NoError(s.t, json.Unmarshal([]byte(answer.body), &page))
		for _, assignment := range page.Assignments {
			keys = append(keys, assignment.Key)
		}
		if cursor = page.Cursor; cursor == "0" {
			return keys
		}
	}
}

func TestRegionsShareAssignmentsAndSettlements(t *testing.T) {
	t.Parallel()
	far := harness.Sluice(t, planFlags(t)...)
	here, there := harness.Sluice(t, planFlags(t, "--region=near", "--regions=far="+far.Address)...).Dial(t), far.Dial(t)
	await := func(usage string) {
		harness.Eventually(t, "the other region has "+usage, func() bool { return usageOf(there, "acme", "global") == usage })
	}
	converse(t, here, "RL.POLICY ASSIGN acme global PLAN pro -> [")
	await("pro budget=0")
	ticket := here.Do("RL.RESERVE", "1", "acme", "global", "UNIT", "cents", "800").Items[1].Text
	await("pro budget=800")
	converse(t, there, "RL.SETTLE "+ticket+" UNIT cents 0 -> 0")
	converse(t, here, "RL.SETTLE "+ticket+" UNIT cents 30 -> 1\nRL.POLICY ASSIGN acme global -> [")
	await("default budget=30")
}

func TestSubjectsOfTheFirstReleaseKeepTheirState(t *testing.T) {
	t.Parallel()
	samples, err := filepath.Abs("testdata/subjects-format-1")
	require.NoError(t, err)
	original := []string{"--policies", filepath.Join(samples, "policies.yaml")}
	named := []string{"--policies", fileWith(t, `policies:
  p: {limits: {first: "0/s,burst=100", second: "0/m,burst=50"}}
  g: {limits: ["0/h,burst=100"], scope: global}`)}
	check := func(node *harness.Process) {
		converse(t, node.Dial(t), `
			RL.CHECK ann p COST 0 -> [1 50 45
			RL.CHECK ann g COST 0 -> [1 100 93
			RL.CHECK {org}bob p COST 0 -> [1 50 48
			RL.CHECKSECRET k1 p COST 0 -> [1 50 45
			RL.CHECK banned p -> [0 100 0 -1 -1]
			RL.CHECK debtor p -> [0 50 0 -1 -1]`)
	}

	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "sluice-data"), os.DirFS(filepath.Join(samples, "data"))))
	for _, flags := range [][]string{original, named} {
		node := harness.SluiceWith(t, harness.Options{Dir: dir, Args: flags})
		check(node)
		assert.Equal(t, "[]", say(node.Dial(t), "KEYS policy:?:1[smh]*[a-z]}"), "the keys of subjects that were used are gone")
		node.Kill()
	}
	restored := harness.Sluice(t, named...)
	succeedsOn(t, restored, "restore", filepath.Join(samples, "backup"))
	check(restored)
}

func TestBlocksOfTheFirstReleaseFollowTheirAddressesToTheirNewNames(t *testing.T) {
	t.Parallel()
	samples, err := filepath.Abs("testdata/subjects-format-1")
	require.NoError(t, err)
	node := harness.Sluice(t, "--policies", filepath.Join(samples, "policies.yaml"))
	succeedsOn(t, node, "restore", filepath.Join(samples, "addresses"))
	c := node.Dial(t)
	harness.Eventually(t, "the old keys with blocks are gone", func() bool {
		return say(c, "SELECT 2")+say(c, "KEYS policy:p:1*")+say(c, "SELECT 0")+say(c, "KEYS policy:p:1*[28]::1}")+say(c, "KEYS *ffff*") == "+OK[]+OK[][]"
	})
	converse(t, c, `
		RL.CHECK ip:2001:db8::1 p -> [0 100 0 -1 -1]
		RL.CHECK ip:192.0.2.1 p -> [0 100 0
		RL.CHECK ip:2001:db8:1::1 p -> [1
		RL.CHECK ip:192.0.2.2 p -> [1
		SELECT 2 -> +OK
		RL.CHECK ip:192.0.2.2 p -> [0 100 0 -1 -1]`)
}

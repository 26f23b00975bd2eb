package ratelimit_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/tally"
	"github.com/sluicedb/sluice/test/commandtest"
)

// upgradedNode has what the first release dumped after these calls, under firstPolicies:
//
//	RL.CHECK u p COST 4 ID a, and costs of 2 for {t}x, 3 for 300 times s, and 5 for k1
//	RL.CHECK banned p, and RL.POLICY BLOCK banned p -1
//	RL.POLICY ADJUST busy p 1, 40 times
//	RL.CHECK u g COST 7
func upgradedNode(t *testing.T, policies string) commandtest.PolicyNode {
	const dumpedAt = 1798872113895
	records, err := os.ReadFile("testdata/policies/first-release.records")
	require.NoError(t, err)
	n := commandtest.NewPolicyNode(t, 4)
	n.Now = dumpedAt
	n.Load(policies)
	require.Equal(t, "+OK", n.Call([]byte("SLUICE.LOAD"), records))
	return n
}

const firstPolicies = "{p: {limits: [10/h, fixed:100/d, log:500/2d]}, g: {limits: [sliding:100/d], scope: global}}"

func TestSubjectsOfTheFirstReleaseMoveIntoRecords(t *testing.T) {
	n := upgradedNode(t, firstPolicies)
	long := strings.Repeat("s", 300)
	want := map[string]string{
		"u p": "1h=4 1d=4 2d=4", "{t}x p": "1h=2 1d=2 2d=2", long + " p": "1h=3 1d=3 2d=3", "k1 p": "1h=5 1d=5 2d=5",
		"banned p": "1h=1 1d=1 2d=1", "busy p": "1h=40 1d=40 2d=40", "u g": "1d=7",
	}
	before, _ := reportAt(n, "policy:g:regions:{u}", tally.Ordinary)
	for range 2 {
		for subject, used := range want {
			assert.Equal(t, used, n.UsedBy(subject), subject)
			n.Do("RL.CHECK %s COST 0", subject)
		}
		assert.Equal(t, "[]", n.Do("KEYS policy:?:[12r]*"))
		assert.Equal(t, "[0 10 0 -1 -1]", n.Do("RL.CHECK banned p"))
		assert.EqualValues(t, 6, decide(n.Node, "RL.CHECK u p COST 4 ID a").remaining, "a retry across the upgrade")
	}
	assert.Equal(t, before, report(n, tally.Ordinary), "other regions would count the usage again")

	assert.EqualValues(t, 4, decide(n.Node, "RL.CHECKSECRET k1 p").remaining)
	n.Do("RL.POLICY ADJUST u p -9 ID a")
	assert.Equal(t, "1h=0 1d=0 2d=0", n.UsedBy("u p"))
	n.Do("RL.POLICY BLOCK banned p 0")
	assert.EqualValues(t, 8, decide(n.Node, "RL.CHECK banned p").remaining)
	n.Now += 3 * rule.Day
	assert.Equal(t, "[]", n.Do("KEYS *"))
}

func TestAFileMayBeEditedWithTheUpgrade(t *testing.T) {
	n := upgradedNode(t, "{p: {limits: {tpm: {rule: 5/m, unit: tokens}, daily: fixed:100/d, hourly: 10/2h}}}")
	assert.Equal(t, "tpm=0 daily=4 hourly=4", n.UsedBy("u p"))
	assert.Equal(t, "[0 5 0 -1 -1]", n.Do("RL.CHECK banned p"))
}

func FuzzASubjectThatIsLoadedIsSafeToUse(f *testing.F) {
	const policies = "{p: {limits: {a: log:9/m, b: {rule: 50/m, unit: x}, s: {concurrent: 3}}, plans: {pro: {a: 20/m}}, penalty: 1s}}"
	calls := []string{"RL.POLICY ASSIGN u p PLAN pro ANCHOR 2027-01-31", "RL.POLICY GRANT u p b 5", "RL.RESERVE 1 u p UNIT x 52", "RL.CHECK u p ID a", "RL.CHECK u p COST 99"}
	source := commandtest.NewPolicyNode(f, 1)
	source.Load(policies)
	for _, call := range calls {
		source.Do("%s", call)
	}
	f.Add(dump(source.Node))
	f.Fuzz(func(t *testing.T, records []byte) {
		n := commandtest.NewPolicyNode(t, 1)
		n.Load(policies)
		n.Call([]byte("SLUICE.LOAD"), records)
		for _, call := range append(calls, "RL.POLICY USAGE u p", "RL.POLICY ADJUST u p -1 ID a", "RL.POLICY RESET u p") {
			require.NotEqual(t, "(no reply)", n.Do("%s", call))
		}
	})
}

func TestAnAdoptionThatIsRepeatedOrOvertakenCountsOnce(t *testing.T) {
	n := upgradedNode(t, firstPolicies)
	adopt := func(policy string) {
		var state string
		_, err := fmt.Sscanf(n.Do("SLUICE.EXPORT u %s", policy), "[%q", &state)
		require.NoError(t, err)
		for range 2 {
			require.Equal(t, "+OK", n.Call([]byte("SLUICE.ADOPT"), []byte("network"), []byte(policy), []byte("u"), []byte(state)))
		}
	}
	n.Do("RL.CHECK network p")
	adopt("p")
	assert.Equal(t, "1h=5 1d=5 2d=5", n.UsedBy("network p"))

	report, _ := reportAt(n, "policy:g:regions:{u}", tally.Ordinary)
	for range 2 {
		require.Equal(t, "+OK", n.Call([]byte("SLUICE.MERGE"), []byte("network"), []byte("g"), report))
		adopt("g")
		assert.Equal(t, "1d=7", n.UsedBy("network g"))
	}
	assert.Equal(t, "-ERR not the state of a subject", n.Do("SLUICE.ADOPT network p u text"))
}

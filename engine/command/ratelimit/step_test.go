package ratelimit_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/replay"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/test/commandtest"
)

// stepClock sets the node's clock, and checks that a backup of the result could be restored.
func stepClock(n *commandtest.Node, by int64) {
	n.T.Helper()
	group := n.Shards.Lone()
	require.NoError(n.T, group.Replay(shard.NewStep(time.Duration(n.Now)*time.Millisecond, time.Duration(by)*time.Millisecond)))
	n.Now += by
	require.NoError(n.T, group.Scan(n.T.Context(), replay.Validate))
}

// TestNoCaseNoticesAStepOfTheClock runs the tables with a step before each call in turn. The
// calendar repeats after 28 years, so a time that a step fails to move changes a reply.
func TestNoCaseNoticesAStepOfTheClock(t *testing.T) {
	const calendarCycle = (28*365 + 7) * rule.Day
	plain, _ := filepath.Glob("testdata/*.txt")
	withPolicies, _ := filepath.Glob("testdata/policies/*.txt")
	for _, path := range slices.Concat(plain, withPolicies) {
		for _, c := range readCases(t, path) {
			if mayNoticeAStep(c) {
				continue
			}
			t.Run(c.name, func(t *testing.T) {
				for due := range c.steps {
					n, by := commandtest.NewPolicyNode(t, 1), calendarCycle*int64(1-due%2*2)
					var calls int
					followWith(n, t, c, func() {
						if calls++; calls == due+1 {
							stepClock(n.Node, by)
						} else if calls > due {
							n.Now += by
						}
					})
				}
			})
		}
	}
}

var showsKeyLifetime = regexp.MustCompile(`^(P?TTL|P?EXPIRE\w*|RL\.INSPECT|DBSIZE|EXISTS|KEYS)\b`)

// mayNoticeAStep reports whether a case looks at something that a step does change. A step starts RL.TOP afresh.
// It may keep a fixed window's key for longer, and the next call then counts as a change of rule.
func mayNoticeAStep(c textCase) bool {
	var usesTop, usesWindow, showsLifetime bool
	for _, step := range c.steps {
		usesTop = usesTop || strings.HasPrefix(step.command, "RL.TOP")
		usesWindow = usesWindow || strings.Contains(step.command, "fixed:")
		showsLifetime = showsLifetime || showsKeyLifetime.MatchString(step.command)
	}
	return usesTop || usesWindow && showsLifetime || c.name == "a return follows the usage to another algorithm"
}

// denial returns the wait of a call that must be denied.
func denial(n *commandtest.Node, call string) (wait int64) {
	n.T.Helper()
	var allowed, limit, remaining int64
	reply := n.Do("%s", call)
	_, err := fmt.Sscanf(reply, "[%d %d %d %d", &allowed, &limit, &remaining, &wait)
	require.NoError(n.T, err, reply)
	require.Zero(n.T, allowed, "%s was allowed", call)
	return wait
}

func TestAnExhaustedKeyWaitsForWhatIsTrulyLeft(t *testing.T) {
	rules := []string{"3/h", "log:3/h", "fixed:3/s", "fixed:3/h", "fixed:3/day", "fixed:3/week", "fixed:3/month", "fixed:3/day,tz=Asia/Kathmandu", "sliding:3/m", "sliding:3/d"}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := rules[seed%uint64(len(rules))]
		truth := commandtest.DefaultStart + random.Int64N(400*rule.Day)
		wrongBy := []int64{rule.Hour, rule.Day, 40 * rule.Day, 3000 * rule.Day}[random.IntN(4)]
		wrongBy = (2*rule.Minute + random.Int64N(wrongBy)) * (1 - 2*random.Int64N(2))
		t.Run(fmt.Sprint(seed, " ", text), func(t *testing.T) {
			right, wrong := commandtest.NewPolicyNode(t, 1), commandtest.NewPolicyNode(t, 1)
			right.Now, wrong.Now = truth, truth+wrongBy
			for _, n := range []commandtest.PolicyNode{right, wrong} {
				n.Load(fmt.Sprintf("{p: {limits: {a: %q}}}", text))
				n.Do("RL.TAKE plain %s COST 3", text)
				n.Do("RL.TAKE named %s COST 3 ID x", text)
				n.Do("RL.CHECK u p COST 3")
			}
			stepClock(wrong.Node, -wrongBy)

			calls := []string{"RL.PEEK plain " + text, "RL.PEEK named " + text, "RL.CHECK u p"}
			wait := denial(right.Node, calls[0])
			for _, call := range calls {
				assert.Equal(t, wait, denial(wrong.Node, call), call)
			}
			wrong.Now += wait - 1
			for _, call := range calls {
				assert.EqualValues(t, 1, denial(wrong.Node, call), call)
			}
			wrong.Now++
			for _, call := range calls {
				assert.Regexp(t, `^\[1 `, wrong.Do("%s", call), call)
			}
		})
	}
}

func TestAnAnchoredMonthEndsOnItsDateAfterAStep(t *testing.T) {
	for _, wrongBy := range []int64{-400 * rule.Day, -20 * rule.Day, -rule.Day, rule.Day, 20 * rule.Day} {
		n := commandtest.NewPolicyNode(t, 1)
		n.Load("{p: {limits: {a: fixed:3/month}}}")
		n.Now += wrongBy
		n.Do("RL.POLICY ASSIGN u p ANCHOR 2020-05-15T00:00:07Z")
		n.Do("RL.CHECK u p COST 3")
		stepClock(n.Node, -wrongBy)
		n.Now += 14 * rule.Day
		assert.EqualValues(t, 7*rule.Second, denial(n.Node, "RL.CHECK u p"), wrongBy)
	}
}

func TestASmallStepOverMidnightCarriesNoUsageIntoTheNewDay(t *testing.T) {
	n := commandtest.NewNode(t, 1, commandtest.AmpleMemory)
	n.Now += 5*rule.Day - rule.Second
	n.Do("RL.TAKE k fixed:3/day COST 3")
	stepClock(n, 3*rule.Second)
	assert.Equal(t, "[1 3 2 0 86398000]", n.Do("RL.TAKE k fixed:3/day"))
}

func TestAWrongStepThatIsTakenBackLeavesExpiryTimesAsTheyWere(t *testing.T) {
	n := commandtest.NewNode(t, 1, commandtest.AmpleMemory)
	at := n.Now + rule.Minute
	n.Do("SET k v PXAT %d", at)
	stepClock(n, rule.Day)
	assert.Equal(t, "60000", n.Do("PTTL k"))
	stepClock(n, -rule.Day)
	assert.Equal(t, fmt.Sprint(at), n.Do("PEXPIRETIME k"))
}

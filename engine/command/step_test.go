package command_test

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
)

// stepClock sets the node's clock, and checks that a backup of the result could be restored.
func (n *node) stepClock(by int64) {
	n.t.Helper()
	group := n.shards.Lone()
	require.NoError(n.t, group.Replay(shard.NewStep(time.Duration(n.now)*time.Millisecond, time.Duration(by)*time.Millisecond)))
	n.now += by
	require.NoError(n.t, group.Scan(n.t.Context(), replay.Validate))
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
					n, by := newPolicyNode(t, 1), calendarCycle*int64(1-due%2*2)
					var calls int
					n.followWith(t, c, func() {
						if calls++; calls == due+1 {
							n.stepClock(by)
						} else if calls > due {
							n.now += by
						}
					})
				}
			})
		}
	}
}

var showsKeyLifetime = regexp.MustCompile(`^(P?TTL|P?EXPIRE\w*|RL\.INSPECT|DBSIZE|EXISTS|KEYS)\b`)

// mayNoticeAStep is true of the cases that look at what a step does change. It starts RL.TOP afresh.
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
func (n *node) denial(call string) (wait int64) {
	n.t.Helper()
	var allowed, limit, remaining int64
	reply := n.do("%s", call)
	_, err := fmt.Sscanf(reply, "[%d %d %d %d", &allowed, &limit, &remaining, &wait)
	require.NoError(n.t, err, reply)
	require.Zero(n.t, allowed, "%s was allowed", call)
	return wait
}

func TestAnExhaustedKeyWaitsForWhatIsTrulyLeft(t *testing.T) {
	rules := []string{"3/h", "log:3/h", "fixed:3/s", "fixed:3/h", "fixed:3/day", "fixed:3/week", "fixed:3/month", "fixed:3/day,tz=Asia/Kathmandu", "sliding:3/m", "sliding:3/d"}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := rules[seed%uint64(len(rules))]
		truth := defaultStart + random.Int64N(400*rule.Day)
		wrongBy := []int64{rule.Hour, rule.Day, 40 * rule.Day, 3000 * rule.Day}[random.IntN(4)]
		wrongBy = (2*rule.Minute + random.Int64N(wrongBy)) * (1 - 2*random.Int64N(2))
		t.Run(fmt.Sprint(seed, " ", text), func(t *testing.T) {
			right, wrong := newPolicyNode(t, 1), newPolicyNode(t, 1)
			right.now, wrong.now = truth, truth+wrongBy
			for _, n := range []policyNode{right, wrong} {
				n.load(fmt.Sprintf("{p: {limits: {a: %q}}}", text))
				n.do("RL.TAKE plain %s COST 3", text)
				n.do("RL.TAKE named %s COST 3 ID x", text)
				n.do("RL.CHECK u p COST 3")
			}
			wrong.stepClock(-wrongBy)

			calls := []string{"RL.PEEK plain " + text, "RL.PEEK named " + text, "RL.CHECK u p"}
			wait := right.denial(calls[0])
			for _, call := range calls {
				assert.Equal(t, wait, wrong.denial(call), call)
			}
			wrong.now += wait - 1
			for _, call := range calls {
				assert.EqualValues(t, 1, wrong.denial(call), call)
			}
			wrong.now++
			for _, call := range calls {
				assert.Regexp(t, `^\[1 `, wrong.do("%s", call), call)
			}
		})
	}
}

func TestAnAnchoredMonthEndsOnItsDateAfterAStep(t *testing.T) {
	for _, wrongBy := range []int64{-400 * rule.Day, -20 * rule.Day, -rule.Day, rule.Day, 20 * rule.Day} {
		n := newPolicyNode(t, 1)
		n.load("{p: {limits: {a: fixed:3/month}}}")
		n.now += wrongBy
		n.do("RL.POLICY ASSIGN u p ANCHOR 2020-05-15T00:00:07Z")
		n.do("RL.CHECK u p COST 3")
		n.stepClock(-wrongBy)
		n.now += 14 * rule.Day
		assert.EqualValues(t, 7*rule.Second, n.denial("RL.CHECK u p"), wrongBy)
	}
}

func TestASmallStepOverMidnightCarriesNoUsageIntoTheNewDay(t *testing.T) {
	n := newNode(t, 1, ampleMemory)
	n.now += 5*rule.Day - rule.Second
	n.do("RL.TAKE k fixed:3/day COST 3")
	n.stepClock(3 * rule.Second)
	assert.Equal(t, "[1 3 2 0 86398000]", n.do("RL.TAKE k fixed:3/day"))
}

func TestAWrongStepThatIsTakenBackLeavesExpiryTimesAsTheyWere(t *testing.T) {
	n := newNode(t, 1, ampleMemory)
	at := n.now + rule.Minute
	n.do("SET k v PXAT %d", at)
	n.stepClock(rule.Day)
	assert.Equal(t, "60000", n.do("PTTL k"))
	n.stepClock(-rule.Day)
	assert.Equal(t, fmt.Sprint(at), n.do("PEXPIRETIME k"))
}

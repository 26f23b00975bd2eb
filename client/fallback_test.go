package client

import (
	"strconv"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// An outageKind takes a node away, and returns what brings it back.
type outageKind func(*harness.Node) (end func())

// awaitOutage returns once the client has noticed that its server is gone. A call that was sent
// before then may have run, as far as the client can tell.
func awaitOutage(t *testing.T, c *Client) {
	harness.Eventually(t, "the client has lost its connection", func() bool { return c.router.err() != nil })
}

// inEachOutage runs a test with a node that pauses, and so later runs the calls
// that it was sent, and with one that crashes.
func inEachOutage(t *testing.T, test func(t *testing.T, node *harness.Node, c *Client, begin outageKind), flags ...string) {
	t.Parallel()
	for _, name := range []string{"pause", "crash"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := harness.PlanLoneNode(t, flags...)
			node.Start()
			c := connect(t, Options{Timeout: time.Second}, node.Address)
			test(t, node, c, func(node *harness.Node) func() {
				if name == "pause" {
					node.Freeze()
					return func() { node.Signal(syscall.SIGCONT) }
				}
				node.Kill()
				awaitOutage(t, c)
				return node.Start
			})
		})
	}
}

func TestTheFallbackGoesOnFromTheServerAndReportsBack(t *testing.T) {
	inEachOutage(t, func(t *testing.T, node *harness.Node, c *Client, begin outageKind) {
		ctx, rules := t.Context(), []string{"fixed:1000/12months", "1000/300d", "sliding:1000/300d", "log:1000/300d"}
		for _, rule := range rules {
			expect(t, FromServer, true, 200)(c.Take(ctx, rule, Limit{Rule: rule}, Cost(800)))
		}
		end := begin(node)
		for _, rule := range rules {
			limit := Limit{Rule: rule}
			expect(t, FailedLocal, true, 150)(c.Take(ctx, rule, limit, Cost(50)))
			expect(t, FailedLocal, false, 150)(c.Take(ctx, rule, limit, Cost(900)))
			for range 2 {
				expect(t, FailedLocal, true, 120)(c.Take(ctx, rule, limit, Cost(30), ID("take")))
			}
			expect(t, FailedLocal, true, 130)(c.Adjust(ctx, rule, limit, -10, ID("take")))
			expect(t, FailedLocal, true, 135)(c.Adjust(ctx, rule, limit, -5))
			expect(t, FailedLocal, true, 100)(c.Adjust(ctx, rule, limit, 35, ID("settlement")))
		}
		end()
		awaitServer(t, c, "other")
		for _, rule := range rules {
			limit := Limit{Rule: rule}
			expect(t, FromServer, true, 100)(c.Adjust(ctx, rule, limit, 35, ID("settlement")))
			expect(t, FromServer, true, 100)(c.Take(ctx, rule, limit, Cost(30), ID("take")))
			expect(t, FromServer, true, 100)(c.Adjust(ctx, rule, limit, -10, ID("take")))
		}
	})
}

func TestARefundUnderItsTakesIDOutlastsAnOutage(t *testing.T) {
	inEachOutage(t, func(t *testing.T, node *harness.Node, c *Client, begin outageKind) {
		ctx, limit := t.Context(), Limit{Rule: "fixed:1000/12months"}
		expect(t, FromServer, true, 200)(c.Take(ctx, "k", limit, Cost(800), ID("job")))
		end := begin(node)
		_, _ = c.Peek(ctx, "other", roomy)
		expect(t, FailedLocal, true, 700)(c.Adjust(ctx, "k", limit, -500, ID("job")))
		end()
		awaitServer(t, c, "other")
		expect(t, FromServer, true, 700)(c.Peek(ctx, "k", limit))
	})
}

func TestBlocksAndDebtsOutlastTheServer(t *testing.T) {
	t.Parallel()
	server, c := startServer(t)
	ctx, admin := t.Context(), server.Dial(t)
	rules := []string{"fixed:9/ms", "9/ms", "leaky:9/ms", "sliding:9/ms", "log:9/ms"}
	for _, rule := range rules {
		for _, ms := range []string{"-1", "3600000"} {
			admin.Do("RL.BLOCK", rule+ms, ms)
			expect(t, FromServer, false, 0)(c.Take(ctx, rule+ms, Limit{Rule: rule}, Cost(5)))
		}
	}
	expect(t, FromServer, false, 0)(c.Adjust(ctx, "debt", Limit{Rule: "9/ms"}, 9*3600000))
	server.Kill()
	time.Sleep(5 * time.Millisecond)
	for _, rule := range rules {
		assert.Equal(t, Never, expect(t, FailedLocal, false, 0)(c.Take(ctx, rule+"-1", Limit{Rule: rule})).Wait, rule)
		d := expect(t, FailedLocal, false, 0)(c.Take(ctx, rule+"3600000", Limit{Rule: rule}))
		assert.InDelta(t, time.Hour, d.Wait, float64(harness.Patience), rule)
	}
	assert.InDelta(t, time.Hour, expect(t, FailedLocal, false, 0)(c.Take(ctx, "debt", Limit{Rule: "9/ms"})).Wait, float64(harness.Patience))
}

func TestSlotsAndLeasesAreCarriedThroughAnOutage(t *testing.T) {
	inEachOutage(t, func(t *testing.T, node *harness.Node, c *Client, begin outageKind) {
		ctx, slots := t.Context(), Slots{Max: 3, Lifetime: time.Hour}
		node.Dial(t).Do("RL.ACQUIRE", "slots", "3", "3600000", "another client's")
		expect(t, FromServer, true, 1)(c.Acquire(ctx, "slots", slots, "a"))
		taken := heat(t, c, "hot", roomy)
		end := begin(node)
		_, _ = c.Peek(ctx, "other", roomy)
		expect(t, FailedLocal, true, 0)(c.Acquire(ctx, "slots", slots, "b"))
		expect(t, FailedLocal, false, 0)(c.Acquire(ctx, "slots", slots, "c"))
		end()
		awaitServer(t, c, "other")
		expect(t, FromServer, false, 0)(c.Acquire(ctx, "slots", slots, "c"))
		harness.Eventually(t, "only what was spent is charged", func() bool { return used(t, c, "hot", roomy) == taken })
	})
}

// inBubble gives a test a fallback, and a clock that starts at a whole minute.
func inBubble(t *testing.T, test func(t *testing.T, f *fallback)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(clockOrigin.Truncate(time.Minute).Add(time.Minute))) // the bubble's clock starts in the past
		test(t, newFallback(time.Second))
	})
}

func takeAlone(f *fallback, requests ...Request) (Decision, error) {
	var claims []claim
	for _, r := range requests {
		claims = append(claims, r.claim())
	}
	each, charges, err := f.decide(claims, taking, "", errNotConnected)
	f.queueCharges(charges)
	return combine(each).Decision, err
}

func TestOnlyWhatStillWeighsIsReported(t *testing.T) {
	for rule, want := range map[string]string{"fixed:60/m": "40", "60/m": "30", "log:60/m": "40"} {
		inBubble(t, func(t *testing.T, f *fallback) {
			request := Request{"k", Limit{Rule: rule}, 40}
			for range 5 {
				time.Sleep(time.Minute)
				expect(t, FailedLocal, true, 20)(takeAlone(f, request))
			}
			time.Sleep(10 * time.Second)
			key := request.claim().digest()
			reports := f.dueReports(key)
			require.Len(t, reports, 1)
			for id, report := range reports {
				assert.Equal(t, []string{"RL.ADJUST", "k", rule, want, "ID", id}, report.words)
			}
			assert.Equal(t, reports, f.dueReports(key), "a report is repeated under its ID")
			time.Sleep(time.Minute)
			assert.Empty(t, f.dueReports(key))
			assert.False(t, f.hasUnreported())
		})
	}
}

func TestAShareIsOfWhatRemainedAndTheStrictestOverlappingVerdictStands(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fallback) {
		tenth, sent := Request{"k", Limit{Rule: "log:1000/m", Share: 0.1}, 1}, clock()
		time.Sleep(time.Millisecond)
		for _, remaining := range []int64{400, 300, 500} {
			f.remember(tenth.claim().limiterID, 1, Decision{Allowed: true, Limit: 1000, Remaining: remaining, Reset: time.Minute}, sent)
		}
		expect(t, FailedLocal, true, 29)(takeAlone(f, tenth))
		time.Sleep(time.Minute)
		expect(t, FailedLocal, true, 99)(takeAlone(f, tenth))
	})
}

func TestTheFallbackMixesModesAndIsBounded(t *testing.T) {
	f := newFallback(time.Second)
	half := Request{"half", Limit{Rule: "10/d", Share: 0.5}, 1}
	expect(t, FailedLocal, true, 4)(takeAlone(f, Request{"open", Limit{Rule: "1/d", OnFailure: FailOpen}, 1}, half))
	expect(t, FailedClosed, false, -1)(takeAlone(f, half, Request{"closed", Limit{Rule: "1/d", OnFailure: FailClosed}, 1}))
	half.Cost = 6
	assert.Equal(t, time.Second, expect(t, FailedLocal, false, 4)(takeAlone(f, half)).Wait, "the whole quota could allow it")

	for i := range maxFallbackKeys + 10 {
		_, _ = takeAlone(f, Request{strconv.Itoa(i), Limit{Rule: "1/d"}, 1})
	}
	f.forgetRestored()
	assert.Equal(t, maxFallbackKeys, f.unreported.Len())
}

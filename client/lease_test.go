package client

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/test/harness"
)

// roomy restores nothing while a test runs.
var roomy = Limit{Rule: "log:1000000000000/300d"}

// heat makes a key hot: it takes until a decision comes from memory, and returns how many were allowed.
func heat(t testing.TB, c *Client, key string, limit Limit) (allowed int64) {
	harness.Eventually(t, "a decision comes from memory", func() bool {
		for range 100 {
			d, err := c.Take(t.Context(), key, limit)
			require.NoError(t, err)
			if d.Allowed {
				allowed++
			}
			if d.Source == FromMemory {
				return true
			}
		}
		return false
	})
	return allowed
}

func used(t *testing.T, c *Client, key string, limit Limit) int64 {
	d, err := c.Peek(t.Context(), key, limit)
	require.NoError(t, err)
	return d.Limit - d.Remaining
}

func isLeasing(c *Client, key string) bool {
	h, found := c.hot.keys.Load(key)
	if !found {
		return false
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return len(h.leases) > 0 || h.nextLeaseAt == Never
}

func TestTwentyClientsStayWithinTheLimitAndUseIt(t *testing.T) {
	const capacity = 20_000
	server, _ := startServer(t)
	var clients [20]*Client
	for i := range clients {
		clients[i] = connect(t, Options{}, server.Address)
	}
	for text, perSecond := range map[string]float64{"1000/s,burst=20000": 1000, "fixed:20000/12months": 0, "sliding:20000/300d": 0, "log:20000/300d": 0} {
		var allowed, fromMemory atomic.Int64
		var firstReply sync.Once
		var crowd sync.WaitGroup
		var stop time.Time
		start, overload := time.Now(), maxLeaseLifetime+maxDenialAge
		for i, c := range clients {
			crowd.Go(func() {
				for cost := int64(1 + i%3); ; {
					asked := time.Now()
					d, err := c.Take(t.Context(), text, Limit{Rule: text}, Cost(cost))
					firstReply.Do(func() { stop = time.Now().Add(overload) })
					switch {
					case !assert.NoError(t, err) || !assert.NoError(t, d.Outage):
						return
					case d.Allowed && d.Source == FromMemory:
						fromMemory.Add(cost)
						fallthrough
					case d.Allowed:
						allowed.Add(cost)
					case asked.After(stop) && !isLeasing(c, text):
						return
					default:
						time.Sleep(time.Millisecond)
					}
				}
			})
		}
		crowd.Wait()
		assert.LessOrEqual(t, float64(allowed.Load()), capacity+perSecond*(time.Since(start)+time.Millisecond).Seconds(), text)
		assert.GreaterOrEqual(t, float64(allowed.Load()), 0.95*(capacity+perSecond*overload.Seconds()), text)
		assert.Positive(t, fromMemory.Load(), text)
		t.Logf("%s: %d allowed, %d of them from leases", text, allowed.Load(), fromMemory.Load())
	}
}

func TestClientsThatTakeTurnsGetTheirTokens(t *testing.T) {
	t.Parallel()
	server, _ := startServer(t)
	var clients [20]*Client
	for i := range clients {
		clients[i] = connect(t, Options{}, server.Address)
	}
	for _, text := range []string{"fixed:10000/12months", "10000/300d", "sliding:10000/300d", "log:10000/300d"} {
		for _, c := range clients {
			for range 450 / 2 {
				d, err := c.Take(t.Context(), text, Limit{Rule: text}, Cost(2))
				require.NoError(t, err)
				require.True(t, d.Allowed, text)
			}
		}
	}
}

func TestADenialThatALeaseCausesHasAShortWait(t *testing.T) {
	t.Parallel()
	server, other := startServer(t)
	holder, limit := connect(t, Options{}, server.Address), Limit{Rule: "fixed:1000000/12months"}
	var taken int64
	// The other client asks for all that the holder has not spent, so only a lease can deny it.
	harness.Eventually(t, "a denial has a short wait", func() bool {
		taken += heat(t, holder, "k", limit)
		d, err := other.Peek(t.Context(), "k", limit, Cost(1_000_000-taken))
		require.NoError(t, err)
		return !d.Allowed && d.Wait <= leaseTerm
	})
	holder.Close()
	expect(t, FromServer, true, 0)(other.Take(t.Context(), "k", limit, Cost(1_000_000-taken)))
	d := expect(t, FromServer, false, 0)(other.Take(t.Context(), "k", limit))
	assert.Equal(t, d.Reset, d.Wait, "no lease is left to wait for")
}

func TestUnusedTokensGoBack(t *testing.T) {
	t.Parallel()
	server, observer := startServer(t)
	c := connect(t, Options{}, server.Address)
	allowed := heat(t, c, "idle", roomy)
	harness.Eventually(t, "only what was spent is charged", func() bool { return used(t, observer, "idle", roomy) == allowed })
	harness.Eventually(t, "the key is forgotten", func() bool { return c.hot.keys.Size() == 0 })

	allowed = heat(t, c, "closed", roomy)
	c.Close()
	assert.Equal(t, allowed, used(t, observer, "closed", roomy))
}

func TestSomeCallsNeverUseALease(t *testing.T) {
	t.Parallel()
	_, c := startServer(t)
	for _, limit := range []Limit{{Rule: "199/300d"}, {Rule: "leaky:1/d,burst=30000"}, {Rule: roomy.Rule, AlwaysAsk: true}} {
		for range 199 {
			d, err := c.Take(t.Context(), limit.Rule, limit)
			require.NoError(t, err)
			require.Equal(t, FromServer, d.Source, limit.Rule)
		}
		assert.EqualValues(t, 199, used(t, c, limit.Rule, limit))
	}
	heat(t, c, "changed", roomy)
	expect(t, FromServer, false, 0)(c.Take(t.Context(), "changed", Limit{Rule: "log:1/300d"}))
}

func TestADenialIsRememberedBriefly(t *testing.T) {
	t.Parallel()
	server, c := startServer(t)
	limit := Limit{Rule: "2/d"}
	assert.EqualValues(t, 2, heat(t, c, "k", limit))
	_, err := c.Adjust(t.Context(), "k", limit, -1)
	require.NoError(t, err)
	expect(t, FromServer, true, 0)(c.Take(t.Context(), "k", limit))

	heat(t, c, "k", limit)
	server.Dial(t).Do("DEL", "k")
	time.Sleep(maxDenialAge)
	expect(t, FromServer, true, 1)(c.Take(t.Context(), "k", limit))
}

func hotKeyWithoutClient(t *testing.T, text string) *hotKey {
	r, err := rule.Parse(text)
	require.NoError(t, err)
	return newHotKey(nil, "k", text, r, 0)
}

func TestALeaseEndsWithItsWindow(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		rule            string
		reset, lifetime time.Duration
	}{
		{"1000/m", 3 * ms, 500 * ms},
		{"log:1000/200ms", 200 * ms, 200 * ms},
		{"fixed:1000/month", time.Hour, 500 * ms},
		{"fixed:1000/m", 40 * ms, 39 * ms},
		{"sliding:1000/m", time.Minute + 40*ms, 39 * ms},
	} {
		assert.Equal(t, c.lifetime, hotKeyWithoutClient(t, c.rule).lifetimeOf(Decision{Reset: c.reset}), c.rule)
	}
}

func TestOnlyLiveLeasesAreSpent(t *testing.T) {
	h := hotKeyWithoutClient(t, "1000/m")
	over, older, newer := &lease{9, 10, nil}, &lease{2, 20, make(chan struct{})}, &lease{5, 30, nil}
	h.leases = []*lease{over, older, newer}
	var d Decision
	assert.False(t, h.decide(8, 10, &d))
	assert.True(t, h.decide(3, 10, &d))
	assert.Equal(t, []int64{9, 0, 4}, []int64{over.left, older.left, newer.left})
	assert.False(t, h.decide(1, 30, &d))
}

func TestOnlyHotKeysTakeMemoryAndItIsBounded(t *testing.T) {
	h := newHotKeys(nil, nil)
	for i := range 100_000 {
		h.find(strconv.Itoa(i), "1/s", 0)
		h.find("slow", "1/s", clockTime(i)*hotTick/(hotCalls/2))
	}
	assert.Zero(t, h.keys.Size())
	for i := range 2 * maxHotKeys * hotCalls {
		h.find(strconv.Itoa(i/hotCalls), "1/s", 0)
	}
	assert.Equal(t, maxHotKeys, h.keys.Size())
}

func TestAHotKeyNeedsFewCallsAndNoAllocation(t *testing.T) {
	server, c := startServer(t)
	heat(t, c, "k", roomy)
	const calls = 500_000
	admin, ctx := server.Dial(t), t.Context()
	before := admin.Info("total_commands_processed")
	assert.Zero(t, testing.AllocsPerRun(calls, func() { _, _ = c.Take(ctx, "k", roomy, Cost(2)) }))
	assert.Less(t, admin.Info("total_commands_processed")-before, calls/100)
}

func BenchmarkHotKey(b *testing.B) {
	_, c := startServer(b)
	heat(b, c, "user:42", roomy)
	b.ReportAllocs()
	for ctx := b.Context(); b.Loop(); {
		if d, err := c.Take(ctx, "user:42", roomy); !d.Allowed {
			b.Fatal(d, err)
		}
	}
}

func BenchmarkColdKeys(b *testing.B) {
	_, c := startServer(b)
	var next atomic.Int64
	b.ReportAllocs()
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for ctx := b.Context(); pb.Next(); {
			if d, err := c.Take(ctx, decimal(next.Add(1)), Limit{Rule: "100/s"}); !d.Allowed {
				b.Error(d, err)
			}
		}
	})
}

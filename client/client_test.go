package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"math"
	"net"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// connect returns a client that, unless told otherwise, no slow machine can time out.
func connect(t testing.TB, options Options, addresses ...string) *Client {
	t.Helper()
	if options.Timeout == 0 {
		options.Timeout = harness.Patience
	}
	options.Addresses, options.Logger = addresses, cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	c, err := New(options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func startServer(t testing.TB, flags ...string) (*harness.Process, *Client) {
	t.Helper()
	server := harness.Sluice(t, append(flags, "--ephemeral")...)
	return server, connect(t, Options{}, server.Address)
}

// startWithoutServer returns a client whose server hangs up on it.
func startWithoutServer(t *testing.T) *Client {
	listener := harness.Listen(t)
	go HangUpOn(listener)
	return connect(t, Options{}, listener.Addr().String())
}

// HangUpOn is exported for the examples.
func HangUpOn(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		_ = conn.Close()
	}
}

// expect returns a check of a call's results.
func expect(t *testing.T, source Source, allowed bool, remaining int64) func(Decision, error) Decision {
	return func(d Decision, err error) Decision {
		t.Helper()
		require.NoError(t, err)
		assert.Equal(t, []any{source, allowed, remaining}, []any{d.Source, d.Allowed, d.Remaining}, "source, allowed, remaining")
		assert.Equal(t, source >= FailedLocal, d.Degraded())
		return d
	}
}

func TestCallsMeanTheSameOnANodeInAClusterAndInAnOutage(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (*Client, Source){
		"node": func(t *testing.T) (*Client, Source) { _, c := startServer(t); return c, FromServer },
		"cluster": func(t *testing.T) (*Client, Source) {
			return connect(t, Options{}, harness.NewCluster(t, 1, "--groups", "2").Addresses()...), FromServer
		},
		"outage": func(t *testing.T) (*Client, Source) { return startWithoutServer(t), FailedLocal },
	} {
		t.Run(name, func(t *testing.T) {
			c, source := start(t)
			checkAlgorithms(t, c, source)
			checkTakeAll(t, c, source)
			checkSlots(t, c, source)
			checkWait(t, c)
			checkMistakes(t, c)
		})
	}
}

func checkAlgorithms(t *testing.T, c *Client, source Source) {
	ctx := t.Context()
	for _, rule := range []string{"5/300d", "leaky:5/300d", "fixed:5/12months", "sliding:5/300d", "log:5/300d"} {
		limit := Limit{Rule: rule}
		assert.EqualValues(t, 5, expect(t, source, true, 4)(c.Take(ctx, rule, limit)).Limit)
		expect(t, source, true, 1)(c.Take(ctx, rule, limit, Cost(3)))
		expect(t, source, true, 1)(c.Peek(ctx, rule, limit))
		assert.Positive(t, expect(t, source, false, 1)(c.Take(ctx, rule, limit, Cost(2))).Wait)
		assert.Equal(t, Never, expect(t, source, false, 1)(c.Peek(ctx, rule, limit, Cost(6))).Wait)
		expect(t, source, false, 0)(c.Adjust(ctx, rule, limit, 3))
		expect(t, source, true, 2)(c.Adjust(ctx, rule, limit, -4))
	}
}

func checkTakeAll(t *testing.T, c *Client, source Source) {
	requests := []Request{
		{Key: harness.KeyOn(0, 2, "all"), Limit: Limit{Rule: "10/d"}},
		{Key: harness.KeyOn(1, 2, "all"), Limit: Limit{Rule: "5/d"}, Cost: 3},
	}
	for _, allowed := range []bool{true, false} {
		all, err := c.TakeAll(t.Context(), requests, Cost(2))
		expect(t, source, allowed, 2)(all.Decision, err)
		expect(t, source, true, 8)(all.Each[0], nil)
		assert.Equal(t, 1, all.Binding)
	}
}

func checkSlots(t *testing.T, c *Client, source Source) {
	ctx, slots := t.Context(), Slots{Max: 2, Lifetime: time.Hour}
	expect(t, source, true, 1)(c.Acquire(ctx, "slots", slots, "a"))
	expect(t, source, true, 0)(c.Acquire(ctx, "slots", slots, "b"))
	expect(t, source, true, 0)(c.Acquire(ctx, "slots", slots, "a"))
	assert.InDelta(t, time.Hour, expect(t, source, false, 0)(c.Acquire(ctx, "slots", slots, "c")).Wait, float64(harness.Patience))
	for _, want := range []bool{true, false} {
		held, err := c.Release(ctx, "slots", "a")
		assert.Equal(t, want, held)
		assert.Equal(t, source == FromServer, err == nil)
	}
	expect(t, source, true, 0)(c.Acquire(ctx, "slots", slots, "c"))
}

func checkWait(t *testing.T, c *Client) {
	for _, rule := range []string{"1/20ms", "leaky:1/20ms,burst=10"} {
		start := time.Now()
		for range 4 {
			d, err := c.Wait(t.Context(), rule, Limit{Rule: rule})
			require.NoError(t, err)
			assert.True(t, d.Allowed)
		}
		assert.Greater(t, time.Since(start), 55*time.Millisecond, rule)
	}

	daily := Limit{Rule: "1/d"}
	_, err := c.Wait(t.Context(), "wait", daily, Cost(2))
	assert.ErrorIs(t, err, ErrNever)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	_, err = c.Wait(ctx, "wait", daily)
	require.NoError(t, err)
	_, err = c.Wait(ctx, "wait", daily)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	ctx, cancel = context.WithCancel(t.Context())
	time.AfterFunc(20*time.Millisecond, cancel)
	_, err = c.Wait(ctx, "wait", daily)
	assert.ErrorIs(t, err, context.Canceled)
}

func checkMistakes(t *testing.T, c *Client) {
	ctx, good := t.Context(), Limit{Rule: "1/s", OnFailure: FailOpen}
	refused := func(cause string) func(Decision, error) {
		return func(d Decision, err error) {
			t.Helper()
			assert.ErrorContains(t, err, cause)
			assert.False(t, d.Allowed)
		}
	}
	for range 2 * hotCalls {
		refused("invalid rule")(c.Take(ctx, "k", Limit{Rule: "1/fortnight", OnFailure: FailOpen}))
	}
	refused("cost")(c.Take(ctx, "k", good, Cost(-1)))
	refused("ID")(c.Take(ctx, "k", good, ID("")))
	refused("share")(c.Take(ctx, "k", Limit{Rule: "1/s", Share: math.NaN()}))
	refused("failure mode")(c.Peek(ctx, "k", Limit{Rule: "1/s", OnFailure: 3}))
	refused("delta")(c.Adjust(ctx, "k", good, math.MinInt64))
	refused("lifetime")(c.Acquire(ctx, "k", Slots{Max: 1, OnFailure: FailOpen}, "a"))
	refused("invalid rule")(c.Check(ctx, "k", Policy{Name: "free", StandIn: "often"}))
	for cause, requests := range map[string][]Request{"1 to 1024": nil, "twice": {{"k", good, 1}, {"k", good, 1}}} {
		all, err := c.TakeAll(ctx, requests)
		refused(cause)(all.Decision, err)
	}
	c.Close()
	refused("closed")(c.Take(ctx, "k", good))
}

func TestARepeatedIDIsChargedOnce(t *testing.T) {
	t.Parallel()
	_, c := startServer(t)
	for range 2 * hotCalls {
		expect(t, FromServer, true, 997)(c.Take(t.Context(), "k", Limit{Rule: "1/d,burst=1000"}, ID("once"), Cost(3)))
	}
}

func TestNewRefusesMistakes(t *testing.T) {
	t.Parallel()
	guarded := []string{harness.SluiceWith(t, harness.Options{Args: []string{"--ephemeral"}, Env: []string{"SLUICE_PASSWORD=right"}}).Address}
	stranger := httptest.NewTLSServer(nil)
	defer stranger.Close()
	for cause, options := range map[string]Options{
		"no address":  {},
		"HOST:PORT":   {Addresses: []string{"redis://:secret@" + guarded[0]}},
		"pause":       {Addresses: guarded, BreakerPause: time.Minute},
		"NOAUTH":      {Addresses: guarded},
		"lone node":   {Addresses: []string{guarded[0], guarded[0]}, Password: "right"},
		"WRONGPASS":   {Addresses: guarded, Password: "secret"},
		"certificate": {Addresses: []string{stranger.Listener.Addr().String()}, TLS: &tls.Config{}},
	} {
		options.Timeout = harness.Patience
		_, err := New(options)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "secret")
	}
	expect(t, FromServer, true, 0)(connect(t, Options{Password: "right"}, guarded...).Take(t.Context(), "k", Limit{Rule: "1/d"}))
}

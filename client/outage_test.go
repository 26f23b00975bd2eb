package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/protocol"
	"github.com/sluicedb/sluice/test/harness"
)

// traffic keeps taking from one key, and counts the decisions by source.
type traffic struct {
	limit           Limit
	allowed, denied [FailedClosed + 1]atomic.Int64
}

func (tr *traffic) run(ctx context.Context, t *testing.T, c *Client) {
	for ; ; time.Sleep(time.Millisecond) {
		d, err := c.Take(ctx, fmt.Sprint(tr.limit.OnFailure), tr.limit)
		if ctx.Err() != nil || !assert.NoError(t, err) {
			return
		}
		if d.Allowed {
			tr.allowed[d.Source].Add(1)
		} else {
			tr.denied[d.Source].Add(1)
		}
	}
}

func awaitGrowth(t *testing.T, what string, counts ...*atomic.Int64) {
	t.Helper()
	for _, count := range counts {
		before := count.Load()
		harness.Eventually(t, what, func() bool { return count.Load() > before })
	}
}

func TestEachFailureModeUnderTraffic(t *testing.T) {
	t.Parallel()
	node := harness.LoneNode(t)
	c := connect(t, Options{Timeout: 100 * time.Millisecond, BreakerPause: 100 * time.Millisecond}, node.Address)
	const rule, share = "log:1000000/300d", 20
	local := &traffic{limit: Limit{Rule: rule, Share: share / 1e6}}
	open := &traffic{limit: Limit{Rule: rule, OnFailure: FailOpen}}
	closed := &traffic{limit: Limit{Rule: rule, OnFailure: FailClosed}}
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for _, tr := range []*traffic{local, open, closed, local, open, closed} {
		callers.Go(func() { tr.run(ctx, t, c) })
	}

	faults := []struct{ begin, end func() }{
		{func() { node.Kill() }, node.Start},
		{func() { node.Freeze() }, func() { node.Signal(syscall.SIGCONT) }},
	}
	for _, fault := range faults {
		fault.begin()
		awaitGrowth(t, "the modes decide", &local.denied[FailedLocal], &open.allowed[FailedOpen], &closed.denied[FailedClosed])
		fault.end()
		awaitGrowth(t, "leases resume", &local.allowed[FromMemory], &open.allowed[FromMemory], &closed.allowed[FromMemory])
	}
	stop()
	callers.Wait()

	assert.GreaterOrEqual(t, local.allowed[FailedLocal].Load(), int64(share))
	assert.Zero(t, open.denied[FailedOpen].Load())
	assert.Zero(t, closed.allowed[FailedClosed].Load()+closed.allowed[FailedOpen].Load()+closed.allowed[FailedLocal].Load())
	paid := used(t, connect(t, Options{}, node.Address), fmt.Sprint(FailClosed), closed.limit)
	assert.GreaterOrEqual(t, paid, closed.allowed[FromServer].Load()+closed.allowed[FromMemory].Load())
}

func awaitServer(t *testing.T, c *Client, key string) {
	t.Helper()
	harness.Eventually(t, "the server decides", func() bool {
		d, err := c.Peek(t.Context(), key, roomy)
		require.NoError(t, err)
		return !d.Degraded()
	})
}

func TestAClientStartsBeforeItsServerAndNoticesANewPassword(t *testing.T) {
	t.Parallel()
	node := harness.LoneNode(t)
	node.Kill()
	c := connect(t, Options{}, node.Address)
	d := expect(t, FailedLocal, true, 0)(c.Take(t.Context(), "k", Limit{Rule: "1/d"}))
	assert.ErrorIs(t, d.Outage, ErrUnavailable)
	node.Start()
	awaitServer(t, c, "other")

	node.Kill()
	node.Options.Env = append(node.Options.Env, "SLUICE_PASSWORD=new")
	node.Start()
	var err error
	harness.Eventually(t, "a call fails", func() bool {
		_, err = c.Take(t.Context(), "k", Limit{Rule: "1/d", OnFailure: FailOpen})
		return err != nil
	})
	assert.ErrorContains(t, err, "NOAUTH")
}

func TestEveryWaitingCallIsDecidedWhenTheServerFallsSilent(t *testing.T) {
	server, log := harness.Sluice(t, "--ephemeral"), new(harness.Log)
	c := connect(t, Options{Timeout: defaultTimeout, Logger: slog.New(slog.NewTextHandler(log, nil))}, server.Address)
	awaitServer(t, c, "k")
	limit := Limit{Rule: "fixed:2000/12months", AlwaysAsk: true}
	server.Freeze()
	// Some of these are sent, and the others wait for a place.
	allowed, degraded := burst(t, 3*maxInFlight, func() (Decision, error) { return c.Take(t.Context(), "k", limit) })
	assert.Equal(t, []int64{2000, 3 * maxInFlight}, []int64{allowed, degraded})
	assert.Contains(t, log.String(), "deciding without sluice")

	server.Signal(syscall.SIGCONT)
	harness.Eventually(t, "the end is logged", func() bool { return strings.Contains(log.String(), "sluice answers again") })
	assert.EqualValues(t, 2000, used(t, c, "k", limit))
}

// burst makes so many calls at once.
func burst(t *testing.T, calls int, call func() (Decision, error)) (allowed, degraded int64) {
	var callers sync.WaitGroup
	start, decisions := make(chan struct{}), make([]Decision, calls)
	for i := range decisions {
		callers.Go(func() {
			<-start
			var err error
			decisions[i], err = call()
			assert.NoError(t, err)
		})
	}
	close(start)
	callers.Wait()
	for _, d := range decisions {
		if d.Allowed {
			allowed++
		}
		if d.Degraded() {
			degraded++
		}
	}
	return allowed, degraded
}

// The server never stops answering, but the last call waits for many timeouts.
func TestACallWaitsForAServerThatKeepsAnswering(t *testing.T) {
	t.Parallel()
	const timeout, calls = 200 * time.Millisecond, 200
	address, _ := scripted(t, func(conn redcon.Conn, _ int64) {
		time.Sleep(5 * timeout / calls)
		writer := redcon.BaseWriter(conn)
		writer.WriteRaw([]byte(allowingReply))
		_ = writer.Flush()
	})
	c := connect(t, Options{Timeout: timeout}, address)
	// On a busy machine the server may really be silent for a timeout, and then the burst is repeated.
	harness.Eventually(t, "the server decides a whole burst", func() bool {
		_, degraded := burst(t, calls, func() (Decision, error) { return c.Peek(t.Context(), "k", roomy) })
		return degraded == 0
	})
}

const allowingReply = "*5\r\n:1\r\n:5\r\n:4\r\n:0\r\n:10\r\n"

// scripted starts a server that answers each RL command as told, and counts them.
func scripted(t *testing.T, answer func(conn redcon.Conn, call int64)) (address string, calls *atomic.Int64) {
	listener, calls := harness.Listen(t), new(atomic.Int64)
	go func() {
		_ = redcon.Serve(listener, func(conn redcon.Conn, command redcon.Command) {
			switch string(command.Args[0]) {
			case "RL.TAKE", "RL.PEEK", "RL.ADJUST":
				answer(conn, calls.Add(1))
			case "HELLO":
				conn.WriteRaw([]byte("%1\r\n+proto\r\n:3\r\n"))
			case "CLUSTER":
				conn.WriteError("ERR This instance has cluster support disabled")
			case "RL.POLICY":
				conn.WriteError("ERR unknown subcommand")
			default:
				conn.WriteString("OK")
			}
		}, nil, nil)
	}()
	return listener.Addr().String(), calls
}

func TestAConnectionIsReplacedAfterAReplyThatCannotBeParsed(t *testing.T) {
	t.Parallel()
	address, _ := scripted(t, func(conn redcon.Conn, call int64) {
		if call == 1 {
			conn.WriteRaw([]byte("?\r\n"))
		} else {
			conn.WriteRaw([]byte(allowingReply))
		}
	})
	awaitServer(t, connect(t, Options{Timeout: defaultTimeout}, address), "k")
}

func TestOnlySafeCallsAreRetried(t *testing.T) {
	t.Parallel()
	const hangUp = ""
	for _, c := range []struct {
		first   string
		option  Option
		retried bool
	}{
		{"TRYAGAIN not executed", Cost(1), true},
		{"UNKNOWN perhaps", Cost(1), false},
		{"UNKNOWN perhaps", ID("a"), true},
		{hangUp, Cost(1), false},
		{hangUp, ID("a"), true},
		{protocol.FarewellPush, Cost(1), true},
		{"MISCONF not executed", ID("a"), false},
		{"OOM no room", ID("a"), false},
		{"ERR max number of clients reached", Cost(1), false},
	} {
		address, calls := scripted(t, func(conn redcon.Conn, call int64) {
			switch {
			case call > 1:
				conn.WriteRaw([]byte(allowingReply))
			case c.first == hangUp || c.first == protocol.FarewellPush:
				_, _ = io.WriteString(conn.NetConn(), c.first)
				_ = conn.Close()
			default:
				conn.WriteError(c.first)
			}
		})
		d, err := connect(t, Options{}, address).Take(t.Context(), "k", Limit{Rule: "5/s", OnFailure: FailClosed}, c.option)
		require.NoError(t, err)
		assert.Equal(t, []bool{c.retried, c.retried, !c.retried}, []bool{calls.Load() == 2, d.Allowed, d.Degraded()}, "%+v", c)
	}
}

// Such a server still logs clients in, so a new connection proves nothing.
func TestNoCallIsSentToAServerWhoseWritesHang(t *testing.T) {
	t.Parallel()
	address, calls := scripted(t, func(redcon.Conn, int64) { <-t.Context().Done() })
	c := connect(t, Options{Timeout: 50 * time.Millisecond, BreakerPause: time.Millisecond}, address)
	harness.Eventually(t, "the server is probed again and again", func() bool {
		sent := calls.Load()
		d, err := c.Take(t.Context(), "k", Limit{Rule: "1/d", OnFailure: FailClosed})
		require.NoError(t, err)
		failure, _ := errors.AsType[*outageError](d.Outage)
		require.True(t, sent == 0 || failure.late == nil, "a second call was sent")
		return sent > 3
	})
}

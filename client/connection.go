package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/protocol"
)

const (
	// maxInFlight bounds the calls on one connection that await a reply, including those whose
	// callers have given up. It is the size of rueidis's queue. Further callers wait for a place.
	maxInFlight = 1024
	bufferSize  = 64 << 10
	// checksPerTimeout is how many times in a row a connection must be found silent before it is
	// given up.
	checksPerTimeout = 16
)

var (
	errSilent  = errors.New("the server has been silent for the timeout")
	errNotSent = errors.New("the connection has ended")
	// errFarewell ends a connection whose node has answered every call that it ran.
	errFarewell = errors.New("the server has closed the connection in good order")
)

// A connection carries pipelined calls to one node. Once it has broken or gone silent it takes no
// more calls, and its endpoint opens another.
type connection struct {
	options *Options
	redis   rueidis.Client
	// nodeID is empty for a lone node. It is set before the connection takes calls.
	nodeID string
	// leaderless is set while the node says that it cannot reach a shard's leader.
	leaderless atomic.Bool

	// inFlight is a semaphore with a place for each call that awaits a reply.
	inFlight chan struct{}
	// busy wakes watchForSilence when a call starts. reads counts the socket's reads, which shows
	// that the node is still answering.
	busy  wakeup.Signal
	reads atomic.Uint64

	failOnce sync.Once
	onFail   func(*connection)
	failed   chan struct{}
	// failure may be read once failed is closed, and by onFail.
	failure error
}

// dial opens a connection and logs in. onFail is called when it first fails.
func dial(ctx context.Context, options *Options, address string, onFail func(*connection)) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, options.connectTimeout())
	defer cancel()
	dialContext := new(net.Dialer).DialContext
	if options.TLS != nil {
		dialContext = (&tls.Dialer{Config: options.TLS}).DialContext
	}
	conn, err := dialContext(ctx, "tcp", address)
	if err != nil {
		return nil, options.classify(err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	c := &connection{
		options: options, onFail: onFail,
		inFlight: make(chan struct{}, maxInFlight), busy: wakeup.NewSignal(), failed: make(chan struct{}),
	}
	if c.redis, err = newPipeline(options, address, &watchedSocket{Conn: conn, owner: c}); err != nil {
		return nil, options.classify(err)
	}
	go c.watchForSilence()
	// If this fails, so does the caller's next call, or else the connection just has no farewell.
	_, _ = c.send(ctx, "CLIENT", "FAREWELL")
	return c, nil
}

// newPipeline returns a rueidis client that pipelines calls over one open socket. It is kept from
// dialling again, retrying, routing and timing out, because the router decides all of those.
func newPipeline(options *Options, address string, conn net.Conn) (rueidis.Client, error) {
	var used atomic.Bool
	return rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{address},
		Username:    options.Username,
		Password:    options.Password,
		DialCtxFn: func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errNotSent
			}
			return conn, nil
		},
		Dialer:           net.Dialer{Timeout: options.connectTimeout(), KeepAlive: -1},
		ConnWriteTimeout: options.connectTimeout(),

		ForceSingleClient: true,
		DisableRetry:      true,
		DisableCache:      true,
		// A goroutine that is always reading notices at once when the node hangs up.
		AlwaysPipelining:    true,
		PipelineMultiplex:   -1,
		ReadBufferEachConn:  bufferSize,
		WriteBufferEachConn: bufferSize,
		// Without this pause under load, a third of the client's CPU goes on small writes.
		MaxFlushDelay: 20 * time.Microsecond,
	})
}

// A watchedSocket counts its reads for its connection, and fails the connection when a read fails.
type watchedSocket struct {
	net.Conn
	owner *connection
	// tail has the last bytes that were read. The farewell is looked for there, because rueidis
	// drops the push messages that it does not know.
	tail []byte
}

func (s *watchedSocket) Read(buffer []byte) (int, error) {
	size, err := s.Conn.Read(buffer)
	s.owner.reads.Add(1)
	const tailSize = len(protocol.FarewellPush)
	s.tail = append(s.tail, buffer[max(0, size-tailSize):size]...)
	s.tail = slices.Delete(s.tail, 0, max(0, len(s.tail)-tailSize))
	if err != nil && string(s.tail) == protocol.FarewellPush {
		s.owner.fail(errFarewell)
	} else if err != nil {
		s.owner.fail(err)
	}
	return size, err
}

// Close is how rueidis ends a pipeline. It may do so without a read that fails, as after a reply that
// it cannot parse. The delay lets a read that does fail name the cause, which may be a farewell.
func (s *watchedSocket) Close() error {
	time.AfterFunc(s.owner.options.Timeout, func() { s.owner.fail(net.ErrClosed) })
	return s.Conn.Close()
}

func (c *connection) fail(cause error) {
	c.failOnce.Do(func() {
		c.failure = cause
		c.onFail(c)
		close(c.failed)
	})
}

func (c *connection) hasFailed() bool { return isClosed(c.failed) }

func (c *connection) failedWith(cause error) bool {
	return c.hasFailed() && errors.Is(c.failure, cause)
}

// close waits up to a second for the replies that are still due.
func (c *connection) close() {
	c.fail(errNotSent)
	c.redis.Close()
}

// watchForSilence fails the connection when calls await replies and nothing has arrived for the
// timeout. How long any one call has waited does not matter, because that includes its time in this
// process's own queues.
//
// It counts its checks instead of reading the clock, and yields to the scheduler before each. So if
// this process is paused or short of CPU, the goroutines that write and read get their turns before
// the node is blamed.
func (c *connection) watchForSilence() {
	for silentChecks := 0; silentChecks < checksPerTimeout; {
		if len(c.inFlight) == 0 {
			silentChecks = 0
			select {
			case <-c.busy:
				continue
			case <-c.failed:
				return
			}
		}
		reads := c.reads.Load()
		select {
		case <-time.After(c.options.Timeout / checksPerTimeout):
		case <-c.failed:
			return
		}
		runtime.Gosched()
		silentChecks++
		if c.reads.Load() != reads {
			silentChecks = 0
		}
	}
	c.fail(errSilent)
}

// A pendingCall carries a call's result from the goroutine that sends it. That goroutine keeps
// waiting when the caller gives up, so a late reply is still seen.
type pendingCall struct {
	reply rueidis.RedisMessage
	// done receives the call's error, or nil, once reply is set.
	done chan error
}

var pendingCalls = sync.Pool{New: func() any { return &pendingCall{done: make(chan error, 1)} }}

// send makes a call once, and waits for as long as the node keeps answering.
func (c *connection) send(ctx context.Context, words ...string) (none rueidis.RedisMessage, _ error) {
	if err := c.takePlace(ctx); err != nil {
		return none, err
	}
	pending := pendingCalls.Get().(*pendingCall)
	go c.roundTrip(pending, words)
	select {
	case err := <-pending.done:
		return pending.release(), err
	case <-ctx.Done():
		return none, ctx.Err()
	case <-c.failed:
	}
	if c.failedWith(errSilent) && len(pending.done) == 0 {
		return none, &outageError{cause: errSilent, mayHaveRun: true, late: pending}
	}
	// A broken connection ends its calls at once, some with the reply that came just before.
	err := <-pending.done
	return pending.release(), err
}

// takePlace waits for a place in inFlight. It tries without waiting first, which is cheaper.
func (c *connection) takePlace(ctx context.Context) error {
	select {
	case c.inFlight <- struct{}{}:
	default:
		select {
		case c.inFlight <- struct{}{}:
		case <-c.failed:
			return &outageError{cause: errNotSent}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if c.hasFailed() {
		<-c.inFlight
		return &outageError{cause: errNotSent}
	}
	c.busy.Send()
	return nil
}

// roundTrip sends a call, frees its place once the reply has come, and completes pending.
func (c *connection) roundTrip(pending *pendingCall, words []string) {
	var err error
	pending.reply, err = c.redis.Do(context.Background(), c.redis.B().Arbitrary(words...).Build()).ToMessage()
	<-c.inFlight
	if err != nil {
		err = c.explain(err)
	}
	pending.done <- err
}

// explain classifies the error of a call that was handed to rueidis, and works out whether the call
// may have run.
func (c *connection) explain(err error) error {
	err = c.options.classify(err)
	failure, isOutage := errors.AsType[*outageError](err)
	switch {
	case !isOutage:
	case failure.code == "TRYAGAIN" || failure.code == "UNKNOWN":
		c.leaderless.Store(c.nodeID != "")
		failure.mayHaveRun = failure.code == "UNKNOWN"
	case failure.code == "" && c.failedWith(errFarewell):
		failure.cause = errFarewell
	case failure.code == "":
		failure.mayHaveRun = !errors.Is(err, errNotSent)
	}
	return err
}

// release returns the reply, and puts the pendingCall back in its pool.
func (p *pendingCall) release() rueidis.RedisMessage {
	reply := p.reply
	pendingCalls.Put(p)
	return reply
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

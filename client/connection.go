package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

const (
	// maxInFlight bounds the calls on one connection that await a reply, given up
	// or not. It is the size of rueidis's queue. Further callers wait for a place.
	maxInFlight = 1024
	bufferSize  = 64 << 10
	// looksPerTimeout is how often a silent connection is looked at before it is given up.
	looksPerTimeout = 16
)

var (
	errSilent  = errors.New("the server has been silent for the timeout")
	errNotSent = errors.New("the connection has ended")
)

// A connection carries pipelined calls to one node. Once it has broken or gone
// silent it takes no more, and the link opens another.
type connection struct {
	options *Options
	redis   rueidis.Client
	// nodeID is empty for a lone node. It is set before the connection takes calls.
	nodeID string
	// leaderless is set while the node says that it cannot reach a shard's leader.
	leaderless atomic.Bool

	inFlight chan struct{}
	// busy wakes the watch for silence, and reads tells it that the node still speaks.
	busy  chan struct{}
	reads atomic.Uint64

	failOnce sync.Once
	onFail   func(*connection)
	failed   chan struct{}
	// failure may be read once failed is closed, and by onFail.
	failure error
}

// dial opens a connection and logs in. onFail is called when it first fails.
func dial(ctx context.Context, options *Options, address string, onFail func(*connection)) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, options.patience())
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
		inFlight: make(chan struct{}, maxInFlight), busy: make(chan struct{}, 1), failed: make(chan struct{}),
	}
	if c.redis, err = newPipeline(options, address, socket{conn, c}); err != nil {
		return nil, options.classify(err)
	}
	go c.watchForSilence()
	return c, nil
}

// newPipeline has rueidis serve one socket. It is kept from dialling again,
// retrying, routing and timing out, because the link decides all of those.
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
		Dialer:           net.Dialer{Timeout: options.patience(), KeepAlive: -1},
		ConnWriteTimeout: options.patience(),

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

// A socket tells its connection of each read.
type socket struct {
	net.Conn
	owner *connection
}

func (s socket) Read(buffer []byte) (int, error) {
	size, err := s.Conn.Read(buffer)
	if s.owner.reads.Add(1); err != nil {
		s.owner.fail(err)
	}
	return size, err
}

func (c *connection) fail(cause error) {
	c.failOnce.Do(func() {
		c.failure = cause
		c.onFail(c)
		close(c.failed)
	})
}

func (c *connection) hasFailed() bool { return isClosed(c.failed) }

func (c *connection) wentSilent() bool { return c.hasFailed() && errors.Is(c.failure, errSilent) }

// close waits up to a second for the replies that are still due.
func (c *connection) close() {
	c.fail(errNotSent)
	c.redis.Close()
}

// watchForSilence fails the connection when calls await replies and nothing has
// come for the timeout. How long any one call has waited does not matter, for
// that includes its time in this process's own queues.
//
// It counts looks instead of reading the clock, and goes to the back of the
// scheduler's queue before each. So if this process is paused or short of CPU,
// the goroutines that write and read get their turns before the node is blamed.
func (c *connection) watchForSilence() {
	for quietLooks := 0; quietLooks < looksPerTimeout; {
		if len(c.inFlight) == 0 {
			quietLooks = 0
			select {
			case <-c.busy:
				continue
			case <-c.failed:
				return
			}
		}
		reads := c.reads.Load()
		select {
		case <-time.After(c.options.Timeout / looksPerTimeout):
		case <-c.failed:
			return
		}
		runtime.Gosched()
		if quietLooks++; c.reads.Load() != reads {
			quietLooks = 0
		}
	}
	c.fail(errSilent)
}

// A flight carries a call's result from the goroutine that makes it. That
// goroutine goes on when the caller gives up, so a late reply is still seen.
type flight struct {
	reply  rueidis.RedisMessage
	landed chan error
}

var flights = sync.Pool{New: func() any { return &flight{landed: make(chan error, 1)} }}

// send makes a call once, and waits for as long as the node keeps answering.
func (c *connection) send(ctx context.Context, words ...string) (none rueidis.RedisMessage, _ error) {
	if err := c.takePlace(ctx); err != nil {
		return none, err
	}
	f := flights.Get().(*flight)
	go c.fly(f, words)
	select {
	case err := <-f.landed:
		return f.finish(), err
	case <-ctx.Done():
		return none, ctx.Err()
	case <-c.failed:
	}
	if c.wentSilent() && len(f.landed) == 0 {
		return none, &outage{cause: errSilent, late: f}
	}
	// A broken connection ends its calls at once, some with the reply that came just before.
	err := <-f.landed
	return f.finish(), err
}

func (c *connection) takePlace(ctx context.Context) error {
	select {
	case c.inFlight <- struct{}{}:
	default:
		select {
		case c.inFlight <- struct{}{}:
		case <-c.failed:
			return &outage{cause: errNotSent}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if c.hasFailed() {
		<-c.inFlight
		return &outage{cause: errNotSent}
	}
	signal(c.busy)
	return nil
}

func (c *connection) fly(f *flight, words []string) {
	var err error
	f.reply, err = c.redis.Do(context.Background(), c.redis.B().Arbitrary(words...).Build()).ToMessage()
	<-c.inFlight
	if err != nil {
		err = c.options.classify(err)
		if code := codeOf(err); code == "TRYAGAIN" || code == "UNKNOWN" {
			c.leaderless.Store(c.nodeID != "")
		}
	}
	f.landed <- err
}

func (f *flight) finish() rueidis.RedisMessage {
	reply := f.reply
	flights.Put(f)
	return reply
}

// signal wakes whoever waits on a channel with room for one, and never blocks.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

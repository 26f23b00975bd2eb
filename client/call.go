package client

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis"
)

const (
	maxAttempts = 3
	retryPause  = 2 * time.Millisecond
)

// A call is a command, which goes to the node that has its key.
type call struct {
	key   string
	words []string
	// repeatable means that running it twice does no more than running it once.
	repeatable bool
	// refunds means that running it twice would let too much pass.
	refunds bool
}

// do makes a call, and sends it again where that is safe. A node that fails
// drops behind the others in the routes, so the next attempt goes elsewhere.
func (l *link) do(ctx context.Context, c call) (reply rueidis.RedisMessage, _ error) {
	for attempt := 1; ; attempt++ {
		conn, err := l.connectionFor(ctx, c.key)
		if err != nil {
			return reply, err
		}
		reply, err = conn.send(ctx, c.words...)
		if err == nil || attempt == maxAttempts || !c.mayRetryAfter(err, conn.nodeID != "") {
			return reply, err
		}
		time.Sleep(retryPause)
	}
}

// connectionFor waits only while a connection that was just lost is being opened again.
func (l *link) connectionFor(ctx context.Context, key string) (*connection, error) {
	for deadline := Never; ctx.Err() == nil; {
		r := l.routes.Load()
		if r.err == nil {
			return r.pick(key), nil
		}
		deadline = min(deadline, after(clock(), l.options.Timeout))
		if !r.awaitChange(ctx.Done(), deadline) && ctx.Err() == nil {
			return nil, r.err
		}
	}
	return nil, ctx.Err()
}

func (c call) mayRetryAfter(err error, inCluster bool) bool {
	failure, failed := errors.AsType[*outage](err)
	switch {
	case !failed || errors.Is(err, errSilent):
		return false
	case failure.code == "TRYAGAIN" || errors.Is(err, errNotSent):
		return true
	case failure.code == "":
		// The connection broke. A node that stops in good order has answered all that
		// it ran. One that crashed may have charged this call, but a second charge
		// errs on the side of the limit, and the cluster's other nodes can decide.
		return c.repeatable || inCluster && !c.refunds
	}
	return failure.code == "UNKNOWN" && c.repeatable
}

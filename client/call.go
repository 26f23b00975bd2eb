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
	// repeatable is set if running the call twice has the same effect as running it once.
	repeatable bool
	// refunds is set if the call gives tokens back, so that running it twice would let too much
	// pass.
	refunds bool
}

// do sends a call, and retries it where that is safe. A node that fails loses its rank in the
// routes, so the next attempt goes to another node.
func (r *router) do(ctx context.Context, c call) (reply rueidis.RedisMessage, _ error) {
	for attempt := 1; ; attempt++ {
		conn, err := r.connectionFor(ctx, c.key)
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

// connectionFor returns the best connection for a key. If there is none, it waits for at most the
// timeout, and only while a connection that was just lost is being opened again.
func (r *router) connectionFor(ctx context.Context, key string) (*connection, error) {
	for deadline := Never; ctx.Err() == nil; {
		current := r.routes.Load()
		if current.err == nil {
			return current.pick(key), nil
		}
		deadline = min(deadline, timeAfter(clock(), r.options.Timeout))
		if !current.awaitChange(ctx.Done(), deadline) && ctx.Err() == nil {
			return nil, current.err
		}
	}
	return nil, ctx.Err()
}

// mayRetryAfter reports whether it is safe, and of any use, to send the call again after an error.
func (c call) mayRetryAfter(err error, inCluster bool) bool {
	failure, failed := errors.AsType[*outageError](err)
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

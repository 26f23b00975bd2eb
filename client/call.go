package client

import (
	"cmp"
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
	// hasID is set if the call is repeatable only for as long as the server remembers its ID.
	hasID bool
}

// do sends a call, and retries it where that is safe. A node that fails loses its rank in the
// routes, so the next attempt goes to another node.
func (r *router) do(ctx context.Context, c call) (rueidis.RedisMessage, error) {
	var unanswered error
	for attempt := 1; ; attempt++ {
		var reply rueidis.RedisMessage
		conn, err := r.connectionFor(ctx, c.key)
		if err == nil {
			reply, err = conn.send(ctx, c.words...)
		}
		if !errors.Is(err, ErrUnavailable) {
			return reply, err
		}
		// Once an attempt may have run, so may the call, whatever becomes of the later attempts.
		if unanswered == nil && mayHaveRun(err) {
			unanswered = err
		}
		if conn == nil || attempt == maxAttempts || !c.mayRetryAfter(err) {
			return reply, cmp.Or(unanswered, err)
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

// mayRetryAfter reports whether it is safe, and of any use, to send the call again after an outage.
func (c call) mayRetryAfter(outage error) bool {
	failure, _ := errors.AsType[*outageError](outage)
	switch {
	case errors.Is(outage, errSilent):
		return false
	case failure.mayHaveRun:
		return c.repeatable
	}
	return failure.code == "" || failure.code == "TRYAGAIN"
}

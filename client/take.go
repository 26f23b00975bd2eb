package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/client/internal/pause"
	"github.com/sluicedb/sluice/engine/rule"
)

// Take takes one token, or the [Cost], if the limit allows. A denied call spends nothing.
func (c *Client) Take(ctx context.Context, key string, limit Limit, options ...Option) (d Decision, err error) {
	opts, err := limit.prepare(options)
	if err != nil {
		return d, err
	}
	var hot *hotKey
	if !limit.AlwaysAsk && opts.id == "" && opts.cost > 0 {
		now := clock()
		hot = c.hot.find(key, limit.Rule, now)
		if hot != nil && hot.decide(opts.cost, now, &d) {
			return d, nil
		}
	}
	if c.fallback.hasCharged(limiterID{key: key}, opts.id, taking) {
		opts.cost = 0
	}
	return c.askToTake(ctx, Request{key, limit, opts.cost}, opts, hot)
}

func (c *Client) askToTake(ctx context.Context, request Request, opts callOptions, hot *hotKey) (Decision, error) {
	sent := clock()
	d, err := c.decide(ctx, opts.call(request.Key, "RL.TAKE", request.Key, request.Limit.Rule), taking, opts.id, request.claim())
	if err == nil && hot != nil && !d.Degraded() {
		hot.recordDecision(request.Cost, sent, &d)
	}
	return d, err
}

// prepare checks the limit's failure mode and share, and parses a call's options.
func (l Limit) prepare(options []Option) (callOptions, error) {
	if err := validateFailure(l.OnFailure, l.Share); err != nil {
		return callOptions{}, err
	}
	return parseOptions(options, withCost)
}

// Peek tells what the server would decide, and takes nothing. Leased tokens count as used.
func (c *Client) Peek(ctx context.Context, key string, limit Limit, options ...Option) (Decision, error) {
	opts, err := limit.prepare(options)
	if err != nil {
		return Decision{}, err
	}
	opts.id = ""
	peek := opts.call(key, "RL.PEEK", key, limit.Rule)
	peek.repeatable = true
	return c.decide(ctx, peek, peeking, "", Request{key, limit, opts.cost}.claim())
}

// Adjust settles a cost that is known only afterwards. A positive delta always charges, and may
// leave the limiter in debt. A negative one refunds. It returns what Peek would return afterwards.
//
// Give a refund the [ID] of its take. If the decision is degraded, FailLocal reports a charge to the
// server later, but a refund only if it has an ID.
func (c *Client) Adjust(ctx context.Context, key string, limit Limit, delta int64, options ...Option) (Decision, error) {
	opts, err := limit.prepare(options)
	switch {
	case err != nil:
		return Decision{}, err
	case opts.cost != 1:
		return Decision{}, errors.New("sluice: Adjust takes a delta, not a Cost")
	case delta < -rule.MaxAmount || delta > rule.MaxAmount:
		return Decision{}, fmt.Errorf("sluice: a delta must be within ±%d", int64(rule.MaxAmount))
	}
	defer c.hot.forgetDenial(key)
	change := Request{key, limit, delta}.claim()
	if delta < 0 && c.fallback.hasCharged(change.limiterID, opts.id, taking) && c.fallback.hasCharged(change.limiterID, opts.id, adjusting) {
		change.cost = 0 // the refund has already come off the unreported take
	}
	return c.decide(ctx, change.adjustment(change.cost, opts.id), adjusting, opts.id, change)
}

// ErrNever is the error of a Wait that no length of time would end.
var ErrNever = errors.New("sluice: the limit will never allow this call")

// Wait takes like Take, but returns only when the caller may act. If the
// context's deadline would come first, it returns context.DeadlineExceeded at
// once. A place in a leaky rule's queue stays spent if the caller gives it up.
func (c *Client) Wait(ctx context.Context, key string, limit Limit, options ...Option) (Decision, error) {
	for ctx.Err() == nil {
		d, err := c.Take(ctx, key, limit, options...)
		switch {
		case err != nil:
		case d.Wait == Never:
			err = ErrNever
		case d.Wait > 0 && !pause.Fits(ctx, d.Wait):
			err = fmt.Errorf("sluice: the wait is %s: %w", d.Wait, context.DeadlineExceeded)
		default:
			err = pause.For(ctx, d.Wait)
		}
		if err != nil {
			d.Allowed = false
			return d, err
		}
		if d.Allowed {
			d.Wait = 0
			return d, nil
		}
	}
	return Decision{}, ctx.Err()
}

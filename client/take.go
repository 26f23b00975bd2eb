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
	details, err := limit.prepare(options)
	if err != nil {
		return d, err
	}
	var hot *hotKey
	if !limit.AlwaysAsk && details.id == "" && details.cost > 0 {
		now := clock()
		if hot = c.hot.find(key, limit.Rule, now); hot != nil && hot.decide(details.cost, now, &d) {
			return d, nil
		}
	}
	if c.fallback.hasCharged(account{key: key}, details.id, taking) {
		details.cost = 0
	}
	return c.askToTake(ctx, Request{key, limit, details.cost}, details, hot)
}

func (c *Client) askToTake(ctx context.Context, request Request, details details, hot *hotKey) (Decision, error) {
	sent := clock()
	d, err := c.decide(ctx, details.call(request.Key, "RL.TAKE", request.Key, request.Limit.Rule), taking, details.id, request.claim())
	if err == nil && hot != nil && !d.Degraded() {
		hot.learn(request.Cost, sent, &d)
	}
	return d, err
}

func (l Limit) prepare(options []Option) (details, error) {
	if err := validateFailure(l.OnFailure, l.Share); err != nil {
		return details{}, err
	}
	return gather(options)
}

// Peek tells what the server would decide, and takes nothing. Leased tokens count as used.
func (c *Client) Peek(ctx context.Context, key string, limit Limit, options ...Option) (Decision, error) {
	details, err := limit.prepare(options)
	if err != nil {
		return Decision{}, err
	}
	details.id = ""
	peek := details.call(key, "RL.PEEK", key, limit.Rule)
	peek.repeatable = true
	return c.decide(ctx, peek, peeking, "", Request{key, limit, details.cost}.claim())
}

// Adjust settles a cost that is known only afterwards. A positive delta always
// charges and may leave debt; a negative one refunds. It returns what Peek would
// then. If that is degraded, FailLocal reports a charge to the server later, but
// not a refund. Repeat the call with the same [ID] to be sure of either.
func (c *Client) Adjust(ctx context.Context, key string, limit Limit, delta int64, options ...Option) (Decision, error) {
	details, err := limit.prepare(options)
	switch {
	case err != nil:
		return Decision{}, err
	case details.cost != 1:
		return Decision{}, errors.New("sluice: Adjust takes a delta, not a Cost")
	case delta < -rule.MaxAmount || delta > rule.MaxAmount:
		return Decision{}, fmt.Errorf("sluice: a delta must be within ±%d", int64(rule.MaxAmount))
	}
	defer c.hot.forgetDenial(key)
	change := Request{key, limit, delta}.claim()
	if delta < 0 && c.fallback.hasCharged(change.account, details.id, taking) && c.fallback.hasCharged(change.account, details.id, adjusting) {
		change.cost = 0 // it has come off its take already
	}
	return c.decide(ctx, change.adjustment(change.cost, details.id), adjusting, details.id, change)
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

package client

import (
	"context"
	"errors"
	"hash/maphash"

	"github.com/redis/rueidis"
)

// A limiterID names one limiter on the server: a plain key, or one of the limits that a policy
// gives a subject.
type limiterID struct {
	key string
	// policy is empty for a plain key. limitName is empty for a policy's StandIn rule.
	policy, limitName string
}

var digestSeed = maphash.MakeSeed()

// digest returns the hash under which the fallback stores the limiter's state, so that a long key
// takes no more memory than a short one.
func (id limiterID) digest() uint64 { return maphash.Comparable(digestSeed, id) }

// A claim is the tokens that a call asks of one limiter.
type claim struct {
	limiterID
	limit Limit
	// cost is negative for a refund.
	cost int64
	// localOnly is set for a limit that only this process has. Its charges are not reported.
	localOnly bool
	// needsRoom is set for a limit with a unit, which denies even a cost of 0 when it has nothing left.
	needsRoom bool
}

func (r Request) claim() claim {
	return claim{limiterID: limiterID{key: r.Key}, limit: r.Limit, cost: r.Cost}
}

// adjustment returns the call that charges tokens to the claim's limiter, even if that overdraws
// it. Negative tokens are a refund.
func (c claim) adjustment(tokens int64, id string) call {
	words := []string{"RL.ADJUST", c.key, c.limit.Rule, decimal(tokens)}
	if c.policy != "" {
		words = []string{"RL.POLICY", "ADJUST", c.key, c.policy, decimal(tokens), "LIMIT", c.limitName}
	}
	return callOptions{cost: 1, id: id}.call(c.key, words...)
}

// ask sends a call that concerns the limiters of some claims. It first reports what was admitted
// from them in an outage, or the server would hand the same tokens out again.
func (c *Client) ask(ctx context.Context, request call, claims ...claim) (rueidis.RedisMessage, error) {
	if c.fallback.hasUnreported() {
		for _, claim := range claims {
			// The error is ignored because the call may succeed where the report failed. If the
			// server is away, the call finds that out too.
			_ = c.report(ctx, claim.digest())
		}
	}
	return c.router.do(ctx, request)
}

// decide asks the server for a decision on one claim. In an outage, the fallback decides.
func (c *Client) decide(ctx context.Context, request call, action action, id string, only claim) (Decision, error) {
	sent := clock()
	reply, err := c.ask(ctx, request, only)
	if errors.Is(err, ErrUnavailable) {
		each, err := c.decideLocally(err, request, action, id, []claim{only})
		if err != nil {
			return Decision{}, err
		}
		return each[0], nil
	}
	if err != nil {
		return Decision{}, err
	}
	d, err := readDecision(reply)
	if action == adjusting {
		only.cost = 1 // the reply is that of a peek
	}
	if err == nil {
		c.fallback.remember(only.limiterID, only.cost, d, sent)
	}
	return d, err
}

// decideLocally has the fallback apply all of the claims or none, in place of a request that met an
// outage. It sees to it that the server is charged for what was admitted, but never twice.
func (c *Client) decideLocally(outage error, request call, action action, id string, claims []claim) ([]Decision, error) {
	c.outages.note(outage)
	each, charges, err := c.fallback.decide(claims, action, id, outage)
	if len(charges) == 0 {
		return each, err
	}
	repeatUntil := min(charges[0].expiresAt, endOfRepeats())
	reportAfter := func(failure error) {
		if !mayHaveRun(failure) {
			c.fallback.queueCharges(charges)
		} else if request.repeatable {
			// The request has an ID, by which the server can tell whether it has run.
			c.fallback.queueRepeat(charges[0].limiterID, request, repeatUntil)
		}
	}
	failure, _ := errors.AsType[*outageError](outage)
	if failure.late == nil {
		reportAfter(outage)
		return each, nil
	}
	// The call was sent, and a server that was only paused will run it when it wakes. The charges
	// are reported only if it does not make them itself.
	go func() {
		if err := <-failure.late.done; err != nil || action == taking && !replyAllows(failure.late.reply) {
			reportAfter(err)
		}
	}()
	return each, nil
}

// replyAllows reports whether the reply to any kind of take allows the call. The first number in
// the reply says so, however deeply it is nested.
func replyAllows(reply rueidis.RedisMessage) bool {
	if parts, _ := reply.ToArray(); len(parts) > 0 {
		return replyAllows(parts[0])
	}
	allowed, _ := reply.ToInt64()
	return allowed > 0
}

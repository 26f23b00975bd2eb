package client

import (
	"context"
	"errors"
	"hash/maphash"

	"github.com/redis/rueidis"
)

// An account names one limiter of the server: a key, or one of the limits that
// a policy gives a subject.
type account struct {
	key string
	// policy is empty for a plain key. limitName is empty for a policy's stand-in
	// rule, whose charges are reported to all of the policy's limits.
	policy, limitName string
}

var digestSeed = maphash.MakeSeed()

// digest stands for the account, so that a long key costs no more memory.
func (a account) digest() uint64 { return maphash.Comparable(digestSeed, a) }

// A claim is what a call asks of one account.
type claim struct {
	account
	limit Limit
	// cost is negative for a refund.
	cost int64
	// localOnly is set for a limit that the server does not have, and is not told of.
	localOnly bool
	// needsRoom is set for a limit with a unit, which denies even a cost of 0 when it has nothing left.
	needsRoom bool
}

func (r Request) claim() claim {
	return claim{account: account{key: r.Key}, limit: r.Limit, cost: r.Cost}
}

// adjustment returns the call that charges the claim's account, whatever it has left.
func (c claim) adjustment(tokens int64, id string) call {
	words := []string{"RL.ADJUST", c.key, c.limit.Rule, decimal(tokens)}
	if c.policy != "" {
		words = []string{"RL.POLICY", "ADJUST", c.key, c.policy, decimal(tokens)}
	}
	if c.limitName != "" {
		words = append(words, "LIMIT", c.limitName)
	}
	adjustment := details{cost: 1, id: id}.call(c.key, words...)
	adjustment.refunds = tokens < 0
	return adjustment
}

// ask makes a call about some accounts. The server first hears what was admitted
// from them in an outage, or it would hand the same tokens out again.
func (c *Client) ask(ctx context.Context, request call, claims ...claim) (rueidis.RedisMessage, error) {
	if c.fallback.hasDebts() {
		for _, claim := range claims {
			// A failure is the call's to find, for it may be the report's alone.
			_ = c.report(ctx, claim.digest())
		}
	}
	return c.link.do(ctx, request)
}

// decide has the server decide on one claim, or else the fallback.
func (c *Client) decide(ctx context.Context, request call, action action, id string, only claim) (Decision, error) {
	sent := clock()
	reply, err := c.ask(ctx, request, only)
	if errors.Is(err, ErrUnavailable) {
		each, err := c.decideAlone(err, action, id, []claim{only})
		if err != nil {
			return Decision{}, err
		}
		return each[0], nil
	} else if err != nil {
		return Decision{}, err
	}
	d, err := readDecision(reply)
	if action == adjusting {
		only.cost = 1 // the reply is that of a peek
	}
	if err == nil {
		c.fallback.remember(only.account, only.cost, d, sent)
	}
	return d, err
}

// decideAlone has the fallback decide on all claims or none, and sees to it that
// the server is told of what was admitted.
func (c *Client) decideAlone(cause error, action action, id string, claims []claim) ([]Decision, error) {
	c.outages.note(cause)
	each, charges, err := c.fallback.decide(claims, action, id, cause)
	if len(charges) == 0 {
		return each, err
	}
	if failure, _ := errors.AsType[*outage](cause); failure.late == nil {
		c.fallback.owe(charges)
	} else {
		// A server that was only paused runs the call when it wakes, and must not be told twice.
		go func() {
			if err := <-failure.late.landed; err != nil || action == taking && !grants(failure.late.reply) {
				c.fallback.owe(charges)
			}
		}()
	}
	return each, nil
}

// grants reports whether the reply to any kind of take allows: its first number says so.
func grants(reply rueidis.RedisMessage) bool {
	if parts, _ := reply.ToArray(); len(parts) > 0 {
		return grants(parts[0])
	}
	allowed, _ := reply.ToInt64()
	return allowed > 0
}

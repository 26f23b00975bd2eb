package ratelimit

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

var throttleCommands = []*command.Spec{{
	Name: "cl.throttle", Syntax: "key max_burst count seconds [quantity]", Arity: -5, Keys: command.OneKey, Flags: command.Writes, OpenTo: command.Deciders, Run: handler(throttle),
	Summary: "The redis-cell command. Replies limited, limit, remaining, retry_after_s, reset_after_s.",
}}

func throttle(c *Context) error {
	if len(c.Args) > 6 {
		return command.WrongArity("cl.throttle")
	}
	r, err := c.throttleRule()
	if err != nil {
		return err
	}
	claim := c.newClaim(c.Args[1], nil)
	if c.Events != nil {
		claim.rule = c.throttleRuleText(&r.Rule)
	}
	if len(c.Args) == 6 {
		if claim.cost, err = command.ParseBounded("quantity", c.Args[5], -rule.MaxAmount, rule.MaxAmount); err != nil {
			return err
		}
		if err := command.PermitAdjustment(c.Session.User, claim.cost); err != nil {
			return err
		}
	}
	var decision limiter.Decision
	if claim.cost >= 0 {
		decision, err = c.openAndTake(claim, r)
	} else if err = c.openLimiterKey(claim.key); err == nil {
		_ = c.loadLimiter(claim, r) // only a rule that shares can fail
		c.charge(claim, 0)
		decision = c.limiter.Decide(true, 0)
	}
	if err != nil {
		return err
	}
	c.Decisions.Count(decision.Allowed)
	limited, retryAfter := int64(0), int64(-1)
	if !decision.Allowed {
		limited, retryAfter = 1, seconds(decision.Wait)
	}
	c.Reply.FiveInts(limited, r.Capacity, decision.Remaining, retryAfter, seconds(decision.Reset))
	return nil
}

func (c *Context) throttleRule() (*limiter.Rule, error) {
	maxBurst, err := command.ParseBounded("max_burst", c.Args[2], 0, rule.MaxAmount-1)
	if err != nil {
		return nil, err
	}
	count, err := command.ParseBounded("count", c.Args[3], 1, rule.MaxAmount)
	if err != nil {
		return nil, err
	}
	period, err := command.ParseBounded("seconds", c.Args[4], 1, rule.MaxPeriod/rule.Second)
	if err != nil {
		return nil, err
	}
	r, err := c.rules.Bucket(count, period*rule.Second, maxBurst+1)
	if err != nil {
		return nil, fmt.Errorf("ERR %w", err)
	}
	return r, nil
}

// seconds returns a wait as redis-cell's replies give it.
func seconds(wait int64) int64 {
	if wait == limiter.Never {
		return -1
	}
	return (wait + rule.Second - 1) / rule.Second
}

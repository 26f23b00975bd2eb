package ratelimit

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

var limitCommands = []*command.Spec{
	{
		Name: "rl.take", Syntax: "key rule [COST n] [ID id]", Arity: -3, Keys: command.OneKey, Flags: command.Writes, OpenTo: command.Deciders, Run: take,
		Summary: "Takes tokens if the rule allows. Replies allowed, limit, remaining, wait_ms, reset_ms.",
	},
	{
		Name: "rl.peek", Syntax: "key rule [COST n]", Arity: -3, Keys: command.OneKey, Flags: command.Reads, OpenTo: command.Deciders, Run: handler(peek),
		Summary: "Shows what RL.TAKE would decide, and takes nothing.",
	},
	{
		Name: "rl.takeall", Syntax: "(key rule cost)... [ID id]", Arity: -4, Keys: command.KeyRange{First: 1, Last: -3, Step: 3}, Flags: command.Writes, OpenTo: command.Deciders, Run: handler(takeAll), Spread: handler(spreadTakeAll),
		Summary: "Takes from all of several limits or from none. Replies allowed, wait_ms and each decision.",
	},
	{
		Name: "rl.lease", Syntax: "key rule n [ID id] [FOR ms]", Arity: -4, Keys: command.OneKey, Flags: command.Writes, OpenTo: command.Deciders, Run: handler(lease),
		Summary: "Takes as many tokens as are there, up to n. Replies granted, limit, remaining, wait_ms, reset_ms.",
	},
	{
		Name: "rl.return", Syntax: "key rule id n", Arity: 5, Keys: command.OneKey, Flags: command.Writes, OpenTo: command.Deciders, Run: handler(giveBack),
		Summary: "Gives back up to n of the tokens that the call with this ID took.",
	},
	{
		Name: "rl.adjust", Syntax: "key rule delta [ID id]", Arity: -4, Keys: command.OneKey, Flags: command.Writes, OpenTo: command.Deciders, Run: handler(adjust),
		Summary: "Charges or refunds a cost that is known only afterwards.",
	},
	{
		Name: "rl.block", Syntax: "key ms", Arity: 3, Keys: command.OneKey, Flags: command.Writes, Run: handler(block),
		Summary: "Denies every take for a time; -1 means until lifted, and only 0 lifts or shortens it.",
	},
	{
		Name: "sluice.look", Syntax: "key rule [COST n]", Arity: -3, Keys: command.OneKey, Flags: command.Reads | command.Admin | command.NoScript, Run: handler(look),
		Summary: "Is RL.PEEK, but counts and logs a denial. A cluster uses it before RL.TAKEALL takes from several groups.",
	},
	{
		Name: "sluice.undo", Syntax: "key rule id", Arity: 4, Keys: command.OneKey, Flags: command.Writes | command.Admin | command.NoScript, Run: handler(undo),
		Summary: "Takes back the call with this ID, and forgets it. A cluster uses it when RL.TAKEALL is denied.",
	},
}

func take(base *command.Context) error {
	c := contextOf(base)
	return c.takeClaim(c.newClaim(base.Args[1], base.Args[2]))
}

func (c *Context) takeClaim(claim *claim) error {
	if options := c.Args[3:]; len(options) > 0 {
		if err := claim.parseOptions(options, costOption|idOption); err != nil {
			return err
		}
	}
	r, err := c.parseRule(claim.rule)
	if err != nil {
		return err
	}
	decision, err := c.openAndTake(claim, r)
	if err != nil {
		return err
	}
	c.Decisions.Count(decision.Allowed || claim.onTrial)
	c.replyDecision(r.Capacity, decision)
	return nil
}

func peek(c *Context) error {
	claim := c.newClaim(c.Args[1], c.Args[2])
	if err := claim.parseOptions(c.Args[3:], costOption); err != nil {
		return err
	}
	if err := c.openClaim(claim); err != nil {
		return err
	}
	c.replyDecision(c.limiter.Capacity(), c.peek(claim.cost))
	return nil
}

func adjust(c *Context) error {
	claim, err := c.openAmountClaim("delta", -rule.MaxAmount, true)
	if err != nil {
		return err
	}
	if err := command.PermitAdjustment(c.Session.User, claim.cost); err != nil {
		return err
	}
	if err := c.checkAdjustment(claim); err != nil {
		return err
	}
	c.charge(claim, 0)
	c.replyDecision(c.limiter.Capacity(), c.peek(1))
	return nil
}

func (c *Context) checkAdjustment(claim *claim) error {
	if !claim.repeated && c.limiter.Used()+claim.cost > limiter.MaxUsage {
		return fmt.Errorf("ERR a limiter's usage and debt may not exceed %d", limiter.MaxUsage)
	}
	return c.checkRoomFor(claim)
}

// openAmountClaim opens a call of the form: key rule amount [ID id].
func (c *Context) openAmountClaim(amount string, least int64, settlement bool) (*claim, error) {
	claim := c.newClaim(c.Args[1], c.Args[2])
	claim.id.Settlement = settlement
	var err error
	if claim.cost, err = command.ParseBounded(amount, c.Args[3], least, rule.MaxAmount); err != nil {
		return claim, err
	}
	if err := claim.parseOptions(c.Args[4:], idOption); err != nil {
		return claim, err
	}
	return claim, c.openClaim(claim)
}

func giveBack(c *Context) error {
	tokens, err := command.ParseBounded("n", c.Args[4], 0, rule.MaxAmount)
	if err != nil {
		return err
	}
	claim := c.newClaim(c.Args[1], c.Args[2])
	if err := claim.setID(c.Args[3]); err != nil {
		return err
	}
	if err := c.openClaim(claim); err != nil {
		return err
	}
	if !claim.repeated {
		claim.id.Settlement = true
		c.findReceipt(claim)
	}
	var given int64
	if claim.repeated && claim.receipt.Returnable > 0 && (c.closeLease(claim.receipt) || tokens > 0) {
		given = c.limiter.Return(claim.receipt, tokens)
		claim.receipt.Returnable = 0
		c.Key.StoreReceipt(claim.id, claim.receipt)
		c.storeLimiter()
	}
	c.Reply.Int(given)
	return nil
}

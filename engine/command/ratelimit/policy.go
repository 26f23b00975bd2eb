package ratelimit

import (
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
)

var subjectKey = command.KeyRange{First: 2, Last: 2, Step: 1}

// The flags of the subcommands of RL.POLICY whose first argument is a subject.
const (
	readsSubject  = command.Reads | command.NamesSubjects | command.OnDigest
	writesSubject = command.Writes | command.NamesSubjects | command.OnDigest
)

const checkSyntax = "policy [COST n] [(UNIT unit amount)...] [ID id] [MAXWAIT ms] [EACH|DETAILS]"

var policyCommands = []*command.Spec{
	{
		Name: "rl.check", Syntax: "subject " + checkSyntax, Arity: -3, Keys: command.OneKey, Flags: command.Writes | command.OnSubject | command.NamesSubjects, OpenTo: command.Deciders, Run: check,
		Summary: "Takes from all limits of a policy or from none. Replies the decision of the limit that binds.",
	},
	{
		Name: "rl.checksecret", Syntax: "secret " + checkSyntax, Arity: -3, Keys: command.OneKey, Flags: command.Writes | command.OnDigest, OpenTo: command.Deciders, Run: handler(checkSecret),
		Summary: "Is RL.CHECK, but keeps the subject secret even if its policy does not. Forward auth uses it.",
	},
	{Name: "rl.policy", Arity: -2, Summary: "Looks at a subject's state under a policy, or changes it.", Subcommands: []*command.Spec{
		{
			Name: "rl.policy|peek", Syntax: "subject policy [COST n] [(UNIT unit amount)...] [EACH|DETAILS]", Arity: -4, Keys: subjectKey, Flags: readsSubject, OpenTo: command.Deciders, Run: handler(peekPolicy),
			Summary: "Shows what RL.CHECK would decide, and takes nothing.",
		},
		{
			Name: "rl.policy|adjust", Syntax: "subject policy delta [ID id] [LIMIT name|UNIT unit]", Arity: -5, Keys: subjectKey, Flags: writesSubject, OpenTo: command.Deciders, Run: handler(adjustPolicy),
			Summary: "Charges or refunds a subject's limits that count calls, or one limit, or those of one unit.",
		},
		{
			Name: "rl.policy|block", Syntax: "subject policy ms", Arity: 5, Keys: subjectKey, Flags: writesSubject, Run: handler(blockPolicy),
			Summary: "Denies a subject for a time, in this region; -1 means until lifted, and only 0 lifts or shortens it.",
		},
		{
			Name: "rl.policy|reset", Syntax: "subject policy", Arity: 4, Keys: subjectKey, Flags: writesSubject, Run: handler(resetPolicy),
			Summary: "Forgets a subject's usage, blocks and open reservations, in this region only.",
		},
		{
			Name: "rl.policy|usage", Syntax: "subject policy", Arity: 4, Keys: subjectKey, Flags: readsSubject, OpenTo: command.Deciders, Run: handler(showUsage),
			Summary: "Returns a subject's plan and block, and what is used and left of each of its limits.",
		},
		{
			Name: "rl.policy|assign", Syntax: "subject policy [PLAN plan] [(LIMIT name rule)...] [ANCHOR time] [TTL ms]", Arity: -4, Keys: subjectKey, Flags: writesSubject, Run: handler(assign),
			Summary: "Replaces a subject's plan, own limits and start of the month, or with no option removes them. Replies its usage.",
		},
		{
			Name: "rl.policy|assignment", Syntax: "subject policy", Arity: 4, Keys: subjectKey, Flags: readsSubject, Run: handler(showAssignment),
			Summary: "Returns a subject's assignment, or nil.",
		},
		{
			Name: "rl.policy|assignments", Syntax: "policy cursor [COUNT n]", Arity: -4, Flags: command.Reads | command.Everywhere, OpenTo: command.Tenants, PolicyAt: 2, Run: handler(listAssignments), ShardOf: shardOfAssignments,
			Summary: "Returns some of a policy's assignments, and the cursor for the next ones.",
		},
		{
			Name: "rl.policy|grant", Syntax: "subject policy name amount [ID id] [TTL ms]", Arity: -6, Keys: subjectKey, Flags: writesSubject, Run: handler(grant),
			Summary: "Gives a subject credits, which are spent when the named limit is used up. Replies its usage.",
		},
		{Name: "rl.policy|list", Arity: 2, OpenTo: command.Anyone, Run: handler(listPolicies), Summary: "Returns each policy's name and rules."},
		{
			Name: "rl.policy|describe", Syntax: "policy [FROM n]", Arity: -3, OpenTo: command.Anyone, PolicyAt: 2, Run: handler(describePolicy),
			Summary: "Returns a policy's settings and limits, and up to 1,000 of its overrides.",
		},
		{Name: "rl.policy|digest", Arity: 2, OpenTo: command.Anyone, Run: handler(digestPolicies), Summary: "Returns a text that changes when the policies do."},
	}},
}

const checkOptions = withCost | withCosts | withID | withMaxWait | withForm

func check(base *command.Context) error {
	c := contextOf(base)
	if c.Policies.HasSecrets() && c.Policies.Hides(c.Args[1], c.Args[2]) {
		return checkSecret(c)
	}
	r, err := c.openCalledSubject()
	if err != nil {
		return err
	}
	return c.checkSubject(r)
}

func checkSecret(c *Context) error {
	_, r, err := c.openSecret(c.Args[1], c.Args[2])
	if err != nil {
		return err
	}
	return c.checkSubject(r)
}

func (c *Context) checkSubject(r *subject.Record) error {
	o, err := c.parseRequest(r, c.Args[3:], checkOptions)
	if err == nil && !r.Exists() {
		err = c.placeSubject(r, true)
	}
	if err != nil {
		return err
	}
	allowed := r.Take(&o.Request)
	r.Save()
	switch counts := r.Policy.Counts; {
	case allowed:
		counts.Allowed.Add(1)
	case r.Policy.Shadow:
		counts.ShadowDenied.Add(1)
	default:
		counts.Denied.Add(1)
	}
	c.Decisions.Count(allowed || r.Policy.Shadow)
	c.replyPolicyDecision(r, o.form)
	return nil
}

func peekPolicy(c *Context) error {
	_, r, err := c.openEither()
	if err != nil {
		return err
	}
	o, err := c.parseRequest(r, c.Args[4:], withCost|withCosts|withForm)
	if err == nil && !r.Exists() {
		err = c.placeSubject(r, false)
	}
	if err != nil {
		return err
	}
	r.Peek(&o.Request)
	c.replyPolicyDecision(r, o.form)
	return nil
}

func adjustPolicy(c *Context) error {
	delta, err := command.ParseBounded("delta", c.Args[4], -rule.MaxAmount, rule.MaxAmount)
	if err == nil {
		err = command.PermitAdjustment(c.Session.User, delta)
	}
	if err != nil {
		return err
	}
	named, r, err := c.openEither()
	if err != nil {
		return err
	}
	o, err := c.parseRequest(r, c.Args[5:], withID|withLimit|withUnit)
	switch {
	case err != nil:
	case o.limit != nil && o.unit != nil:
		err = fmt.Errorf("%w: give LIMIT or UNIT, but not both", command.ErrSyntax)
	case o.unit != nil && !r.Policy.HasUnit(o.unit):
		err = unknownUnit(o.unit)
	case !r.Exists():
		err = c.placeSubject(r, delta > 0)
	}
	if err != nil {
		return err
	}
	adjustment := subject.Adjustment{Delta: delta, ID: o.ID, Limit: string(o.limit), Unit: string(o.unit)}
	if err := r.Adjust(adjustment); err != nil {
		return subjectError(err)
	}
	if named != r && delta < 0 && named.Exists() {
		// Otherwise the digest would inherit the usage again. If this fails, that is all that happens.
		_ = named.Adjust(adjustment)
	}
	r.Save()
	c.replyPolicyDecision(r, plainForm)
	return nil
}

func blockPolicy(c *Context) error {
	duration, err := parseBlock(c.Args[4])
	if err != nil {
		return err
	}
	named, r, err := c.openEither()
	if err != nil {
		return err
	}
	if duration != lift && !r.Exists() && r.DB().Full() {
		return command.ErrOutOfMemory
	}
	for _, each := range [...]*subject.Record{recordToChange(named, r), r} {
		switch duration {
		case lift:
			each.Unblock()
		case untilLifted:
			each.Block(limiter.Never)
		default:
			each.Block(c.Now + duration)
		}
		each.Save()
	}
	r.Note(blockEvent(duration))
	c.Reply.OK()
	return nil
}

func resetPolicy(c *Context) error {
	named, r, err := c.openEither()
	if err != nil {
		return err
	}
	for _, each := range [...]*subject.Record{named, r} {
		each.Reset()
		each.Save()
	}
	if r.Note(event.Event{Kind: event.Reset}); r.Policy.Global {
		c.Reply.Status("OK in this region only; the other regions keep their counts")
	} else {
		c.Reply.OK()
	}
	return nil
}

// subjectError words an error of the package subject as a reply.
func subjectError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, subject.ErrWrongType):
		return command.ErrWrongType
	case errors.Is(err, subject.ErrNoRoom):
		return command.ErrOutOfMemory
	case errors.Is(err, subject.ErrManyIDs):
		return errManyIDs
	}
	return fmt.Errorf("ERR %w", err)
}

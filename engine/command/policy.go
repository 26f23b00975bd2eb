package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
)

var subjectKey = KeyRange{First: 2, Last: 2, Step: 1}

var policyCommands = []*Spec{
	{
		Name: "rl.check", Syntax: "subject policy [COST n] [ID id] [MAXWAIT ms] [EACH]", Arity: -3, Keys: oneKey, Flags: Writes | OnSubject, run: check,
		Summary: "Takes from all limits of a policy or from none. Replies the decision of the limit that binds.",
	},
	{
		Name: "rl.checksecret", Syntax: "secret policy [COST n] [ID id] [MAXWAIT ms] [EACH]", Arity: -3, Keys: oneKey, Flags: Writes | onDigest, run: checkSecret,
		Summary: "Is RL.CHECK for a subject such as an API key, of which only a digest is stored and shown.",
	},
	{Name: "rl.policy", Arity: -2, Summary: "Looks at a subject's state under a policy, or changes it.", subcommands: []*Spec{
		{
			Name: "rl.policy|peek", Syntax: "subject policy [COST n]", Arity: -4, Keys: subjectKey, Flags: Reads | onDigest, run: withDigest(peekPolicy, nameIfNoDigest),
			Summary: "Shows what RL.CHECK would decide, and takes nothing.",
		},
		{
			Name: "rl.policy|adjust", Syntax: "subject policy delta [ID id] [LIMIT name]", Arity: -5, Keys: subjectKey, Flags: Writes | onDigest, run: withDigest(adjustPolicy, nameIfStored),
			Summary: "Charges or refunds all of a subject's limits.",
		},
		{
			Name: "rl.policy|block", Syntax: "subject policy ms", Arity: 5, Keys: subjectKey, Flags: Writes | onDigest, run: withDigest(blockPolicy, nameAlways),
			Summary: "Denies a subject for a time, in this region; -1 means until lifted, and only 0 lifts or shortens it.",
		},
		{
			Name: "rl.policy|reset", Syntax: "subject policy", Arity: 4, Keys: subjectKey, Flags: Writes | onDigest, run: withDigest(resetPolicy, nameIfStored),
			Summary: "Forgets a subject's usage and blocks, in this region only.",
		},
		{Name: "rl.policy|list", Arity: 2, run: listPolicies, Summary: "Returns each policy's name and rules."},
		{
			Name: "rl.policy|describe", Syntax: "policy [FROM n]", Arity: -3, run: describePolicy,
			Summary: "Returns a policy's settings and limits, and up to 1,000 of its overrides.",
		},
		{Name: "rl.policy|digest", Arity: 2, run: digestPolicies, Summary: "Returns a text that changes when the policies do."},
	}},
}

// newPolicyOptions returns the options of a call that decides. Full memory does not stop a policy.
func (c *Context) newPolicyOptions() *claim {
	options := c.newClaim(nil, nil)
	options.shares, options.underPolicy = true, true
	return options
}

func check(c *Context) error {
	options, pairs := c.newPolicyOptions(), c.args[3:]
	each := len(pairs)%2 == 1 && is(pairs[len(pairs)-1], "each")
	if each {
		pairs = pairs[:len(pairs)-1]
	}
	options.maxWait = 0
	if err := options.parseOptions(pairs, costOption|idOption|maxWaitOption); err != nil {
		return err
	}
	s, err := c.openSubject(1, options, true)
	if err != nil {
		return err
	}
	allowed, err := c.takeWithin(c.claims, options.maxWait)
	if err != nil {
		return err
	}
	counts := s.policy.Counts
	switch {
	case allowed:
		counts.Allowed.Add(1)
		if s.policy.Global && c.hasOwnLimiter(s) {
			c.tallyCharges(s)
		}
	case s.policy.Shadow:
		counts.ShadowDenied.Add(1)
	default:
		counts.Denied.Add(1)
	}
	c.Decisions.count(allowed || s.policy.Shadow)
	if each {
		c.replyEach(s)
	} else {
		c.replyBinding(s)
	}
	return nil
}

// replyEach replies with the decision that binds, and then each limit's by its name.
func (c *Context) replyEach(s *subject) {
	c.Reply.Array(2)
	c.replyBinding(s)
	c.Reply.Map(len(s.limits))
	for i := range s.limits {
		c.Reply.String(s.limits[i].ID)
		c.replyDecision(c.claims[i].capacity, c.claims[i].decision)
	}
}

// replyBinding replies with the longest wait, else the least remaining.
func (c *Context) replyBinding(s *subject) {
	if len(c.claims) == 0 {
		c.writeDecision(Decision{Granted: 1, Limit: -1, Remaining: -1})
		return
	}
	binding := &c.claims[0]
	for i := range c.claims[1:] {
		if other := &c.claims[i+1]; other.decision.BindsBefore(binding.decision) {
			binding = other
		}
	}
	decision := binding.decision
	if s.policy.Shadow {
		decision.Allowed, decision.Wait = true, 0
	}
	c.replyDecision(binding.capacity, decision)
}

func peekPolicy(c *Context) error {
	options := c.newPolicyOptions()
	if err := options.parseOptions(c.args[4:], costOption); err != nil {
		return err
	}
	s, err := c.openSubject(2, options, false)
	if err != nil {
		return err
	}
	if _, _, err := c.checkAll(c.claims); err != nil {
		return err
	}
	c.replyBinding(s)
	return nil
}

func adjustPolicy(c *Context) error {
	onlyLimit, hasLimit := c.cutOption("limit", 5)
	options := c.newPolicyOptions()
	options.id.Settlement = true
	var err error
	if options.cost, err = parseBounded("delta", c.args[4], -rule.MaxAmount, rule.MaxAmount); err != nil {
		return err
	}
	if err := options.parseOptions(c.args[5:], idOption); err != nil {
		return err
	}
	s, err := c.openSubject(2, options, true)
	if err == nil && hasLimit {
		err = c.chargeOnly(s, string(onlyLimit))
	}
	if err == nil && s.policy.Global {
		c.openTally(s)
	}
	for i := 0; err == nil && i < len(c.claims); i++ {
		if err = c.openClaim(&c.claims[i]); err == nil {
			err = c.checkAdjustment(&c.claims[i])
		}
	}
	if err != nil {
		return err
	}
	for i := range c.claims {
		claim := &c.claims[i]
		_ = c.openClaim(claim) // it opened a moment ago
		c.adjustAndTally(s, i)
		claim.capacity, claim.decision = c.limiter.Capacity(), c.limiter.Peek(1)
	}
	if s.policy.Global && c.hasOwnLimiter(s) {
		c.storeTally(c.open(c.tallyKey), true)
	}
	c.replyBinding(s)
	return nil
}

// chargeOnly sets the cost of the subject's other limits, and of their shares, to nothing.
func (c *Context) chargeOnly(s *subject, name string) error {
	chosen := slices.IndexFunc(s.limits, func(limit policy.Limit) bool { return limit.ID == name })
	if chosen < 0 {
		return fmt.Errorf("ERR the subject has no limit named '%s'", excerpt([]byte(name)))
	}
	for i := range c.claims {
		if i%len(s.limits) != chosen {
			c.claims[i].cost = 0
		}
	}
	return nil
}

func blockPolicy(c *Context) error {
	duration, err := parseBlock(c.args[4])
	if err != nil {
		return err
	}
	s, err := c.openSubject(2, c.newClaim(nil, nil), true)
	if err != nil {
		return err
	}
	if len(s.limits) == 0 {
		return errors.New("ERR the subject is unlimited, so it has no limiter to block")
	}
	// A block on each limit outlasts an edit that drops one of them.
	c.claims = c.claims[:len(s.limits)]
	c.claimEveryLimit(s)
	for i := range c.claims {
		if err := c.block(c.claims[i].key, duration); err != nil {
			return err
		}
	}
	c.Reply.OK()
	return nil
}

func resetPolicy(c *Context) error {
	s, err := c.openSubject(2, c.newClaim(nil, nil), true)
	if err != nil {
		return err
	}
	c.claimEveryLimit(s)
	for i := range c.claims {
		c.open(c.claims[i].key).Delete()
	}
	if !s.policy.Global {
		c.Reply.OK()
		return nil
	}
	c.forgive(s)
	c.Reply.Status("OK in this region only; the other regions keep their counts")
	return nil
}

func listPolicies(c *Context) error {
	policies := c.Host.Policies().All()
	c.Reply.Map(len(policies))
	for _, p := range policies {
		c.Reply.String(p.Name)
		c.Reply.Array(len(p.Limits))
		for _, limit := range p.Limits {
			c.Reply.Bulk(limit.Text)
		}
	}
	return nil
}

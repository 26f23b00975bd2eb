package envoy

import (
	"iter"

	"github.com/sluicedb/sluice/server/gateway"
)

// decide takes from all gates or from none. The limits of the files go in one
// RL.TAKEALL, but each policy needs a call of its own. So where there are
// several calls, it looks first and starts with a gate that would deny. If a
// race still has a later one deny, it gives back what the earlier ones took.
func (x *exchange) decide() {
	if x.count(isQuota) > 1 {
		x.runEach(peek, isQuota)
	}
	x.promoteQuotas()
	if policies := x.count(isPolicyGate); policies > 1 || policies == 1 && x.has(isLimitGate) {
		x.runEach(peek, isGate)
	}
	x.allowed = x.takePolicies((*claim).denies) && x.takeLimits() && x.takePolicies(isUntaken)
	if !x.allowed {
		x.settleDenial()
	}
	if x.has(isPassive) {
		x.chargePassive()
	}
	x.runEach(giveBack, isRefund)
	x.decided = true
}

// giveUp decides as if every call had failed.
func (x *exchange) giveUp(cause error) {
	for i := range x.claims {
		x.claims[i].err = cause
	}
	x.promoteQuotas()
	x.decided, x.allowed = true, !x.has((*claim).denies)
}

// promoteQuotas makes a gate of the first quota that has room, since a request
// needs only one. If none has room, all become gates, and so deny it.
func (x *exchange) promoteQuotas() {
	for c := range x.each(isQuota) {
		if c.decision.Allowed {
			c.role = gate
			return
		}
	}
	for c := range x.each(isQuota) {
		c.role = gate
	}
}

// settleDenial leaves each gate of a denied request charged with what it owes, and no more.
func (x *exchange) settleDenial() {
	// A look passes until the usage is over the limit. If Envoy reports each
	// request afterwards as a cost of 1, one such report has to take it there.
	for c := range x.each(isDeniedReport) {
		denial := c.decision
		if x.runEach(look, only(c)); c.err == nil && c.decision.Allowed {
			c.owed = 1
		}
		c.decision = denial
	}
	x.runEach(settle, func(c *claim) bool { return isGate(c) && c.err == nil && c.unsettled() != 0 })
	// Under a policy, the debt makes the wait longer than the denial said.
	x.runEach(peek, func(c *claim) bool { return isPolicy(c) && c.err == nil && c.denies() && c.owed > 0 })
}

// chargePassive charges the claims that cannot deny. What they owe comes first,
// because the reply of a shadow policy does not show whether it took the cost.
func (x *exchange) chargePassive() {
	// A settlement does not tell how many of its hits were over the limit.
	x.runEach(peek, func(c *claim) bool { return isPassive(c) && c.owed > 0 && !isPolicy(c) && !c.hasRoom })
	x.runEach(settle, func(c *claim) bool { return isPassive(c) && c.owed > 0 })
	for c := range x.each(isPassive) {
		c.cost -= c.owed
	}
	if !x.allowed {
		x.runEach(peek, isPassive)
		return
	}
	x.runEach(try, isPassive)
	for c := range x.each(isShadow) {
		if !isPolicy(c) && !c.decision.Allowed {
			x.metrics.CountShadowDenied(x.domain, c.limit.Stated.GetName())
		}
	}
}

func isGate(c *claim) bool       { return c.role == gate }
func isQuota(c *claim) bool      { return c.role == quota }
func isShadow(c *claim) bool     { return c.role == shadow }
func isPassive(c *claim) bool    { return isQuota(c) || isShadow(c) }
func isRefund(c *claim) bool     { return c.role == refund }
func isPolicy(c *claim) bool     { return c.policy != nil }
func isPolicyGate(c *claim) bool { return isGate(c) && isPolicy(c) }
func isLimitGate(c *claim) bool  { return isGate(c) && !isPolicy(c) }
func isUntaken(c *claim) bool    { return !c.taken }

func isDeniedReport(c *claim) bool { return c.mayBeReport && c.owed == 0 && c.err == nil && c.denies() }

func only(c *claim) func(*claim) bool { return func(other *claim) bool { return other == c } }

// unsettled returns what the claim owes beyond what it has paid. It is negative if it has paid too much.
func (c *claim) unsettled() int64 {
	if c.taken {
		return c.owed - c.cost
	}
	return c.owed
}

func (c *claim) denies() bool {
	return isGate(c) && (!c.decision.Allowed || isPolicy(c) && c.policy.FailClosed && gateway.Unavailable(c.err))
}

func (x *exchange) each(chosen func(*claim) bool) iter.Seq[*claim] {
	return func(yield func(*claim) bool) {
		for i := range x.claims {
			if c := &x.claims[i]; chosen(c) && !yield(c) {
				return
			}
		}
	}
}

func (x *exchange) count(chosen func(*claim) bool) (n int) {
	for range x.each(chosen) {
		n++
	}
	return n
}

func (x *exchange) has(chosen func(*claim) bool) bool { return x.count(chosen) > 0 }

// takePolicies takes from the chosen policies in turn, until one denies.
func (x *exchange) takePolicies(chosen func(*claim) bool) bool {
	for c := range x.each(isPolicyGate) {
		if !chosen(c) {
			continue
		}
		// A limiter that could not be looked at is not waited for a second time.
		if c.err == nil {
			x.runEach(take, only(c))
			c.taken = c.err == nil && c.decision.Allowed
		}
		if c.denies() {
			return false
		}
	}
	return true
}

// takeLimits reports false only for a denial. After a failure, a policy may still deny.
func (x *exchange) takeLimits() bool {
	x.args = append(x.args[:0], takeAllWord)
	for c := range x.each(isLimitGate) {
		if c.err != nil {
			return !x.has((*claim).denies)
		}
		x.args = append(x.args, c.key, c.rule, x.decimal(c.cost))
	}
	if len(x.args) == 1 {
		return true
	}
	x.outcomes = x.node.Decide(x.outcomes, x.user, x.args)
	allowed, next := true, 0
	for c := range x.each(isLimitGate) {
		if c.note(&x.outcomes[0], next, take); c.err == nil {
			allowed = allowed && !c.denies()
		}
		next++
	}
	for c := range x.each(isLimitGate) {
		if c.taken = allowed && c.err == nil; c.taken {
			c.noteRoom(c.cost)
		} else {
			c.noteRoom(0)
		}
	}
	return allowed
}

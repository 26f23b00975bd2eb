package envoy

import "iter"

// decide charges all of the enforced claims or none. The limits of the files go in one RL.TAKEALL,
// but each policy needs a call of its own. So where there are several calls, it peeks first, and
// starts with a claim that would deny. If a race still makes a later claim deny, it refunds what
// the earlier ones took.
func (x *exchange) decide() {
	if x.count(isQuota) > 1 {
		x.runEach(peek, isQuota)
	}
	x.promoteQuotas()
	if policies := x.count(isEnforcedPolicy); policies > 1 || policies == 1 && x.has(isEnforcedLimit) {
		x.runEach(peek, isEnforced)
	}
	x.allowed = x.takePolicies((*claim).denies) && x.takeLimits() && x.takePolicies(isUntaken)
	if !x.allowed {
		x.settleDenial()
	}
	if x.has(isUnenforced) {
		x.chargeUnenforced()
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

// promoteQuotas enforces the first quota that has room, since a request needs only one. If none has
// room, all of them are enforced, and so deny the request.
func (x *exchange) promoteQuotas() {
	for c := range x.each(isQuota) {
		if c.decision.Allowed {
			c.role = enforced
			return
		}
	}
	for c := range x.each(isQuota) {
		c.role = enforced
	}
}

// settleDenial leaves each enforced claim of a denied request charged with what it owes, and no
// more.
func (x *exchange) settleDenial() {
	// Envoy may ask with a cost of 0 before each request, and report a cost of 1 afterwards. A cost
	// of 0 passes until the usage is over the limit, so one denied report must be charged to take
	// it there.
	for c := range x.each(isDeniedReport) {
		denial := c.decision
		x.runEach(peekAtZero, only(c))
		if c.err == nil && c.decision.Allowed {
			c.owed = 1
		}
		c.decision = denial
	}
	x.runEach(chargeOwed, func(c *claim) bool { return isEnforced(c) && c.err == nil && c.unsettled() != 0 })
	// Under a policy, the debt makes the wait longer than the denial said.
	x.runEach(peek, func(c *claim) bool { return isPolicy(c) && c.err == nil && c.denies() && c.owed > 0 })
}

// chargeUnenforced charges the claims that cannot deny. What they owe is charged first, because the
// reply of a shadow policy does not show whether it took the cost.
func (x *exchange) chargeUnenforced() {
	// The metrics need to know how much room there was, and an adjustment's reply does not tell.
	x.runEach(peek, func(c *claim) bool { return isUnenforced(c) && c.owed > 0 && !isPolicy(c) && !c.hasRoom })
	x.runEach(chargeOwed, func(c *claim) bool { return isUnenforced(c) && c.owed > 0 })
	for c := range x.each(isUnenforced) {
		c.cost -= c.owed
	}
	if !x.allowed {
		x.runEach(peek, isUnenforced)
		return
	}
	x.runEach(takeOnTrial, isUnenforced)
	for c := range x.each(isShadow) {
		if !isPolicy(c) && !c.decision.Allowed {
			x.metrics.CountShadowDenied(x.domain, c.limit.Stated.GetName())
		}
	}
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
	for c := range x.each(isEnforcedPolicy) {
		if !chosen(c) {
			continue
		}
		// If the peek failed, the take would only wait for the same failure again.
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

// takeLimits takes from all enforced limits of the files in one call. It reports false only for a
// denial, because after a failure a policy may still deny.
func (x *exchange) takeLimits() bool {
	x.args = append(x.args[:0], takeAllWord)
	for c := range x.each(isEnforcedLimit) {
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
	for c := range x.each(isEnforcedLimit) {
		c.record(&x.outcomes[0], next, take)
		if c.err == nil {
			allowed = allowed && !c.denies()
		}
		next++
	}
	for c := range x.each(isEnforcedLimit) {
		c.taken = allowed && c.err == nil
		if c.taken {
			c.noteRoom(c.cost)
		} else {
			c.noteRoom(0)
		}
	}
	return allowed
}

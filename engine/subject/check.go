package subject

import (
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
)

// A Cost is an amount of a unit, whose name is in lower case.
type Cost struct {
	Unit   []byte
	Amount int64
}

// Costs have each unit at most once.
type Costs []Cost

// Of returns the amount of a unit.
func (costs Costs) Of(unit string) (amount int64, found bool) {
	for i := range costs {
		if string(costs[i].Unit) == unit {
			return costs[i].Amount, true
		}
	}
	return 0, false
}

// A Request asks all of a subject's limits for tokens.
type Request struct {
	// Calls is charged to the limits that have no unit.
	Calls int64
	Costs Costs
	// ID makes a repeat of the request harmless. It may be nil.
	ID []byte
	// MaxWait, unless it is 0, denies a request whose turn in a leaky queue is later.
	MaxWait int64
}

// A limitDecision is one limit's answer to a request.
type limitDecision struct {
	limiter.Decision
	// cost is what the request asks of the limit.
	cost int64
	// admitted holds the limiter as it will be after the charge, if admit has worked that out.
	// Otherwise admittedSize is 0.
	admitted     [16]byte
	admittedSize int
}

// Take charges all the limits or none. A denial may bring a penalty.
func (r *Record) Take(q *Request) (allowed bool) {
	if q.ID != nil && !r.shared {
		r.receipt, r.repeated, _ = r.findReceipt(takeID(q.ID))
	}
	allowed = r.check(q, q.ID == nil)
	if allowed && !r.repeated {
		r.charge(q)
	} else if !allowed {
		r.deny(q)
	}
	r.noteDecision(allowed)
	return allowed
}

func (r *Record) noteDecision(allowed bool) {
	r.stored.NoteDecision(allowed)
	if r.missingPlan {
		r.Policy.Counts.MissingPlan.Add(1)
	}
}

// MayQueue reports whether a request of the subject may be told to wait for its turn.
func (r *Record) MayQueue() bool {
	for i := range r.limits {
		if r.limits[i].Algorithm == rule.Leaky {
			return !r.Policy.Shadow
		}
	}
	return false
}

// Peek decides on a request without taking it.
func (r *Record) Peek(q *Request) (allowed bool) { return r.check(q, false) }

// check decides the request for each limit, and charges nothing. If mayAdmit is set it tries the
// fast path, admit, whose decision already shows how the limit will stand after the charge.
func (r *Record) check(q *Request, mayAdmit bool) (allowed bool) {
	allowed = r.repeated || r.blockEnd() <= r.now
	mayAdmit = mayAdmit && allowed && !r.repeated && len(r.grants) == 0 && r.cleartext == nil
	for i := range r.limits {
		limit, decision := &r.limits[i], &r.decisions[i]
		decision.cost, decision.admittedSize = q.Calls, 0
		if !limit.CountsCalls() {
			decision.cost, _ = q.Costs.Of(limit.Unit)
		}
		if mayAdmit && allowed && r.admit(i, q.MaxWait) {
			continue
		}
		d := r.decide(i, decision.cost)
		if d.Allowed && d.Wait > q.MaxWait && q.MaxWait > 0 && !r.repeated {
			d.Allowed, d.Remaining, d.Wait = false, 0, d.Wait-q.MaxWait
		}
		decision.Decision = d
		allowed = allowed && d.Allowed
	}
	return allowed
}

// admit tries limiter.Admit on limit i, and reports whether that allowed the request. It keeps the
// charged limiter in the limit's decision, for chargeLimit to store.
func (r *Record) admit(i int, maxWait int64) bool {
	e, decision := &r.entries[i], &r.decisions[i]
	if e.spill != 0 || decision.cost == 0 {
		return false
	}
	d, value := r.work.limiter.Admit(e.value, e.expiresAt, &r.limits[i].rule, r.now, decision.cost)
	if value == nil || d.Wait > maxWait && maxWait > 0 {
		return false
	}
	// The limiter has just written these bytes as words. Reading them in any other size would stall
	// the processor.
	le.PutUint64(decision.admitted[:], le.Uint64(value))
	le.PutUint64(decision.admitted[8:], le.Uint64(value[8:16]))
	decision.admittedSize = len(value)
	decision.Allowed, decision.Remaining, decision.Wait, decision.Reset = true, d.Remaining, d.Wait, d.Reset
	return true
}

// decide returns the decision of limit i alone on a cost. A limit with a unit denies when it has
// nothing left, even if the request asks for none of that unit.
func (r *Record) decide(i int, cost int64) (d limiter.Decision) {
	limit := &r.limits[i]
	switch {
	case limit.Concurrent:
		d = r.decideSlot(limit.Capacity)
	case limit.Unit != "":
		d = r.decideTokens(i, max(1, cost))
	default:
		d = r.decideTokens(i, cost)
	}
	if r.repeated {
		d.Allowed, d.Wait = true, 0
		if limit.Algorithm == rule.Leaky {
			d.Wait = r.receipt.Wait(r.now)
		}
	}
	return r.underBlock(d)
}

func (r *Record) decideTokens(i int, cost int64) limiter.Decision {
	l, credits := r.load(i), r.credits(r.limits[i].code)
	allowed, wait := l.Check(max(0, cost-credits))
	if !allowed && credits > 0 && cost <= credits {
		// Debt does not keep a subject from spending what it has been granted.
		allowed, wait = true, 0
	}
	d := l.Decide(allowed, wait)
	d.Remaining += credits
	return d
}

// underBlock returns a limit's decision as the subject's block, if any, changes it.
func (r *Record) underBlock(d limiter.Decision) limiter.Decision {
	blockedFor := r.BlockedFor()
	if blockedFor == 0 {
		return d
	}
	d.Remaining, d.Reset = 0, max(d.Reset, blockedFor)
	if r.repeated {
		return d
	}
	if d.Allowed {
		d.Allowed, d.Wait = false, 0
	}
	d.Wait = max(d.Wait, blockedFor)
	return d
}

// charge takes a request that check has allowed, and stores the receipts for its ID.
func (r *Record) charge(q *Request) {
	// With no room for a receipt, it is better to decide a take without its ID than to refuse it. A
	// retry is then charged again.
	remembers := q.ID != nil && r.checkRoomForID() == nil
	charged, wait := false, int64(0)
	for i := range r.limits {
		decision := &r.decisions[i]
		wait = max(wait, decision.Wait)
		if decision.cost == 0 {
			continue
		}
		r.debits = r.debits[:0]
		own := r.chargeLimit(i, remembers)
		charged = true
		if decision.admittedSize == 0 {
			after := r.decideTokens(i, 0)
			decision.Remaining, decision.Reset = after.Remaining, after.Reset
		}
		if limit := &r.limits[i]; remembers && (own != q.Calls || !limit.CountsCalls()) {
			r.keepReceipt(r.limitID(limit, q.ID), limiter.Receipt{ChargedAt: r.now, Granted: own, Returnable: own})
		}
		for j := 0; remembers && j < len(r.debits); j++ {
			drawn := r.debits[len(r.debits)-1-j]
			r.keepReceipt(r.creditID(&r.limits[i], j, q.ID), limiter.Receipt{ChargedAt: r.now, Granted: drawn.tokens, Returnable: drawn.tokens, ActAt: drawn.mark})
		}
	}
	if remembers && charged {
		r.keepReceipt(takeID(q.ID), limiter.Receipt{ChargedAt: r.now, Granted: q.Calls, Returnable: q.Calls, ActAt: limiter.After(r.now, wait)})
	}
}

// chargeLimit charges limit i the cost that check noted, and returns the part that credits did not
// pay for.
func (r *Record) chargeLimit(i int, forReceipt bool) (own int64) {
	e, decision := &r.entries[i], &r.decisions[i]
	if decision.admittedSize == 0 {
		return r.spend(i, decision.cost, forReceipt)
	}
	e.value = decision.admitted[:decision.admittedSize]
	e.chargedAt, e.expiresAt = r.now, r.now+decision.Reset
	e.total += decision.cost
	if limit, used := &r.limits[i], r.limits[i].Capacity-decision.Remaining; used >= limit.nearLimit {
		r.noteUsage(limit, decision.cost, used)
	}
	r.changed = true
	if r.Policy.Global {
		r.tallyUsage(i, r.now, decision.cost)
	}
	return decision.cost
}

// Binding returns the most restrictive of the limits' last decisions, and the limit that made it.
// The limit is nil if the subject has none.
func (r *Record) Binding() (*policy.Limit, limiter.Decision) {
	if len(r.limits) == 0 {
		return nil, r.underBlock(limiter.Decision{Allowed: true, Remaining: -1})
	}
	binding := 0
	for i := 1; i < len(r.decisions); i++ {
		if !r.hasFreeSlot(i) && (r.hasFreeSlot(binding) || r.decisions[i].BindsBefore(r.decisions[binding].Decision)) {
			binding = i
		}
	}
	return r.limits[binding].Limit, r.decisions[binding].Decision
}

// hasFreeSlot reports whether limit i is a concurrent limit that allows. Such a limit is not
// reported as binding, since further checks would not use it up.
func (r *Record) hasFreeSlot(i int) bool { return r.limits[i].Concurrent && r.decisions[i].Allowed }

// Limits returns how many limits the subject has.
func (r *Record) Limits() int {
	if count := len(r.limits); count == 0 || !r.limits[count-1].share {
		return count
	}
	return len(r.limits) / 2
}

// Limit returns limit i of the subject, and its part of the last decision.
func (r *Record) Limit(i int) (*policy.Limit, limiter.Decision) {
	return r.limits[i].Limit, r.decisions[i].Decision
}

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

// A State is one limit's answer to a request.
type State struct {
	limiter.Decision
	// cost is what the request asks of the limit.
	cost int64
	// admitted has the limiter as it is after the charge, if its size is not 0.
	admitted     [16]byte
	admittedSize int
}

// Take charges all the limits or none. A denial may bring a penalty.
func (r *Record) Take(q *Request) (allowed bool) {
	if q.ID != nil && !r.shared {
		r.receipt, r.repeated, _ = r.findReceipt(takeID(q.ID))
	}
	if allowed = r.check(q, q.ID == nil); allowed && !r.repeated {
		r.charge(q)
	} else if !allowed {
		r.deny(q)
	}
	r.noteDecision(allowed)
	return allowed
}

func (r *Record) noteDecision(allowed bool) {
	if r.stored.NoteDecision(allowed); r.missingPlan {
		r.Policy.Counts.MissingPlan.Add(1)
	}
}

// Peek decides on a request without taking it.
func (r *Record) Peek(q *Request) (allowed bool) { return r.check(q, false) }

// check gives each term its state. With mayAdmit, a usual limiter is charged at
// once in its state, which tells how things will stand if charge follows.
func (r *Record) check(q *Request, mayAdmit bool) (allowed bool) {
	allowed = r.repeated || r.blockEnd() <= r.now
	mayAdmit = mayAdmit && allowed && !r.repeated && len(r.grants) == 0 && r.clearRecord == nil
	for i := range r.terms {
		t, s := &r.terms[i], &r.states[i]
		if s.cost, s.admittedSize = q.Calls, 0; !t.CountsCalls() {
			s.cost, _ = q.Costs.Of(t.Unit)
		}
		if mayAdmit && allowed && r.admit(i, q.MaxWait) {
			continue
		}
		d := r.decide(i, s.cost)
		if d.Allowed && d.Wait > q.MaxWait && q.MaxWait > 0 && !r.repeated {
			d.Allowed, d.Remaining, d.Wait = false, 0, d.Wait-q.MaxWait
		}
		s.Decision, allowed = d, allowed && d.Allowed
	}
	return allowed
}

func (r *Record) admit(i int, maxWait int64) bool {
	e, s := &r.entries[i], &r.states[i]
	if e.spill != 0 || s.cost == 0 {
		return false
	}
	d, value := r.work.limiter.Admit(e.value, e.expiresAt, &r.terms[i].rule, r.now, s.cost)
	if value == nil || d.Wait > maxWait && maxWait > 0 {
		return false
	}
	// The limiter has just written these bytes as words, and reading them in any other size stalls the processor.
	le.PutUint64(s.admitted[:], le.Uint64(value))
	le.PutUint64(s.admitted[8:], le.Uint64(value[8:16]))
	s.Allowed, s.Remaining, s.Wait, s.Reset, s.admittedSize = true, d.Remaining, d.Wait, d.Reset, len(value)
	return true
}

// decide returns what a term alone says to a cost. A limit that is asked for
// none of its unit still denies when it has nothing left.
func (r *Record) decide(i int, cost int64) (d limiter.Decision) {
	t := &r.terms[i]
	switch {
	case t.Concurrent:
		d = r.decideSlot(t.Capacity)
	case t.Unit != "":
		d = r.decideTokens(i, max(1, cost))
	default:
		d = r.decideTokens(i, cost)
	}
	if r.repeated {
		if d.Allowed, d.Wait = true, 0; t.Algorithm == rule.Leaky {
			d.Wait = r.receipt.Wait(r.now)
		}
	}
	return r.underBlock(d)
}

func (r *Record) decideTokens(i int, cost int64) limiter.Decision {
	l, credits := r.load(i), r.credits(r.terms[i].code)
	allowed, wait := l.Check(max(0, cost-credits))
	if !allowed && credits > 0 && cost <= credits {
		// Debt does not keep a subject from spending what it has been granted.
		allowed, wait = true, 0
	}
	d := l.Decide(allowed, wait)
	d.Remaining += credits
	return d
}

func (r *Record) underBlock(d limiter.Decision) limiter.Decision {
	blockedFor := r.BlockedFor()
	if blockedFor == 0 {
		return d
	}
	if d.Remaining, d.Reset = 0, max(d.Reset, blockedFor); r.repeated {
		return d
	}
	if d.Allowed {
		d.Allowed, d.Wait = false, 0
	}
	d.Wait = max(d.Wait, blockedFor)
	return d
}

// charge follows a check that allowed the request.
func (r *Record) charge(q *Request) {
	// A take is better decided without its ID than refused. A retry is then charged again.
	remembers := q.ID != nil && r.checkRoomForID() == nil
	charged, wait := false, int64(0)
	for i := range r.terms {
		s := &r.states[i]
		if wait = max(wait, s.Wait); s.cost == 0 {
			continue
		}
		r.cells = r.cells[:0]
		own := r.chargeTerm(i, remembers)
		if charged = true; s.admittedSize == 0 {
			after := r.decideTokens(i, 0)
			s.Remaining, s.Reset = after.Remaining, after.Reset
		}
		if t := &r.terms[i]; remembers && (own != q.Calls || !t.CountsCalls()) {
			r.keepReceipt(r.limitID(t, q.ID), limiter.Receipt{ChargedAt: r.now, Granted: own, Returnable: own})
		}
		for j := 0; remembers && j < len(r.cells); j++ {
			drawn := r.cells[len(r.cells)-1-j]
			r.keepReceipt(r.creditID(&r.terms[i], j, q.ID), limiter.Receipt{ChargedAt: r.now, Granted: drawn.tokens, Returnable: drawn.tokens, ActAt: drawn.mark})
		}
	}
	if remembers && charged {
		r.keepReceipt(takeID(q.ID), limiter.Receipt{ChargedAt: r.now, Granted: q.Calls, Returnable: q.Calls, ActAt: limiter.After(r.now, wait)})
	}
}

// chargeTerm charges the cost in a term's state, and returns what was not paid with credits.
func (r *Record) chargeTerm(i int, forReceipt bool) (own int64) {
	e, s := &r.entries[i], &r.states[i]
	if s.admittedSize == 0 {
		return r.spend(i, s.cost, forReceipt)
	}
	e.value, e.chargedAt, e.expiresAt, e.total = s.admitted[:s.admittedSize], r.now, r.now+s.Reset, e.total+s.cost
	if t, used := &r.terms[i], r.terms[i].Capacity-s.Remaining; used >= t.nearLimit {
		r.noteUsage(t, s.cost, used)
	}
	if r.changed = true; r.Policy.Global {
		r.tallyUsage(i, r.now, s.cost)
	}
	return s.cost
}

// Binding returns the decision that tells a caller where it stands, and the limit
// that it comes from. That is nil for a subject that has none.
func (r *Record) Binding() (*policy.Limit, limiter.Decision) {
	if len(r.terms) == 0 {
		return nil, r.underBlock(limiter.Decision{Allowed: true, Remaining: -1})
	}
	binding := 0
	for i := 1; i < len(r.states); i++ {
		if !r.hasFreeSlot(i) && (r.hasFreeSlot(binding) || r.states[i].BindsBefore(r.states[binding].Decision)) {
			binding = i
		}
	}
	return r.terms[binding].Limit, r.states[binding].Decision
}

// hasFreeSlot is for a concurrent limit that allows. It does not bind, since further checks would not use it up.
func (r *Record) hasFreeSlot(i int) bool { return r.terms[i].Concurrent && r.states[i].Allowed }

// Limits returns how many limits the subject has.
func (r *Record) Limits() int {
	if count := len(r.terms); count == 0 || !r.terms[count-1].share {
		return count
	}
	return len(r.terms) / 2
}

// Limit returns one of them, and its part of the last decision.
func (r *Record) Limit(i int) (*policy.Limit, limiter.Decision) {
	return r.terms[i].Limit, r.states[i].Decision
}

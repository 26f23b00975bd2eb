package subject

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
)

// An Adjustment charges or refunds a cost that is known only afterwards.
type Adjustment struct {
	// Delta is negative for a refund.
	Delta int64
	ID    []byte
	// It is for the limit of this name, or for those of this Unit, or else for those that count calls.
	Limit, Unit string
}

func (a *Adjustment) covers(t *term) bool {
	if a.Limit != "" {
		return t.Name == a.Limit
	}
	return t.Unit == a.Unit && !t.Concurrent
}

// callID lets one request's ID serve for each limit or unit that is adjusted apart.
func (a *Adjustment) callID(r *Record) keyspace.CallID {
	if a.Limit == "" && a.Unit == "" {
		return keyspace.CallID{Settlement: true, Text: a.ID}
	}
	return r.callID(adjustmentPurpose, policy.Code(a.Limit+" "+a.Unit), a.ID)
}

// Adjust applies an adjustment, and then decides on one call without taking it.
func (r *Record) Adjust(a Adjustment) error {
	if r.shared {
		// The usage that a refund would come off may be someone else's.
		a.Delta, a.ID = max(0, a.Delta), nil
	}
	if a.ID != nil {
		if _, repeated, _ := r.findReceipt(a.callID(r)); repeated {
			a.Delta = 0
		}
	}
	if err := r.checkAdjustment(&a); err != nil {
		return err
	}
	for i := range r.terms {
		switch {
		case !a.covers(&r.terms[i]):
		case a.Delta > 0:
			r.spend(i, a.Delta, false)
		case a.Delta < 0:
			r.refund(i, -a.Delta, a.ID)
		}
	}
	if a.ID != nil && a.Delta != 0 && len(r.terms) > 0 {
		r.storeReceipt(a.callID(r), limiter.Receipt{ChargedAt: r.now})
	}
	r.Peek(&Request{Calls: 1})
	return nil
}

// checkAdjustment drops the ID of a charge if there is no room for it. A refund must not be repeated, so it is refused.
func (r *Record) checkAdjustment(a *Adjustment) error {
	covered := false
	for i := range r.terms {
		t := &r.terms[i]
		switch {
		case !a.covers(t):
			continue
		case t.Concurrent:
			return fmt.Errorf("the limit '%s' counts open reservations, which cannot be adjusted", t.Name)
		case r.load(i).Used()+a.Delta > limiter.MaxUsage:
			return fmt.Errorf("a limiter's usage and debt may not exceed %d", limiter.MaxUsage)
		}
		covered = true
	}
	if !covered && a.Limit != "" {
		return fmt.Errorf("the subject has no limit named '%.64s'", a.Limit)
	}
	if a.ID == nil || a.Delta == 0 {
		return nil
	}
	err := r.checkRoomForID()
	if err != nil && a.Delta > 0 {
		a.ID, err = nil, nil
	}
	return err
}

// refund takes tokens off a term's newest usage. Under the ID of a take it gives
// back only what is left of that take, since the newest usage may be other calls'.
func (r *Record) refund(i int, tokens int64, id []byte) {
	var take limiter.Receipt
	var live, late, found bool
	if id != nil {
		if take, live, found = r.findReceipt(takeID(id)); !found {
			take, late = r.stored.KeptReceipt(takeID(id))
		}
	}
	t := &r.terms[i]
	if found || late {
		tokens -= r.refundCredits(t, tokens, id, take.ChargedAt)
	}
	if own, exists := r.stored.KeptReceipt(r.limitID(t, id)); exists && own.ChargedAt == take.ChargedAt {
		take = own
	} else if !t.CountsCalls() {
		take.Returnable = 0
	}
	var given int64
	r.change(i, func(l *limiter.Limiter) {
		switch given = l.Used(); {
		case late:
			l.ReturnLate(take, tokens)
		case live:
			l.Return(take, tokens)
		case !found:
			l.Refund(tokens)
		}
		given -= l.Used()
	})
	if r.countChange(i, -given); live || late {
		take.Returnable -= min(tokens, take.Returnable)
		r.stored.StoreReceiptUntil(r.limitID(t, id), take, take.ChargedAt+limiter.RefundLifetime)
	}
}

// refundCredits gives up to most credits back to the grants that paid for a take, and returns how many it gave.
func (r *Record) refundCredits(t *term, most int64, id []byte, chargedAt int64) (given int64) {
	for n := 0; given < most; n++ {
		drawn, found := r.stored.KeptReceipt(r.creditID(t, n, id))
		if !found || drawn.ChargedAt != chargedAt {
			break
		}
		amount := min(most-given, drawn.Returnable)
		r.addCredits(grant{t.code, amount, drawn.ActAt})
		drawn.Returnable, given = drawn.Returnable-amount, given+amount
		r.stored.StoreReceipt(r.creditID(t, n, id), drawn)
	}
	return given
}

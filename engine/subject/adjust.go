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
	// The adjustment applies to the limit that Limit names. Without that, it applies to the limits
	// with this Unit, where an empty Unit means those that count calls.
	Limit, Unit string
}

func (a *Adjustment) covers(limit *compiledLimit) bool {
	if a.Limit != "" {
		return limit.Name == a.Limit
	}
	return limit.Unit == a.Unit && !limit.Concurrent
}

// callID returns the ID of the adjustment's receipt. It depends on the limit or unit, so that a
// caller can use one request's ID to adjust each of them.
func (a *Adjustment) callID(r *Record) keyspace.CallID {
	if a.Limit == "" && a.Unit == "" {
		return keyspace.CallID{Settlement: true, Text: a.ID}
	}
	return r.callID(adjustmentPurpose, policy.Code(a.Limit+" "+a.Unit), a.ID)
}

// Adjust applies an adjustment, and then decides on one call without taking it.
func (r *Record) Adjust(a Adjustment) error {
	if r.shared {
		// The usage of a shared record may be someone else's, so it takes no refunds and keeps no
		// IDs.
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
	for i := range r.limits {
		switch {
		case !a.covers(&r.limits[i]):
		case a.Delta > 0:
			r.spend(i, a.Delta, false)
		case a.Delta < 0:
			r.refund(i, -a.Delta, a.ID)
		}
	}
	if a.ID != nil && a.Delta != 0 && len(r.limits) > 0 {
		r.storeReceipt(a.callID(r), limiter.Receipt{ChargedAt: r.now})
	}
	r.Peek(&Request{Calls: 1})
	return nil
}

// checkAdjustment returns the reason if an adjustment cannot be applied. If there is no room for
// its receipt, a charge goes ahead without its ID. A refund is refused then, because a retry would
// give the tokens back twice.
func (r *Record) checkAdjustment(a *Adjustment) error {
	covered := false
	for i := range r.limits {
		limit := &r.limits[i]
		switch {
		case !a.covers(limit):
			continue
		case limit.Concurrent:
			return fmt.Errorf("the limit '%s' counts open reservations, which cannot be adjusted", limit.Name)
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

// refund takes tokens off the newest usage of limit i. Given the ID of a take, it gives back only
// what is left of that take, since the newest usage may belong to other calls. It gives back
// nothing if the ID could be that of a forgotten take.
func (r *Record) refund(i int, tokens int64, id []byte) {
	var take limiter.Receipt
	var live, late, found bool
	if id != nil {
		if take, live, found = r.findReceipt(takeID(id)); !found {
			take, late = r.stored.KeptReceipt(takeID(id))
		}
		if late && r.stored.WasResetSince(take) || !found && !late && r.stored.MayHaveForgottenTake() {
			return
		}
	}
	limit := &r.limits[i]
	if found || late {
		tokens -= r.refundCredits(limit, tokens, id, take.ChargedAt)
	}
	if own, exists := r.stored.KeptReceipt(r.limitID(limit, id)); exists && own.ChargedAt == take.ChargedAt {
		take = own
	} else if !limit.CountsCalls() {
		take.Returnable = 0
	}
	var given int64
	r.change(i, func(l *limiter.Limiter) {
		given = l.Used()
		switch {
		case late:
			l.ReturnLate(take, tokens)
		case live:
			l.Return(take, tokens)
		case !found:
			l.Refund(tokens)
		}
		given -= l.Used()
	})
	r.countChange(i, -given)
	if live || late {
		take.Returnable -= min(tokens, take.Returnable)
		r.stored.StoreReceiptUntil(r.limitID(limit, id), take, take.ChargedAt+limiter.RefundLifetime)
	}
}

// refundCredits gives up to most credits back to the grants that paid for a take, and returns how many it gave.
func (r *Record) refundCredits(limit *compiledLimit, most int64, id []byte, chargedAt int64) (given int64) {
	for n := 0; given < most; n++ {
		drawn, found := r.stored.KeptReceipt(r.creditID(limit, n, id))
		if !found || drawn.ChargedAt != chargedAt {
			break
		}
		amount := min(most-given, drawn.Returnable)
		r.addCredits(grant{limit.code, amount, drawn.ActAt})
		drawn.Returnable -= amount
		given += amount
		r.stored.StoreReceipt(r.creditID(limit, n, id), drawn)
	}
	return given
}

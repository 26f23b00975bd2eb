package subject

import (
	"errors"
	"slices"

	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
)

// A reservation is charged at once, as a take is, and leaves a hold with each of its subjects. A
// hold takes a slot of each concurrent limit. A settlement closes the hold, so it can happen only
// once.
//
// Time restores a limit's oldest usage first. So what is left of a hold's charge is the usage, less
// all that was charged after it and not refunded. The limit's running total tells what was charged
// after it, and the later holds tell what was refunded.

// TicketsName is the name of the limit in a denial that policy.MaxOpenTickets has caused.
const TicketsName = "open tickets"

func (r *Record) openHolds() *keyspace.Key {
	w := r.work
	w.holdsName = append(append(w.holdsName[:0], sidePrefix+"tickets:"...), r.key...)
	return r.open(&w.holds, w.holdsName)
}

// maxInlineHolds bounds a list of holds that is stored inside its record, which spares most
// reservations a second key.
const maxInlineHolds = 256

// holds returns the subject's list of holds, which is valid until a key changes. If the list has a
// key of its own, that key is left open in the workspace.
func (r *Record) holds() holdList {
	if r.holdsUntil <= r.now || r.inlineHolds != nil {
		return r.inlineHolds
	}
	key := r.openHolds()
	if list := holdList(key.Value()); key.Kind() == keyspace.Subject && list.wellFormed() {
		return list
	}
	return nil
}

func (r *Record) deleteHolds() {
	if r.holdsUntil <= r.now {
		return
	}
	if r.inlineHolds == nil {
		r.openHolds().Delete()
		r.work.writes++
	}
	r.inlineHolds, r.holdsUntil, r.changed = nil, 0, true
}

// heldUntil returns when the last open reservation expires at the latest, or 0 if none is open.
func (r *Record) heldUntil() int64 {
	if r.inlineHolds != nil && r.inlineHolds.count() == 0 {
		return 0
	}
	return r.holdsUntil
}

// decideSlot decides whether one more reservation may be open, if slots of them may be open at
// once.
func (r *Record) decideSlot(slots int64) limiter.Decision {
	list := r.holds()
	open, _ := list.open(r.now)
	d := limiter.Decision{Allowed: open < slots, Remaining: max(0, slots-open), Reset: min(open, 1) * r.timeUntil(r.holdsUntil)}
	if !d.Allowed {
		d.Wait = list.timeUntilOpen(slots-1, r.now, &r.work.times)
	}
	return d
}

// Recall returns the nonce of the ticket that was issued under an ID, or 0. The ID may be nil.
func (r *Record) Recall(id []byte) (nonce uint64) {
	if id != nil {
		r.receipt, r.repeated, _ = r.findReceipt(r.callID(reservationPurpose, 0, id))
	}
	if !r.repeated {
		return 0
	}
	return uint64(r.receipt.Granted)
}

// A Reservation is what each subject keeps of a ticket.
type Reservation struct {
	// Ticket is its hash.
	Ticket, Nonce uint64
	ExpiresAt     int64
	ID            []byte
}

// ticketMark returns what a receipt keeps of a ticket's hash, in its field ActAt. The result is
// greater than any real time, so that a step of the clock does not move it.
func ticketMark(hash uint64) int64 { return int64(hash>>2 | 1<<62) }

// ErrIDReused is returned for a reservation that has the ID of a different one.
var ErrIDReused = errors.New("id: another reservation with other subjects or costs has had this ID in the last 60 s")

// Prepare checks a reservation's ID, and that there is memory for it. Call it after Recall and
// before CheckReservation. Reservations may go an eighth past the limit on memory, so that they
// keep working while it is full.
func (r *Record) Prepare(v *Reservation) error {
	switch {
	case r.repeated && r.receipt.ActAt != ticketMark(v.Ticket):
		return ErrIDReused
	case r.repeated:
	case r.db.Full() && !r.db.HasHeadroom():
		return ErrNoRoom
	case v.ID != nil && !r.db.Full():
		return r.checkRoomForID()
	}
	return nil
}

// A Denial says which limit stands in the way of a reservation, and for how long.
type Denial struct {
	Name string
	Wait int64
}

// CheckReservation reports whether the subject can pay for a reservation, and if not, why. A denial
// may bring a penalty. Under a shadow policy, a reservation that would be denied is allowed, and
// charged nothing.
func (r *Record) CheckReservation(costs Costs) (_ Denial, allowed bool) {
	q := Request{Calls: 1, Costs: costs}
	if !r.check(&q, true) {
		r.deny(&q)
		r.noteDecision(false)
		if !r.Policy.Shadow {
			r.Policy.Counts.Denied.Add(1)
			limit, d := r.Binding()
			if limit == nil {
				return Denial{Wait: d.Wait}, false
			}
			return Denial{limit.Name, d.Wait}, false
		}
		r.inShadow = true
		clear(r.decisions)
	}
	if d := r.decideSlot(policy.MaxOpenTickets); !d.Allowed && !r.repeated {
		r.Note(event.Event{Kind: event.Denied, Name: TicketsName})
		return Denial{TicketsName, d.Wait}, false
	}
	return Denial{}, true
}

// Reserve charges a reservation that CheckReservation has allowed. It returns the time to wait
// before acting.
func (r *Record) Reserve(v *Reservation) (wait int64) {
	if r.inShadow {
		r.Policy.Counts.ShadowDenied.Add(1)
	} else {
		r.Policy.Counts.Allowed.Add(1)
		r.noteDecision(true)
	}
	if r.repeated {
		// This repeat is allowed because the first call was charged, so Cancel must no longer take
		// that charge back.
		r.receipt.Returnable = 0
		r.stored.StoreReceipt(r.callID(reservationPurpose, 0, v.ID), r.receipt)
		return 0
	}
	r.debits = r.debits[:0]
	for i := range r.limits {
		wait = max(wait, r.decisions[i].Wait)
		if r.decisions[i].cost == 0 {
			continue
		}
		if own := r.chargeLimit(i, false); own > 0 {
			r.debits = append(r.debits, debit{r.limits[i].code, own, r.entries[i].total})
		}
	}
	r.addHold(v)
	if v.ID != nil {
		// The receipt's fields hold the nonce, whether Cancel may take the charge back, and the
		// ticket's hash.
		receipt := limiter.Receipt{ChargedAt: r.now, Granted: int64(v.Nonce), Returnable: 1, ActAt: ticketMark(v.Ticket)}
		r.storeReceipt(r.callID(reservationPurpose, 0, v.ID), receipt)
	}
	return wait
}

func (r *Record) addHold(v *Reservation) {
	w, list := r.work, r.holds()
	until := max(r.heldUntil(), v.ExpiresAt)
	if list.hasRoom(len(r.debits)) {
		place := list.add(v.Ticket, r.now, v.ExpiresAt, r.debits)
		r.holdsUntil = until
		r.storeHolds(list, list.offset(place), list.offset(place+1))
		r.storeHolds(list, list.tagOffset(place), list.tagOffset(place+1))
		return
	}
	list = list.rebuilt(reuse(w.encoded), len(r.debits), r.now)
	list.add(v.Ticket, r.now, v.ExpiresAt, r.debits)
	w.encoded = list
	if len(list) <= maxInlineHolds {
		r.deleteHolds()
		r.inlineHolds = r.keep(list)
	} else {
		r.openHolds().Put(keyspace.Subject, until, list)
		r.inlineHolds = nil
		w.writes++
	}
	r.holdsUntil, r.changed = until, true
}

// storeHolds records a change that was made in place to the list that holds returned. The change
// lies in the trailer, and between the offsets from and to.
func (r *Record) storeHolds(list holdList, from, to int) {
	r.changed = true
	if r.inlineHolds == nil {
		r.work.holds.StorePart(keyspace.Subject, r.holdsUntil, len(list), keyspace.Span{From: from, To: to})
		r.work.writes++
	}
}

// Settle closes a ticket's hold, and reports whether it was open. Each limit is
// charged or refunded the difference between its unit's actual cost and the estimate.
func (r *Record) Settle(ticket uint64, estimates, actual Costs) bool {
	return r.close(ticket, func(limit *compiledLimit) int64 {
		cost, stated := actual.Of(limit.Unit)
		if !stated {
			return 0
		}
		estimate, _ := estimates.Of(limit.Unit)
		return cost - estimate
	})
}

// Cancel takes back a reservation that other subjects have denied, and forgets its ID.
func (r *Record) Cancel(ticket uint64, id []byte) {
	if id != nil {
		if r.Recall(id) == 0 || r.receipt.ActAt != ticketMark(ticket) || r.receipt.Returnable == 0 {
			return
		}
		// A receipt of another epoch is void, so a retry is decided afresh.
		r.receipt.Epoch++
		r.stored.StoreReceipt(r.callID(reservationPurpose, 0, id), r.receipt)
	}
	r.close(ticket, func(*compiledLimit) int64 { return -limiter.MaxUsage })
}

// close closes a ticket's hold, and reports whether it was open. Each limit is charged what
// difference returns for it, or refunded if that is negative.
func (r *Record) close(ticket uint64, difference func(*compiledLimit) int64) bool {
	list := r.holds()
	place := list.find(ticket, r.now)
	if place < 0 {
		return false
	}
	h := list.hold(place)
	closing := closingHold{Record: r, place: place, chargedAt: h.chargedAt(), charges: r.work.charges[:0], refunded: r.work.refunded[:0]}
	for j := 0; j < h.width() && h.debit(j).tokens > 0; j++ {
		closing.charges = append(closing.charges, h.debit(j))
	}
	writes := r.work.writes
	for i := range r.limits {
		if tokens := difference(&r.limits[i]); tokens > 0 {
			r.spend(i, tokens, false)
		} else if tokens < 0 {
			closing.refund(i, -tokens)
		}
	}
	r.work.charges, r.work.refunded = closing.charges, closing.refunded
	if writes != r.work.writes {
		list = r.holds()
	}
	switch open, earliest := list.open(r.now); {
	case open > 1:
		list.hold(place).set(0, 0, 0, closing.refunded)
		list.setCounts(list.count(), open-1, earliest)
		r.storeHolds(list, list.offset(place), list.offset(place+1))
		// Without its tag, later searches pass over this hold and need not read it.
		list[list.tagOffset(place)] = 0
		r.storeHolds(list, list.tagOffset(place), list.tagOffset(place)+1)
	case r.inlineHolds != nil:
		// The empty list is kept for a while, because a record that changes its size has to move in
		// memory.
		list.setCounts(0, 0, limiter.Never)
		r.changed = true
	default:
		r.deleteHolds()
	}
	return true
}

// A closingHold is a hold that is being settled.
type closingHold struct {
	*Record
	place             int
	chargedAt         int64
	charges, refunded []debit
}

// refund gives tokens back in the reverse order of spending: first to the grants, from the latest
// expiry to the earliest, and then to the limit's own quota.
func (h *closingHold) refund(i int, tokens int64) {
	code := h.limits[i].code
	for _, c := range slices.Backward(h.charges) {
		if c.code == code|creditBit {
			given := min(tokens, c.tokens)
			h.addCredits(grant{code, given, c.mark})
			tokens -= given
		}
	}
	own := slices.IndexFunc(h.charges, func(c debit) bool { return c.code == code })
	if own < 0 || tokens == 0 {
		return
	}
	paid, total := h.charges[own], h.entries[i].total
	charge := limiter.Charge{Tokens: min(tokens, paid.tokens), At: h.chargedAt, Later: clampUsage(total - paid.mark)}
	h.change(i, func(l *limiter.Limiter) {
		// Walking the later holds is slow, so it is done only if their refunds could change the
		// result.
		if charge.Later > 0 && l.Used() > 0 && l.LeftOf(charge) < charge.Tokens {
			charge.Later = clampUsage(h.holds().chargedAfter(h.place, paid, total, l.Counted()))
		}
		h.refunded = append(h.refunded, debit{code: code, tokens: l.RefundCharge(charge)})
	})
}

func clampUsage(tokens int64) int64 { return max(0, min(tokens, 2*limiter.MaxUsage)) }

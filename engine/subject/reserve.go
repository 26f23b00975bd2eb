package subject

import (
	"errors"
	"slices"

	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
)

// A reservation is charged at once, as a take is, and leaves a hold with each of its
// subjects. A hold takes a slot of each concurrent limit, and closing it is what
// makes a settlement happen once.
//
// Time restores a limit's oldest usage first. So what is left of a hold's charge is
// the usage, less all that was charged after it and not refunded. The first follows
// from the limit's running total, and the second from the later holds.

// TicketsName stands for policy.MaxOpenTickets where a denial names its limit.
const TicketsName = "open tickets"

func (r *Record) openHolds() *keyspace.Key {
	w := r.work
	w.holdsName = append(append(w.holdsName[:0], sidePrefix+"tickets:"...), r.key...)
	return r.open(&w.holds, w.holdsName)
}

// A list of up to this size lies in the record, which spares most reservations a second key.
const maxInlineHolds = 256

// holds returns the subject's list, which is valid until a key changes. If it has a key of its own, that is left open.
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

// decideSlot says whether one more reservation may be open.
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
	// Ticket is the hash of its text.
	Ticket, Nonce uint64
	ExpiresAt     int64
	ID            []byte
}

// ticketMark is what a receipt keeps of a ticket's hash, in place of a time. It lies
// beyond all times that can come, so that a step of the clock leaves it alone.
func ticketMark(hash uint64) int64 { return int64(hash>>2 | 1<<62) }

// ErrIDReused is for a reservation that has the ID of another.
var ErrIDReused = errors.New("id: another reservation with other subjects or costs has had this ID in the last 60 s")

// Prepare follows Recall, and must pass before the reservation is checked. Reservations
// may go an eighth past the limit on memory, so that they go on while it is full.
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

// CheckReservation says whether the subject can pay for a reservation, or else why
// not. A denial may bring a penalty. Under a shadow policy, a reservation that
// would be denied is allowed, and charged nothing.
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
		clear(r.states)
	}
	if d := r.decideSlot(policy.MaxOpenTickets); !d.Allowed && !r.repeated {
		r.Note(event.Event{Kind: event.Denied, Name: TicketsName})
		return Denial{TicketsName, d.Wait}, false
	}
	return Denial{}, true
}

// Reserve follows a CheckReservation that allowed it. It returns the time to wait before acting.
func (r *Record) Reserve(v *Reservation) (wait int64) {
	if r.inShadow {
		r.Policy.Counts.ShadowDenied.Add(1)
	} else {
		r.Policy.Counts.Allowed.Add(1)
		r.noteDecision(true)
	}
	if r.repeated {
		// This call may be admitted on the strength of the first one's charge, so Cancel must leave that.
		r.receipt.Returnable = 0
		r.stored.StoreReceipt(r.callID(reservationPurpose, 0, v.ID), r.receipt)
		return 0
	}
	r.cells = r.cells[:0]
	for i := range r.terms {
		if wait = max(wait, r.states[i].Wait); r.states[i].cost == 0 {
			continue
		}
		if own := r.chargeTerm(i, false); own > 0 {
			r.cells = append(r.cells, cell{r.terms[i].code, own, r.entries[i].total})
		}
	}
	if r.addHold(v); v.ID != nil {
		// The receipt has the nonce, whether Cancel may act, and the ticket's hash.
		receipt := limiter.Receipt{ChargedAt: r.now, Granted: int64(v.Nonce), Returnable: 1, ActAt: ticketMark(v.Ticket)}
		r.storeReceipt(r.callID(reservationPurpose, 0, v.ID), receipt)
	}
	return wait
}

func (r *Record) addHold(v *Reservation) {
	w, list := r.work, r.holds()
	until := max(r.heldUntil(), v.ExpiresAt)
	if list.hasRoom(len(r.cells)) {
		place := list.add(v.Ticket, r.now, v.ExpiresAt, r.cells)
		r.holdsUntil = until
		r.storeHolds(list, list.offset(place), list.offset(place+1))
		r.storeHolds(list, list.tagOffset(place), list.tagOffset(place+1))
		return
	}
	list = list.rebuilt(reuse(w.encoded), len(r.cells), r.now)
	list.add(v.Ticket, r.now, v.ExpiresAt, r.cells)
	if w.encoded = list; len(list) <= maxInlineHolds {
		r.deleteHolds()
		r.inlineHolds = r.keep(list)
	} else {
		r.openHolds().Put(keyspace.Subject, until, list)
		r.inlineHolds = nil
		w.writes++
	}
	r.holdsUntil, r.changed = until, true
}

// storeHolds follows a change to the list from holds, in its trailer and in the bytes from one offset up to another.
func (r *Record) storeHolds(list holdList, from, to int) {
	if r.changed = true; r.inlineHolds == nil {
		r.work.holds.StorePart(keyspace.Subject, r.holdsUntil, len(list), keyspace.Span{From: from, To: to})
		r.work.writes++
	}
}

// Settle closes a ticket's hold, and reports whether it was open. Each limit is
// charged or refunded the difference between its unit's actual cost and the estimate.
func (r *Record) Settle(ticket uint64, estimates, actual Costs) bool {
	return r.close(ticket, func(t *term) int64 {
		cost, stated := actual.Of(t.Unit)
		if !stated {
			return 0
		}
		estimate, _ := estimates.Of(t.Unit)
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
	r.close(ticket, func(*term) int64 { return -limiter.MaxUsage })
}

func (r *Record) close(ticket uint64, difference func(*term) int64) bool {
	list := r.holds()
	place := list.find(ticket, r.now)
	if place < 0 {
		return false
	}
	h := list.hold(place)
	closing := closingHold{Record: r, place: place, chargedAt: h.chargedAt(), charges: r.work.charges[:0], refunded: r.work.refunded[:0]}
	for j := 0; j < h.width() && h.cell(j).tokens > 0; j++ {
		closing.charges = append(closing.charges, h.cell(j))
	}
	writes := r.work.writes
	for i := range r.terms {
		if tokens := difference(&r.terms[i]); tokens > 0 {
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
		// The empty list stays for a while, since a record that changes its size must move in memory.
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
	charges, refunded []cell
}

// refund gives back what was spent last first: credits, latest expiry first, and then the limit's own quota.
func (h *closingHold) refund(i int, tokens int64) {
	code := h.terms[i].code
	for _, c := range slices.Backward(h.charges) {
		if c.code == code|creditBit {
			given := min(tokens, c.tokens)
			h.addCredits(grant{code, given, c.mark})
			tokens -= given
		}
	}
	own := slices.IndexFunc(h.charges, func(c cell) bool { return c.code == code })
	if own < 0 || tokens == 0 {
		return
	}
	paid, total := h.charges[own], h.entries[i].total
	charge := limiter.Charge{Tokens: min(tokens, paid.tokens), At: h.chargedAt, Later: clampUsage(total - paid.mark)}
	h.change(i, func(l *limiter.Limiter) {
		// The later holds are summed up only where that can make a difference.
		if charge.Later > 0 && l.Used() > 0 && l.LeftOf(charge) < charge.Tokens {
			charge.Later = clampUsage(h.holds().chargedAfter(h.place, paid, total, l.Counted()))
		}
		h.refunded = append(h.refunded, cell{code: code, tokens: l.RefundCharge(charge)})
	})
}

func clampUsage(tokens int64) int64 { return max(0, min(tokens, 2*limiter.MaxUsage)) }

package subject

import (
	"slices"
	"strconv"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
)

// A record is copied and logged whole on each change, so a larger limiter gets a key of its own.
const maxInlineSize = 192

// sidePrefix starts the keys that lie beside a record. No policy has such a name.
const sidePrefix = policy.KeyPrefix + "#"

func (r *Record) openSpilled(e *entry) *keyspace.Key {
	w := r.work
	w.spillName = strconv.AppendUint(append(w.spillName[:0], sidePrefix...), uint64(e.spill), 10)
	w.spillName = append(append(w.spillName, ':'), r.key...)
	return r.open(&w.spilled, w.spillName)
}

// valueOf returns an entry's stored limiter, wherever that lies.
func (r *Record) valueOf(e *entry) (value []byte, expiresAt int64) {
	if e.value != nil || e.expiresAt <= r.now {
		return e.value, e.expiresAt
	}
	if key := r.openSpilled(e); key.Kind() == keyspace.Limiter {
		return key.Value(), key.ExpiresAt()
	}
	return nil, 0
}

func (r *Record) loadEntry(e *entry, expected *limiter.Rule) *limiter.Limiter {
	value, expiresAt := r.valueOf(e)
	r.work.limiter.Load(value, expiresAt, expected)
	return &r.work.limiter
}

// load returns a term's limiter as it now stands. It is valid until the next one is loaded.
func (r *Record) load(i int) *limiter.Limiter {
	l := r.loadEntry(&r.entries[i], &r.terms[i].rule)
	l.Apply(&r.terms[i].rule, r.now)
	return l
}

// store keeps the changes to the loaded limiter.
func (r *Record) store(e *entry) {
	w, l := r.work, &r.work.limiter
	if !l.Changed() {
		return
	}
	inOwnKey := e.value == nil && e.expiresAt > r.now
	r.changed, e.expiresAt, e.chargedAt = true, l.ExpiresAt(), 0
	if e.expiresAt <= r.now {
		e.value, e.expiresAt = nil, 0
		return
	}
	size := l.Pack()
	if inOwnKey && size > maxInlineSize/2 {
		from, to := l.Written()
		l.CopyTo(w.spilled.StorePart(keyspace.Limiter, e.expiresAt, size, keyspace.Span{From: from, To: to}))
		w.writes++
		return
	}
	if inOwnKey {
		e.value = w.spilled.Value()
	}
	start := len(r.arena)
	r.arena = slices.Grow(r.arena, size)[:start+size]
	copy(r.arena[start:], e.value)
	e.value = r.arena[start : start+size : start+size]
	if l.CopyTo(e.value); limiter.IsCompact(e.value) {
		e.chargedAt = r.now
	}
}

// placeLimiter moves a limiter to a key of its own or back, as its size now demands.
func (r *Record) placeLimiter(e *entry) {
	switch {
	case e.value == nil && e.expiresAt > r.now:
		return
	case len(e.value) <= maxInlineSize:
		r.openSpilled(e).Delete()
		e.spill = 0
	default:
		for number := uint8(1); e.spill == 0; number++ {
			if !slices.ContainsFunc(r.entries, func(other entry) bool { return other.spill == number }) {
				e.spill = number
			}
		}
		r.openSpilled(e).Put(keyspace.Limiter, e.expiresAt, e.value)
		e.value = nil
	}
	r.work.writes++
}

// change has apply charge or refund a term's limiter, and tells other regions
// how far that went. A window's change is told for the window that it fell in.
func (r *Record) change(i int, apply func(*limiter.Limiter)) {
	l, t := r.load(i), &r.terms[i]
	used := l.Used()
	previous, current := l.Counts()
	apply(l)
	used = l.Used() - used
	newPrevious, newCurrent := l.Counts()
	switch r.store(&r.entries[i]); {
	case !r.Policy.Global:
	case t.Algorithm.IsBucket():
		r.tallyUsage(i, r.now, used)
	default:
		r.tallyUsage(i, r.now, newCurrent-current)
		r.tallyUsage(i, r.now-t.Period, newPrevious-previous)
	}
}

// spend charges a term's own quota as far as that goes, then its credits, and
// then leaves the rest as debt. It returns what was not paid with credits.
// With forReceipt, the limiter notes the charge so that it can be refunded by its ID.
func (r *Record) spend(i int, tokens int64, forReceipt bool) (own int64) {
	t := &r.terms[i]
	r.change(i, func(l *limiter.Limiter) {
		own = tokens - r.drawCredits(t.code, tokens-l.Remaining())
		if own = min(own, limiter.MaxUsage-l.Used()); own <= 0 {
			own = 0
			return
		}
		if l.ChargeGrows() && (r.shared || r.db.Full()) {
			l.AvoidGrowth()
		}
		if forReceipt {
			l.ChargeWithReceipt(own, 0)
		} else {
			l.Charge(own)
		}
		r.noteUsage(t, own, l.Used())
	})
	r.entries[i].total += own
	return own
}

// countChange adds to a term's running total, for a change that may be a refund
// of any earlier charge. Only a window can tell by time whether an open reservation
// still counts. Elsewhere such a refund is left out, so that the reservation
// seems older than it is and can never be refunded at the cost of a later call.
func (r *Record) countChange(i int, tokens int64) {
	if algorithm := r.terms[i].Algorithm; tokens > 0 || algorithm == rule.Fixed || algorithm == rule.Sliding {
		r.entries[i].total += tokens
	}
}

package subject

import (
	"slices"
	"strconv"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
)

// maxInlineSize bounds a limiter that is stored inside its record. A record is copied and logged
// whole on each change, so a larger limiter spills into a key of its own.
const maxInlineSize = 192

// sidePrefix starts the extra keys of a record, which hold spilled limiters and long lists of
// holds. No policy's name can start with #.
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

// load returns the limiter of limit i as it now stands. It is valid until the next one is loaded.
func (r *Record) load(i int) *limiter.Limiter {
	l := r.loadEntry(&r.entries[i], &r.limits[i].rule)
	l.Apply(&r.limits[i].rule, r.now)
	return l
}

// store writes the changes to the loaded limiter back to its entry, or to its own key.
func (r *Record) store(e *entry) {
	w, l := r.work, &r.work.limiter
	if !l.Changed() {
		return
	}
	inOwnKey := e.value == nil && e.expiresAt > r.now
	e.expiresAt, e.chargedAt = l.ExpiresAt(), 0
	r.changed = true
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
	l.CopyTo(e.value)
	if limiter.IsCompact(e.value) {
		e.chargedAt = r.now
	}
}

// placeLimiter moves a limiter into a key of its own or back into the record, as its size demands.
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

// change calls apply to charge or refund the limiter of limit i, and stores the result. Under a
// global policy it also adds the difference to the tally, for the window in which it fell.
func (r *Record) change(i int, apply func(*limiter.Limiter)) {
	l, limit := r.load(i), &r.limits[i]
	used := l.Used()
	previous, current := l.Counts()
	apply(l)
	used = l.Used() - used
	newPrevious, newCurrent := l.Counts()
	r.store(&r.entries[i])
	switch {
	case !r.Policy.Global:
	case limit.Algorithm.IsBucket():
		r.tallyUsage(i, r.now, used)
	default:
		r.tallyUsage(i, r.now, newCurrent-current)
		r.tallyUsage(i, r.now-limit.Period, newPrevious-previous)
	}
}

// spend charges limit i. It uses the limit's own quota as far as that goes, then its credits, and
// leaves the rest as debt. It returns the part that credits did not pay for. With forReceipt, the
// limiter notes the charge so that it can be refunded by its ID.
func (r *Record) spend(i int, tokens int64, forReceipt bool) (own int64) {
	limit := &r.limits[i]
	r.change(i, func(l *limiter.Limiter) {
		own = tokens - r.drawCredits(limit.code, tokens-l.Remaining())
		own = min(own, limiter.MaxUsage-l.Used())
		if own <= 0 {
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
		r.noteUsage(limit, own, l.Used())
	})
	r.entries[i].total += own
	return own
}

// countChange adds a charge, or a refund of some unknown earlier charge, to the running total of
// limit i. Only a window can tell by time alone whether an open reservation still counts, so for
// the other algorithms such a refund is left out. The reservation then seems older than it is, and
// its settlement can never give back tokens that a later call took.
func (r *Record) countChange(i int, tokens int64) {
	if algorithm := r.limits[i].Algorithm; tokens > 0 || algorithm == rule.Fixed || algorithm == rule.Sliding {
		r.entries[i].total += tokens
	}
}

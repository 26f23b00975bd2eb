package limiter

import (
	"encoding/binary"

	"github.com/sluicedb/sluice/engine/rule"
)

// Admit is the fast path for the usual call: one that takes tokens, is allowed, and finds either no
// stored limiter or a bucket or window in a compact form. It gives the same result as Load, Apply,
// Check, Charge and Pack, but keeps the state in registers.
//
// It returns the value to store, which expires after the decision's Reset. A nil value means that
// the fast path does not apply, and the caller must use those methods instead.
func (l *Limiter) Admit(value []byte, expiresAt int64, r *Rule, now, cost int64) (Decision, []byte) {
	var stored compact
	if len(value) > 0 {
		if !IsCompact(value) {
			return Decision{}, nil
		}
		stored = unpack(value, r)
		if stored.algorithm != r.stored || stored.period != r.Period {
			return Decision{}, nil
		}
	} else {
		expiresAt = now
	}
	chargedAt := expiresAt - stored.lifetime
	previous, current := stored.counts()

	var amount uint64
	var used, wait, reset int64
	switch r.stored {
	case rule.Bucket:
		var level uint128
		level, used, wait = r.chargeBucket(uint128{low: stored.amount}, now-chargedAt, cost)
		amount, reset = levelAmount(level), level.divideUp(r.Limit)
	case rule.Fixed:
		window := r.windowAt(now)
		if len(value) > 0 && (expiresAt != window.End || chargedAt < window.Start) {
			// The count belongs to the window of another rule.
			return Decision{}, nil
		}
		used = current
		amount, reset = countsAmount(0, used+cost), window.End-now
	case rule.Sliding:
		window := r.windowAt(now)
		previous, current = r.rollWindows(previous, current, chargedAt, window)
		used = current + r.weighPrevious(previous, window.End-now)
		amount, reset = countsAmount(previous, current+cost), window.End+r.Period-now
	default:
		return Decision{}, nil
	}
	if cost <= 0 || used > r.Capacity-cost || !l.packCompact(r, amount, uint64(reset)) {
		return Decision{}, nil
	}
	return Decision{true, r.Capacity - used - cost, wait, reset}, l.packed[:l.packedSize]
}

// chargeBucket drains a bucket for the elapsed time and then adds cost. It returns the new level,
// along with the usage and a leaky bucket's wait as they were before the charge.
func (r *Rule) chargeBucket(level uint128, elapsed, cost int64) (after uint128, used, wait int64) {
	level = r.drained(level, elapsed)
	if r.Algorithm == rule.Leaky {
		wait = level.divideUp(r.Limit)
	}
	return level.plus(multiply(cost, r.Period)), level.divideUp(r.Period), wait
}

// AdmitGeneral is like Admit, for a bucket that is stored in the general form only because its
// period is too irregular for a compact one. That is common when each key has a rate of its own.
func (l *Limiter) AdmitGeneral(value []byte, r *Rule, now, cost int64) (Decision, []byte) {
	end := len(value) - 1
	if end < 0 || int(value[end]) != end || IsCompact(value) || r.stored != rule.Bucket {
		return Decision{}, nil
	}
	trailer := uvarints{data: value[:end]}
	if trailer.next() != uint64(rule.Bucket) || trailer.nextInt() != r.Period {
		return Decision{}, nil
	}
	unchanged := trailer.at
	chargedAt, lifetime := trailer.nextInt(), trailer.nextInt()
	level, used, wait := r.chargeBucket(uint128{trailer.next(), trailer.next()}, now-chargedAt, cost)
	reset := level.divideUp(r.Limit)
	if trailer.at < end || chargedAt+lifetime <= now || cost <= 0 || used > r.Capacity-cost || reset == Never || level.high != 0 {
		return Decision{}, nil
	}
	if !l.packCompact(r, levelAmount(level), uint64(reset)) {
		packed := binary.AppendUvarint(append(l.packed[:0], value[:unchanged]...), uint64(now))
		packed = binary.AppendUvarint(append(binary.AppendUvarint(packed, uint64(reset)), 0), level.low)
		l.packedSize = len(append(packed, byte(len(packed))))
	}
	return Decision{true, r.Capacity - used - cost, wait, reset}, l.packed[:l.packedSize]
}

package limiter

import "github.com/sluicedb/sluice/engine/rule"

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
		level := r.drained(uint128{low: stored.amount}, now-chargedAt)
		if r.Algorithm == rule.Leaky {
			wait = level.divideUp(r.Limit)
		}
		used, level = level.divideUp(r.Period), level.plus(multiply(cost, r.Period))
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

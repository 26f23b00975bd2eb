package limiter

import "github.com/sluicedb/sluice/engine/rule"

// Valid reports whether a stored limiter from an untrusted source is safe to Load at now.
func Valid(value []byte, expiresAt, now int64) bool {
	if !hasValidFrame(value) {
		return false
	}
	var l Limiter
	l.Load(value, expiresAt, nil)
	return l.hasValidTimes(now) && l.hasValidUsage(now) && l.hasValidHits() && l.hasValidEarlier()
}

func (l *Limiter) hasValidEarlier() bool {
	for _, e := range l.earlier {
		if e.algorithm > rule.Log || e.chargedAt < 0 || e.chargedAt > min(l.chargedAt, e.restoredAt) ||
			e.tokens.denominator < 1 || e.tokens.denominator > rule.MaxPeriod || e.tokens.roundUp() > 2*MaxUsage {
			return false
		}
	}
	return len(l.earlier) <= maxEarlier
}

func (l *Limiter) hasValidTimes(now int64) bool {
	return min(l.chargedAt, l.blockedUntil, l.receipts.until) >= 0 && l.chargedAt <= min(now, l.restoredAt)
}

func (l *Limiter) hasValidUsage(now int64) bool {
	switch {
	case l.algorithm > rule.Log || l.algorithm == rule.Leaky || l.period < 0 || l.period > rule.MaxPeriod:
		return false
	case min(l.previous, l.current, l.withoutID) < 0 || max(l.previous, l.current, l.withoutID) > 2*MaxUsage:
		return false
	case l.period == 0:
		// Only a fixed window's count, or a block with no usage, needs no period.
		return l.level == uint128{} && (l.algorithm == rule.Fixed || l.restoredAt <= now)
	}
	return l.level.divideUp(l.period) <= 2*MaxUsage && (l.algorithm != rule.Log || l.withoutID == 0)
}

func (l *Limiter) hasValidHits() bool {
	// A ledger may hold as much as trimLedger leaves, and one more charge.
	const mostTokens = 4 * MaxUsage
	h := &l.hits
	if h.head < 0 || h.count < 0 || h.head > max(0, h.capacity()-1) || h.count > h.capacity() || len(h.ring)%hitSize != 0 {
		return false
	}
	var earliest int64
	for i := range h.count {
		if h.time(i) < earliest || h.time(i) > l.chargedAt || h.tokens(i) < 0 || uint64(h.tokensAfter(i-1)) > mostTokens {
			return false
		}
		earliest = h.time(i) + 1
	}
	return true
}

// Valid reports whether a receipt from an untrusted source is safe to use.
func (r Receipt) Valid() bool {
	return min(r.ChargedAt, r.Returnable, r.ActAt) >= 0 && r.ChargedAt < horizon && r.Returnable <= r.Granted
}

// hasValidFrame reports whether Load can find all of a value's fields.
func hasValidFrame(value []byte) bool {
	if len(value) == 0 {
		return false
	}
	last := int(value[len(value)-1])
	if last > maxTrailerSize {
		return len(value) == 16 || len(value) == 8
	}
	if last >= len(value) {
		return false
	}
	// No number may run on past the 64 bits that ten bytes hold.
	length := 0
	for _, b := range value[len(value)-1-last : len(value)-1] {
		length++
		if length == 10 && b > 1 {
			return false
		}
		if b < 0x80 {
			length = 0
		}
	}
	return true
}

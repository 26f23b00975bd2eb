package limiter

import "github.com/sluicedb/sluice/engine/rule"

// Counts returns a window limiter's counts.
func (l *Limiter) Counts() (previous, current int64) { return l.previous, l.current }

// Absorb adds usage from another region, or takes it off if tokens is negative.
// A bucket is charged now. A window counts it where it happened, at that time,
// if that still matters.
func (l *Limiter) Absorb(tokens, at int64) {
	if l.algorithm == rule.Bucket {
		if tokens = min(tokens, MaxUsage-l.used); tokens > 0 {
			l.Charge(tokens)
		} else if tokens < 0 {
			l.Refund(-tokens)
		}
		return
	}
	count := l.countAt(at)
	if count == nil {
		return
	}
	if absorbed := max(0, min(*count+tokens, MaxUsage)); absorbed != *count {
		*count = absorbed
		l.used = l.rule.algorithm.used(l)
		l.markCharged()
	}
}

// A Description is what a limiter tells without a rule. Its times are in
// milliseconds since the Unix epoch, or Never.
type Description struct {
	Algorithm rule.Algorithm
	// Used is the usage as of ChargedAt, rounded up.
	Used, ChargedAt, RestoredAt, BlockedUntil int64
}

// Describe needs no Apply.
func (l *Limiter) Describe(now int64) Description {
	d := Description{Algorithm: l.algorithm, ChargedAt: l.chargedAt,
		RestoredAt: max(now, l.restoredAt, l.earlierUntil()), BlockedUntil: max(now, l.blockedUntil)}
	if l.restoredAt > now {
		d.Used = algorithms[l.algorithm].carryOut(l).roundUp()
		return d
	}
	for _, e := range l.earlier {
		if e.restoredAt > now {
			d.Algorithm, d.Used, d.ChargedAt = e.algorithm, e.tokens.roundUp(), e.chargedAt
		}
	}
	return d
}

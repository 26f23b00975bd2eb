package limiter

import "github.com/sluicedb/sluice/engine/rule"

// A Description is what can be said of a stored limiter without knowing its rule. Its times are in
// milliseconds since the Unix epoch, or Never.
type Description struct {
	Algorithm rule.Algorithm
	// Used is the usage as of ChargedAt, rounded up.
	Used, ChargedAt, RestoredAt, BlockedUntil int64
}

// Describe returns the Description of a loaded limiter. Apply need not have been called.
func (l *Limiter) Describe(now int64) Description {
	d := Description{Algorithm: l.algorithm, ChargedAt: l.chargedAt,
		RestoredAt: max(now, l.restoredAt, l.earlierUntil()), BlockedUntil: max(now, l.blockedUntil)}
	if l.restoredAt > now {
		d.Used = algorithms[l.algorithm].exportUsage(l).roundUp()
		return d
	}
	for _, e := range l.earlier {
		if e.restoredAt > now {
			d.Algorithm, d.Used, d.ChargedAt = e.algorithm, e.tokens.roundUp(), e.chargedAt
		}
	}
	return d
}

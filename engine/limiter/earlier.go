package limiter

import (
	"cmp"
	"slices"

	"github.com/sluicedb/sluice/engine/rule"
)

// maxEarlier is how many earlier usages a limiter keeps separately.
const maxEarlier = 4

// An earlierUsage is what had been used under one algorithm and period when a
// call charged the limiter under another. It is kept until its own rule would
// have restored it. Otherwise one call under 100/s would wipe out a daily quota.
type earlierUsage struct {
	origin
	tokens fraction
}

// An origin says under which rule a usage was last charged, and when.
type origin struct {
	algorithm  rule.Algorithm // Leaky is kept as Bucket
	period     int64
	chargedAt  int64
	restoredAt int64
}

// continues reports whether r has the same algorithm and period as the origin, so that the usage
// carries over unchanged. The limit may differ.
func (r *Rule) continues(o *origin) bool {
	if o.algorithm == rule.Fixed && r.stored == rule.Fixed && o.restoredAt > o.chargedAt {
		// Fixed windows are compared by their ends, because a period says nothing of months or time
		// zones.
		return r.windowAt(o.chargedAt).End == o.restoredAt
	}
	return o.algorithm == r.stored && o.period == r.Period
}

// changeRule does the work of Apply when the algorithm or period differs from that of the last
// charge. The new usage is the greatest of what remains from each rule that was used so far.
func (l *Limiter) changeRule() {
	left := earlierUsage{origin: l.origin}
	if l.restoredAt > l.now {
		left.tokens = algorithms[l.algorithm].exportUsage(l)
		// A log's hits mean the same under any period.
		if l.algorithm != rule.Log || l.rule.stored != rule.Log {
			l.level, l.previous, l.current = uint128{}, 0, 0
			l.rule.algorithm.importUsage(l, left.tokens)
		}
		l.algorithm, l.period = l.rule.stored, l.rule.Period
	}
	l.age()
	carried := l.used
	for i := range slices.Backward(l.earlier) {
		l.rule.algorithm.raise(l, l.earlier[i].tokens, l.earlier[i].chargedAt)
	}
	l.used = l.rule.algorithm.used(l)
	if l.used > carried && l.algorithm != rule.Log {
		// The ledger no longer tells which of the tokens belong to which call.
		l.hits.drop(l.hits.count)
		l.withoutID = 0
	}
	l.forgetEarlier(func(e earlierUsage) bool { return l.rule.continues(&e.origin) })
	if left.restoredAt > l.now {
		l.keepEarlier(left)
	}
}

func (l *Limiter) forgetEarlier(done func(earlierUsage) bool) {
	before := len(l.earlier)
	l.earlier = slices.DeleteFunc(l.earlier, done)
	l.earlierChanged = l.earlierChanged || len(l.earlier) < before
}

// keepEarlier adds an earlier usage. It never drops one to make room, because a caller could then
// erase a quota by changing the rule often enough. Instead it merges the two that end soonest into
// one that covers both.
func (l *Limiter) keepEarlier(e earlierUsage) {
	l.earlier = append(l.earlier, e)
	l.earlierChanged = true
	if len(l.earlier) <= maxEarlier {
		return
	}
	slices.SortFunc(l.earlier, func(a, b earlierUsage) int { return cmp.Compare(b.restoredAt, a.restoredAt) })
	a, b := l.earlier[maxEarlier-1], l.earlier[maxEarlier]
	// The merged usage has a period of 0, so that no rule is taken to continue it.
	merged := origin{rule.Bucket, 0, max(a.chargedAt, b.chargedAt), a.restoredAt}
	l.earlier = append(l.earlier[:maxEarlier-1], earlierUsage{merged, whole(max(a.tokens.roundUp(), b.tokens.roundUp()))})
	slices.SortFunc(l.earlier, func(a, b earlierUsage) int { return cmp.Compare(a.chargedAt, b.chargedAt) })
}

// earlierUntil returns when the last of the earlier usages is restored, or 0.
func (l *Limiter) earlierUntil() (until int64) {
	for i := range l.earlier {
		until = max(until, l.earlier[i].restoredAt)
	}
	return until
}

func (l *Limiter) packEarlier() {
	l.packedEarlier = l.packedEarlier[:0]
	for _, e := range l.earlier {
		l.packedEarlier = appendUvarints(l.packedEarlier, uint64(e.algorithm), uint64(e.period), uint64(e.chargedAt),
			uint64(e.restoredAt-e.chargedAt), e.tokens.numerator.high, e.tokens.numerator.low, uint64(e.tokens.denominator))
	}
}

// loadEarlier unpacks the earlier usages. It reads at most one more than maxEarlier, which is
// enough for Valid to reject a value that has too many.
func (l *Limiter) loadEarlier(packed []byte) {
	for fields := (uvarints{data: packed}); fields.at < len(packed) && len(l.earlier) <= maxEarlier; {
		var e earlierUsage
		e.algorithm, e.period, e.chargedAt = rule.Algorithm(fields.next()), fields.nextInt(), fields.nextInt()
		e.restoredAt = e.chargedAt + fields.nextInt()
		e.tokens = fraction{uint128{fields.next(), fields.next()}, fields.nextInt()}
		l.earlier = append(l.earlier, e)
	}
}

// Continues reports whether the loaded limiter was last charged under the algorithm and period of r.
func (l *Limiter) Continues(r *Rule) bool { return r.continues(&l.origin) }

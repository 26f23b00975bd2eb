// Package limiter holds the rate-limiting algorithms, and the stored form of their state. It does
// no I/O and takes the time as an argument.
//
// A limiter stores what was used as of its last charge. The rule in a call is applied to all the
// time since that charge. So a changed rule takes effect at once, and the times in a decision stay
// true for as long as the caller keeps to that rule. Usage that was charged under another period is
// kept as well, until that period's rule would have restored it. Arithmetic is exact, and any
// rounding errs towards denying.
//
// To make a decision, call Load, then Apply, and then methods such as Check and Charge. If Changed
// then reports true, store the result with Pack and CopyTo. Admit does all of that at once for the
// usual call. Time must not run backwards between calls.
package limiter

import (
	"math"

	"github.com/sluicedb/sluice/engine/rule"
)

// Never is a time that does not come, and a wait that does not end.
const Never = math.MaxInt64

// MaxUsage bounds a limiter's usage, including any debt, so that sums cannot overflow.
const MaxUsage = 1000 * rule.MaxAmount

// A Decision answers a request for tokens. Its times are in milliseconds, or Never.
//
// Do not add a field: the compiler keeps a struct in registers only if it has four or fewer.
type Decision struct {
	Allowed bool
	// Remaining is what could still be taken now.
	Remaining int64
	// Wait is the time until a denied call would pass. For an allowed call it is
	// the time to wait before acting, which is 0 unless the rule is leaky.
	Wait int64
	// Reset is the time until the limiter is fully restored.
	Reset int64
}

// BindsBefore reports whether d is more restrictive than other, and so is the one to report to a
// caller who is under both limits. A denial comes first, then the longer wait, and then the fewer
// remaining tokens.
func (d Decision) BindsBefore(other Decision) bool {
	switch {
	case d.Allowed != other.Allowed:
		return other.Allowed
	case d.Wait != other.Wait:
		return d.Wait > other.Wait
	}
	return d.Remaining < other.Remaining
}

// An algorithm is one way of counting usage. It has no state of its own, and works on the fields of
// the Limiter that belong to it.
type algorithm interface {
	// exportUsage returns the usage as of the last charge. importUsage takes over such a usage from
	// another algorithm or period.
	exportUsage(l *Limiter) fraction
	importUsage(l *Limiter, usage fraction)
	// age takes off the usage that has been restored since the last charge.
	age(l *Limiter)
	// raise makes the usage at least what remains of tokens that were charged at an earlier time.
	// It must be called after age.
	raise(l *Limiter, tokens fraction, at int64)
	// used returns the usage in whole tokens, rounded up.
	used(l *Limiter) int64
	// timeUntil returns how long it takes the usage to fall to a lower one.
	timeUntil(l *Limiter, usage int64) int64
	charge(l *Limiter, tokens int64)
	// uncharge takes up to tokens off the usage, and returns how many it took. It starts from the
	// newest usage, after skipping as many tokens as spared.
	uncharge(l *Limiter, tokens, spared int64) int64
}

var algorithms = [...]algorithm{
	rule.Bucket:  bucket{},
	rule.Leaky:   bucket{},
	rule.Fixed:   fixedWindow{},
	rule.Sliding: slidingWindow{},
	rule.Log:     slidingLog{},
}

// state is what a limiter stores.
type state struct {
	usage
	blockedUntil int64
	receipts     receipts
}

// usage is what was used as of chargedAt, in the terms of the rule of that charge.
type usage struct {
	origin

	level             uint128 // a bucket's, in tokens × period
	previous, current int64   // a window's counts
	hits              hits    // a log's usage, or the other algorithms' ledger
	withoutID         int64   // charged without an ID since the ledger's last hit
}

// A Limiter is the working copy of one key's state. Reuse it from call to call, because it keeps
// its buffers.
type Limiter struct {
	state
	// earlier is stored with the state, in the order of the charges.
	earlier        []earlierUsage
	earlierChanged bool

	rule    *Rule
	now     int64
	used    int64
	changed bool

	packed        [maxTrailerSize]byte
	packedSize    int
	packedEarlier []byte
	spareRing     []byte
}

// Apply brings the limiter up to now under r.
func (l *Limiter) Apply(r *Rule, now int64) {
	l.rule, l.now = r, now
	if l.receipts.until != 0 && l.receipts.until <= now {
		l.receipts = receipts{}
	}
	if len(l.earlier) > 0 {
		l.forgetEarlier(func(e earlierUsage) bool { return e.restoredAt <= now })
	}
	if (l.restoredAt > now || len(l.earlier) > 0) && !r.continues(&l.origin) {
		l.changeRule()
	} else {
		l.age()
	}
}

// age takes off the usage that has been restored since the last charge.
func (l *Limiter) age() {
	r := l.rule
	if l.restoredAt <= l.now {
		l.usage, l.used = usage{origin: origin{algorithm: r.stored, period: r.Period}}, 0
		return
	}
	// The compact form of a fixed window does not store its period.
	l.period = r.Period
	r.algorithm.age(l)
	l.used = r.algorithm.used(l)
}

// Check reports whether cost may be taken now, and returns the wait that Decision.Wait describes.
func (l *Limiter) Check(cost int64) (allowed bool, wait int64) {
	room := l.rule.Capacity - cost
	switch {
	case room < 0:
		return false, Never
	case l.used > room:
		return false, max(l.rule.algorithm.timeUntil(l, room), l.blockedFor())
	case l.blockedUntil > l.now:
		return false, l.blockedFor()
	case l.rule.Algorithm == rule.Leaky:
		// The caller's turn comes when all that is queued has drained.
		return true, l.timeUntilRestored()
	}
	return true, 0
}

// Remaining returns what could be taken now.
func (l *Limiter) Remaining() int64 {
	if l.blockedUntil > l.now {
		return 0
	}
	return max(0, l.rule.Capacity-l.used)
}

// Rule returns the rule that was applied.
func (l *Limiter) Rule() *Rule { return l.rule }

// Capacity returns the most that the rule lets a caller take at once.
func (l *Limiter) Capacity() int64 { return l.rule.Capacity }

// Used returns the usage in whole tokens. Debt takes it above the capacity.
func (l *Limiter) Used() int64 { return l.used }

// Decide builds a Decision from the result of Check and the limiter's present state.
func (l *Limiter) Decide(allowed bool, wait int64) Decision {
	var reset int64
	if l.changed {
		reset = timeLeft(l.restoredAt, l.now)
	} else {
		reset = l.timeUntilRestored()
	}
	return Decision{allowed, l.Remaining(), wait, max(reset, l.blockedFor())}
}

// Peek decides on cost without taking it.
func (l *Limiter) Peek(cost int64) Decision { return l.Decide(l.Check(cost)) }

// Charge adds to the usage, even beyond the capacity. The usage must stay
// within MaxUsage.
func (l *Limiter) Charge(tokens int64) {
	if l.hits.count > 0 && l.algorithm != rule.Log {
		l.withoutID += tokens
		l.trimLedger()
	}
	l.charge(tokens)
}

func (l *Limiter) charge(tokens int64) {
	l.rule.algorithm.charge(l, tokens)
	l.used += tokens
	l.markCharged()
}

// Refund takes up to tokens off the newest usage.
func (l *Limiter) Refund(tokens int64) {
	tokens = l.rule.algorithm.uncharge(l, tokens, 0)
	if tokens == 0 {
		return
	}
	withoutID := min(tokens, l.withoutID)
	l.withoutID -= withoutID
	l.hits.subtractNewest(tokens - withoutID)
	l.used = l.rule.algorithm.used(l)
	l.markCharged()
}

// Block denies all calls until the given time. It needs no Apply, and leaves
// the usage as it is.
func (l *Limiter) Block(until int64) {
	l.blockedUntil, l.changed = until, true
}

// BlockedUntil returns when the block ends. That is in the past if there is none.
func (l *Limiter) BlockedUntil() int64 { return l.blockedUntil }

// Changed reports whether the limiter differs from what was loaded.
func (l *Limiter) Changed() bool { return l.changed }

// ExpiresAt returns the time from which the limiter is the same as a new one.
func (l *Limiter) ExpiresAt() int64 {
	return max(l.restoredAt, l.earlierUntil(), l.blockedUntil, l.receipts.until)
}

// ChargeGrows reports whether a charge would add to a log that has no room.
// The other algorithms' state has a small, bounded size.
func (l *Limiter) ChargeGrows() bool {
	return l.algorithm == rule.Log && (l.hits.detached || !l.hits.hasRoom(l.now))
}

// AvoidGrowth lets a full log take a charge without more memory. It moves the newest hit to now, so
// that the charge can join it. That hit then counts for longer than it should, which errs towards
// denying.
func (l *Limiter) AvoidGrowth() {
	if h := &l.hits; l.algorithm == rule.Log && h.count > 0 && !h.hasRoom(l.now) {
		h.write(h.count-1, l.now, h.totalThrough(h.count-1))
	}
}

func (l *Limiter) markCharged() {
	l.restoredAt = After(l.now, l.timeUntilRestored())
	l.chargedAt = l.now
	l.changed = true
}

func (l *Limiter) timeUntilRestored() int64 {
	if l.used == 0 {
		return 0
	}
	return l.rule.algorithm.timeUntil(l, 0)
}

func (l *Limiter) blockedFor() int64 { return max(0, timeLeft(l.blockedUntil, l.now)) }

// After returns the time at which a wait from now ends.
func After(now, wait int64) int64 {
	if wait >= horizon {
		return Never
	}
	return now + wait
}

func timeLeft(until, now int64) int64 {
	if until == Never {
		return Never
	}
	return until - now
}

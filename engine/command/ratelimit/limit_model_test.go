package ratelimit_test

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/sluicedb/sluice/engine/rule"
)

// The model is a limiter as its documentation describes it: a list of charges,
// in exact fractions. It can tell the usage at any time, and computes no waits.

type modelRule struct {
	algorithm       string
	limit, capacity int64
	// period is in milliseconds, unless calendar is "week" or "month".
	period   int64
	calendar string
}

func (r modelRule) isBucket() bool { return r.algorithm == "bucket" || r.algorithm == "leaky" }

func (r modelRule) String() string {
	switch {
	case r.calendar != "":
		return fmt.Sprintf("fixed:%d/%s", r.limit, r.calendar)
	case r.isBucket():
		return fmt.Sprintf("%s:%d/%dms,burst=%d", r.algorithm, r.limit, r.period, r.capacity)
	}
	return fmt.Sprintf("%s:%d/%dms", r.algorithm, r.limit, r.period)
}

// countsLike reports whether charges mean the same under both rules.
func (r modelRule) countsLike(other modelRule) bool {
	if r.algorithm == "log" && other.algorithm == "log" {
		return true
	}
	sameKind := r.algorithm == other.algorithm || r.isBucket() && other.isBucket()
	return sameKind && r.period == other.period && r.calendar == other.calendar
}

func (r modelRule) windowEnd(at int64) int64 {
	t := time.UnixMilli(at).UTC()
	switch r.calendar {
	case "week":
		// The zero time is a Monday.
		return t.Truncate(7*24*time.Hour).UnixMilli() + rule.Week
	case "month":
		return time.Date(t.Year(), t.Month()+1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	}
	return (at/r.period + 1) * r.period
}

// share returns how much of a charge counts at now. A bucket's charges count
// in full, and shrink instead.
func (r modelRule) share(chargedAt, now int64) *big.Rat {
	switch {
	case r.algorithm == "sliding":
		return big.NewRat(max(0, min(r.period, r.windowEnd(chargedAt)+r.period-now)), r.period)
	case r.algorithm == "fixed" && now >= r.windowEnd(chargedAt), r.algorithm == "log" && now >= chargedAt+r.period:
		return exact(0)
	}
	return exact(1)
}

type modelCharge struct {
	at     int64
	tokens *big.Rat
	// serial ties the charge to a receipt. It is 0 for usage that was carried over.
	serial int
}

// modelUsage is a value: its methods leave it as it is.
type modelUsage struct {
	rule    modelRule
	asOf    int64
	charges []modelCharge // oldest first
}

func (u modelUsage) total() *big.Rat {
	sum := new(big.Rat)
	for _, charge := range u.charges {
		sum.Add(sum, product(charge.tokens, u.rule.share(charge.at, u.asOf)))
	}
	return sum
}

func (u modelUsage) at(now int64) modelUsage {
	refill := exact(0)
	if u.rule.isBucket() {
		refill = product(exact(now-u.asOf), big.NewRat(u.rule.limit, u.rule.period))
	}
	later := modelUsage{rule: u.rule, asOf: now}
	for _, charge := range u.charges {
		restored := least(refill, charge.tokens)
		refill, charge.tokens = difference(refill, restored), difference(charge.tokens, restored)
		if charge.tokens.Sign() > 0 && u.rule.share(charge.at, now).Sign() > 0 {
			later.charges = append(later.charges, charge)
		}
	}
	return later
}

// under returns the usage that a call with this rule finds at now.
func (u modelUsage) under(r modelRule, now int64) modelUsage {
	if len(u.charges) == 0 || len(u.at(now).charges) == 0 {
		return modelUsage{rule: r, asOf: now}
	}
	if !u.rule.countsLike(r) {
		u = u.carriedTo(r)
	}
	u.rule = r
	return u.at(now)
}

// carriedTo returns the usage as one charge, rounded up to what the rule can count.
func (u modelUsage) carriedTo(r modelRule) modelUsage {
	parts := int64(1)
	if r.isBucket() {
		parts = r.period
	}
	carried := new(big.Rat).SetFrac(roundUp(product(u.total(), exact(parts))), big.NewInt(parts))
	return modelUsage{r, u.asOf, []modelCharge{{at: u.asOf, tokens: carried}}}
}

// continuesAs reports whether r differs from the usage's rule in its limit at most.
func (u modelUsage) continuesAs(r modelRule) bool {
	if u.rule.algorithm == "fixed" && r.algorithm == "fixed" && len(u.charges) > 0 {
		return u.rule.windowEnd(u.asOf) == r.windowEnd(u.asOf)
	}
	return u.rule.countsLike(r) && u.rule.period == r.period
}

func (u modelUsage) unweighted() *big.Rat {
	sum := new(big.Rat)
	for _, charge := range u.charges {
		sum.Add(sum, charge.tokens)
	}
	return sum
}

func (u modelUsage) plus(tokens int64, serial int) modelUsage {
	u.charges = append(slices.Clone(u.charges), modelCharge{u.asOf, exact(tokens), serial})
	return u
}

const anyCharge = -1

// minus takes up to tokens off the charge with this serial, or off the newest.
func (u modelUsage) minus(tokens int64, serial int) (_ modelUsage, changed bool) {
	u.charges = slices.Clone(u.charges)
	left := exact(tokens)
	for i := range slices.Backward(u.charges) {
		if charge := &u.charges[i]; serial == anyCharge || serial == charge.serial {
			taken := least(left, charge.tokens)
			left, charge.tokens = difference(left, taken), difference(charge.tokens, taken)
		}
	}
	return u.at(u.asOf), left.Cmp(exact(tokens)) != 0
}

func (u modelUsage) wholeTokens() int64 { return roundUp(u.total()).Int64() }

type modelReceipt struct {
	serial                    int
	expiresAt, actAt, granted int64
	returnable                int64
}

type modelLimiter struct {
	usage modelUsage // as of the last charge
	// earlier has the usage that other algorithms and periods left, oldest first.
	earlier      []modelUsage
	blockedUntil int64
	// receipts are by ID, with RL.ADJUST's apart.
	receipts, settlements map[string]*modelReceipt
	// takenAt has the time of the last RL.TAKE that was charged under each ID.
	takenAt map[string]int64
}

func newModelLimiter() modelLimiter {
	return modelLimiter{receipts: map[string]*modelReceipt{}, settlements: map[string]*modelReceipt{}, takenAt: map[string]int64{}}
}

// under returns the usage that a call with this rule finds at now.
func (m *modelLimiter) under(r modelRule, now int64) modelUsage {
	u := m.usage.under(r, now)
	if m.usage.continuesAs(r) {
		return u
	}
	for _, earlier := range slices.Backward(m.earlier) {
		left := earlier.carriedTo(r).at(now)
		if missing := difference(left.unweighted(), u.unweighted()); missing.Sign() > 0 {
			at := earlier.asOf
			if len(u.charges) > 0 {
				at = min(at, u.charges[0].at)
			}
			u.charges = slices.Insert(u.charges, 0, modelCharge{at: at, tokens: missing})
		}
	}
	return u
}

// store takes a usage that came from under.
func (m *modelLimiter) store(u modelUsage) {
	if !m.usage.continuesAs(u.rule) {
		m.earlier = slices.DeleteFunc(m.earlier, func(earlier modelUsage) bool { return earlier.continuesAs(u.rule) })
		m.earlier = append(m.earlier, m.usage)
	}
	m.usage = u
	m.forget(u.asOf)
}

func (m *modelLimiter) forget(now int64) {
	m.earlier = slices.DeleteFunc(m.earlier, func(earlier modelUsage) bool { return len(earlier.at(now).charges) == 0 })
	for _, receipts := range []map[string]*modelReceipt{m.receipts, m.settlements} {
		for id, receipt := range receipts {
			if receipt.expiresAt <= now {
				delete(receipts, id)
			}
		}
	}
}

func (m *modelLimiter) exists(now int64) bool {
	return len(m.usage.under(m.usage.rule, now).charges)+len(m.earlier)+len(m.receipts)+len(m.settlements) > 0 || m.blockedUntil > now
}

func (m *modelLimiter) allows(u modelUsage, cost, at int64) bool {
	return at >= m.blockedUntil && u.at(at).wholeTokens()+cost <= u.rule.capacity
}

func (m *modelLimiter) remaining(u modelUsage) int64 {
	if m.blockedUntil > u.asOf {
		return 0
	}
	return max(0, u.rule.capacity-u.wholeTokens())
}

const modelNever = math.MaxInt64

func exact(n int64) *big.Rat { return new(big.Rat).SetInt64(n) }

func product(a, b *big.Rat) *big.Rat { return new(big.Rat).Mul(a, b) }

func difference(a, b *big.Rat) *big.Rat { return new(big.Rat).Sub(a, b) }

func least(a, b *big.Rat) *big.Rat {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

func roundUp(r *big.Rat) *big.Int {
	n := new(big.Int).Neg(r.Num())
	return n.Neg(n.Div(n, r.Denom()))
}

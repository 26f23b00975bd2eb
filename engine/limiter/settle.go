package limiter

import "github.com/sluicedb/sluice/engine/rule"

// A Charge is tokens that were taken at some time, by a caller that keeps its own count of what was
// charged after them. Unlike a Receipt, it does not expire.
type Charge struct {
	Tokens, At int64
	// Later is what has been charged since, and not been refunded.
	Later int64
}

// LeftOf returns how many of a charge's tokens still count. Time restores the oldest usage first.
func (l *Limiter) LeftOf(c Charge) int64 {
	left := l.used - c.Later
	switch l.algorithm {
	case rule.Fixed, rule.Sliding:
		switch count := l.countAt(c.At); count {
		case nil:
			return 0
		case &l.current:
			left = l.current - c.Later
		default:
			left = l.previous - max(0, c.Later-l.current)
		}
	case rule.Log:
		i := l.hitAt(c.At)
		if i == l.hits.count || c.At+l.period <= l.now {
			return 0
		}
		left = min(left, l.hits.tokens(i))
	}
	return max(0, min(left, c.Tokens))
}

// Counted returns all the tokens that the limiter still counts, with a sliding window's previous
// count in full. Once that many have been charged after a Charge, nothing is left of it.
func (l *Limiter) Counted() int64 {
	if l.algorithm == rule.Sliding {
		return l.previous + l.current
	}
	return l.used
}

// RefundCharge gives back what is left of a charge, and returns how much that was.
func (l *Limiter) RefundCharge(c Charge) int64 {
	tokens := l.LeftOf(c)
	if tokens == 0 {
		return 0
	}
	switch l.algorithm {
	case rule.Fixed, rule.Sliding:
		*l.countAt(c.At) -= tokens
	case rule.Log:
		l.hits.subtract(l.hitAt(c.At), tokens)
	default:
		l.rule.algorithm.uncharge(l, tokens, c.Later)
	}
	l.refundEarlier(tokens, c.At)
	l.used = l.rule.algorithm.used(l)
	l.markCharged()
	return tokens
}

// ReturnLate is like Return, for a receipt that has expired. The ledger no longer tells what was
// charged after it, so a bucket assumes that all its refill since then has gone to this charge.
func (l *Limiter) ReturnLate(r Receipt, tokens int64) {
	left := r.Returnable
	if l.algorithm == rule.Bucket {
		left -= multiply(l.rule.Limit, l.now-r.ChargedAt).divideUp(l.period)
	}
	l.RefundCharge(Charge{Tokens: min(tokens, left), At: r.ChargedAt})
}

// refundEarlier also takes a refund off the earlier usages of fixed windows that were set aside
// after the charge. Otherwise going back to such a rule would bring the charge back. If one of
// those windows began after the charge, no usage is lost, because the present window then holds all
// of that window's usage too.
func (l *Limiter) refundEarlier(tokens, chargedAt int64) {
	for i := range l.earlier {
		if e := &l.earlier[i]; e.algorithm == rule.Fixed && l.algorithm == rule.Fixed && e.chargedAt >= chargedAt {
			e.tokens = whole(max(0, e.tokens.roundUp()-tokens))
			l.earlierChanged = true
		}
	}
}

// hitAt returns the first hit that is no earlier than at.
func (l *Limiter) hitAt(at int64) int {
	return l.hits.search(func(i int) bool { return l.hits.time(i) >= at })
}

// countAt returns the count of the window that contains at, or nil if that window no longer counts.
func (l *Limiter) countAt(at int64) *int64 {
	switch start := l.rule.windowAt(l.now).Start; {
	case at >= start:
		return &l.current
	case l.algorithm == rule.Sliding && at >= start-l.period:
		return &l.previous
	}
	return nil
}

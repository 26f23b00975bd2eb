package limiter

// bucket is the token bucket, and the leaky bucket, which differs only in
// telling an admitted caller to wait.
//
// Its level counts usage in tokens × period. In that unit a millisecond
// restores exactly limit, so no rate is ever rounded.
type bucket struct{}

func (bucket) exportUsage(l *Limiter) fraction { return fraction{l.level, l.period} }

func (bucket) importUsage(l *Limiter, usage fraction) { l.level = usage.times(l.rule.Period) }

func (bucket) age(l *Limiter) { l.level = l.rule.drained(l.level, l.now-l.chargedAt) }

func (r *Rule) drained(level uint128, elapsed int64) uint128 {
	return level.minus(multiply(elapsed, r.Limit))
}

func (bucket) raise(l *Limiter, tokens fraction, at int64) {
	level := l.rule.drained(tokens.times(l.period), l.now-at)
	l.level = l.level.plus(level.minus(l.level))
}

func (bucket) used(l *Limiter) int64 { return l.level.divideUp(l.period) }

func (bucket) timeUntil(l *Limiter, usage int64) int64 {
	return l.level.minus(multiply(usage, l.period)).divideUp(l.rule.Limit)
}

func (bucket) charge(l *Limiter, tokens int64) {
	l.level = l.level.plus(multiply(tokens, l.period))
}

func (bucket) uncharge(l *Limiter, tokens, spared int64) int64 {
	if l.used <= spared {
		return 0
	}
	tokens = min(tokens, l.used-spared)
	// The oldest token may be restored in part, and only the rest of it comes off.
	floor := multiply(spared, l.period)
	l.level = floor.plus(l.level.minus(floor).minus(multiply(tokens, l.period)))
	return tokens
}

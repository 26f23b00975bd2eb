package limiter

// slidingLog is the exact sliding log: a hit counts for one period.
type slidingLog struct{}

func (slidingLog) exportUsage(l *Limiter) fraction { return whole(l.hits.total()) }

func (slidingLog) importUsage(l *Limiter, usage fraction) {
	l.hits, l.withoutID = hits{}, 0
	l.addHit(l.chargedAt, usage.roundUp())
}

func (slidingLog) age(l *Limiter) {
	l.hits.drop(l.hits.search(func(i int) bool { return l.hits.time(i)+l.period > l.now }))
}

func (slidingLog) raise(l *Limiter, tokens fraction, at int64) {
	if missing := tokens.roundUp() - l.hits.total(); missing > 0 && at+l.period > l.now {
		l.addOldestHit(at, missing)
	}
}

func (slidingLog) used(l *Limiter) int64 { return l.hits.total() }

func (slidingLog) timeUntil(l *Limiter, usage int64) int64 {
	lastToLeave := l.hits.count - 1
	if usage > 0 {
		lastToLeave = l.hits.search(func(i int) bool { return l.hits.tokensAfter(i) <= usage })
	}
	return l.hits.time(lastToLeave) + l.period - l.now
}

func (slidingLog) charge(l *Limiter, tokens int64) { l.addHit(l.now, tokens) }

// uncharge only works out how many tokens to take. The caller takes them off the hits, as it does
// with the ledger of the other algorithms.
func (slidingLog) uncharge(l *Limiter, tokens, spared int64) int64 {
	return min(tokens, l.used-spared)
}

package limiter

import "github.com/sluicedb/sluice/engine/rule"

// fixedWindow counts the usage of the current window, and forgets it when the
// window ends.
type fixedWindow struct{}

func (fixedWindow) exportUsage(l *Limiter) fraction { return whole(l.current) }

func (fixedWindow) importUsage(l *Limiter, usage fraction) { l.current = usage.roundUp() }

func (fixedWindow) age(l *Limiter) {
	l.current = countInWindow(l.current, l.chargedAt, l.rule.windowAt(l.now))
}

// countInWindow returns count if it was charged in the window, and otherwise 0.
func countInWindow(count, chargedAt int64, window rule.Window) int64 {
	if chargedAt < window.Start {
		return 0
	}
	return count
}

func (fixedWindow) raise(l *Limiter, tokens fraction, at int64) {
	l.current = max(l.current, countInWindow(tokens.roundUp(), at, l.rule.windowAt(l.now)))
}

func (fixedWindow) used(l *Limiter) int64 { return l.current }

func (fixedWindow) timeUntil(l *Limiter, _ int64) int64 {
	return l.rule.windowAt(l.now).End - l.now
}

func (fixedWindow) charge(l *Limiter, tokens int64) { l.current += tokens }

func (fixedWindow) uncharge(l *Limiter, tokens, spared int64) int64 {
	return deduct(&l.current, tokens, spared)
}

// deduct takes up to tokens off count, without taking it below spared. It returns how many it took.
func deduct(count *int64, tokens, spared int64) int64 {
	tokens = min(tokens, max(0, *count-spared))
	*count -= tokens
	return tokens
}

package limiter

import "github.com/sluicedb/sluice/engine/rule"

// slidingWindow is the sliding window counter. Its usage is the current
// window's count, plus the previous window's count times the share of the
// current window that is still to come.
type slidingWindow struct{}

func (slidingWindow) exportUsage(l *Limiter) fraction {
	left := rule.AlignedWindow(l.chargedAt, l.period).End - l.chargedAt
	return fraction{multiply(l.previous, left).plus(multiply(l.current, l.period)), l.period}
}

func (slidingWindow) importUsage(l *Limiter, usage fraction) { l.current = usage.roundUp() }

func (slidingWindow) age(l *Limiter) {
	l.previous, l.current = l.rule.rollWindows(l.previous, l.current, l.chargedAt, l.rule.windowAt(l.now))
}

// rollWindows moves counts that were last charged at chargedAt forward to the given window. It
// returns the count of the window before that one, and the count of the window itself.
func (r *Rule) rollWindows(previous, current, chargedAt int64, window rule.Window) (int64, int64) {
	switch {
	case chargedAt < window.Start-r.Period:
		return 0, 0
	case chargedAt < window.Start:
		return current, 0
	}
	return previous, current
}

func (slidingWindow) raise(l *Limiter, tokens fraction, at int64) {
	previous, current := l.rule.rollWindows(0, tokens.roundUp(), at, l.rule.windowAt(l.now))
	l.previous, l.current = max(l.previous, previous-l.current), max(l.current, current)
}

func (slidingWindow) used(l *Limiter) int64 {
	return l.current + l.rule.weighPrevious(l.previous, l.rule.windowAt(l.now).End-l.now)
}

// weighPrevious returns how much of the previous window's count still applies when the current
// window has left milliseconds to go.
func (r *Rule) weighPrevious(previous, left int64) int64 {
	return multiply(previous, left).divideUp(r.Period)
}

func (slidingWindow) timeUntil(l *Limiter, usage int64) int64 {
	// The weight of one of the two counts has to fall until the total is no more than usage. That
	// weight is 0 at the time gone, so it is low enough somewhat sooner.
	fading, gone := l.previous, l.rule.windowAt(l.now).End
	if l.current > usage {
		fading, gone = l.current, gone+l.period
	} else {
		usage -= l.current
	}
	sooner, _ := multiply(usage, l.period).divide(fading)
	return gone - sooner - l.now
}

func (slidingWindow) charge(l *Limiter, tokens int64) { l.current += tokens }

func (slidingWindow) uncharge(l *Limiter, tokens, spared int64) int64 {
	sparedBefore := max(0, spared-l.current)
	taken := deduct(&l.current, tokens, spared)
	return taken + deduct(&l.previous, tokens-taken, sparedBefore)
}

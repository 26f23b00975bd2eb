package limiter

import "github.com/sluicedb/sluice/engine/rule"

// Counts returns a window limiter's counts.
func (l *Limiter) Counts() (previous, current int64) { return l.previous, l.current }

// Absorb adds usage that another region has reported, or takes it off if tokens is negative. A
// bucket is charged as of now. A window limiter adds the tokens to the window that contains at,
// unless that window no longer counts.
func (l *Limiter) Absorb(tokens, at int64) {
	if l.algorithm == rule.Bucket {
		tokens = min(tokens, MaxUsage-l.used)
		if tokens > 0 {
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

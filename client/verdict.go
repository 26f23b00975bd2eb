package client

import (
	"time"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

// A verdict is what the server last said of a limiter. Its times are in the
// limiters' milliseconds since the Unix epoch, or limiter.Never.
type verdict struct {
	used           int64
	at, restoredAt int64
	// exhausted is set if nothing remained. passesAt is then when a call of this
	// cost could pass, which is how a block shows.
	exhausted      bool
	cost, passesAt int64
}

func newVerdict(cost int64, d Decision, now int64) verdict {
	timeAfter := func(wait time.Duration) int64 {
		if wait == Never {
			return limiter.Never
		}
		return now + wait.Milliseconds()
	}
	v := verdict{used: d.Limit - d.Remaining, at: now, restoredAt: timeAfter(d.Reset), exhausted: d.Remaining == 0, cost: cost}
	if v.exhausted && !d.Allowed {
		v.passesAt = timeAfter(min(d.Wait, d.Reset))
	}
	return v
}

// restore sets a new limiter to the verdict. The limiter's rule is part, which
// is a share of whole, and it gets the same share of what remained. A verdict
// does not say when each token was taken, so all count as taken at its time.
func (v verdict) restore(l *limiter.Limiter, whole rule.Rule, part *limiter.Rule, share float64, now int64) {
	if v.restoredAt <= now {
		return
	}
	at, used := v.at, v.used
	if whole.Algorithm == rule.Fixed {
		// The server's window has not ended, whatever this machine's clock says.
		at = now
	} else if whole.Algorithm.IsBucket() && v.exhausted {
		// Only the time until it is restored shows a debt. That was rounded up.
		debt := float64(v.restoredAt-v.at-1) * float64(whole.Limit) / float64(whole.Period)
		used = max(used, int64(min(debt, limiter.MaxUsage/2)))
	}
	l.Apply(part, at)
	if used = part.Capacity - scale(whole.Capacity-used, share); used > 0 {
		l.Charge(used)
	}
	if _, wait := l.Check(min(v.cost, part.Capacity)); v.passesAt > limiter.After(at, wait) {
		l.Block(v.passesAt)
	}
}

func (v verdict) isStricterThan(other verdict) bool {
	return v.used > other.used || v.used == other.used && v.passesAt > other.passesAt
}

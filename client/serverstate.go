package client

import (
	"time"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

// A serverState is what the server's last decision showed of a limiter. Its times are in
// milliseconds since the Unix epoch, or limiter.Never.
type serverState struct {
	used           int64
	at, restoredAt int64
	// exhausted is set if nothing remained. passesAt is then the time at which a call of this cost
	// could pass. If that is later than the usage explains, the limiter is blocked.
	exhausted      bool
	cost, passesAt int64
}

func newServerState(cost int64, d Decision, now int64) serverState {
	endOf := func(wait time.Duration) int64 {
		if wait == Never {
			return limiter.Never
		}
		return now + wait.Milliseconds()
	}
	s := serverState{used: d.Limit - d.Remaining, at: now, restoredAt: endOf(d.Reset), exhausted: d.Remaining == 0, cost: cost}
	if s.exhausted && !d.Allowed {
		s.passesAt = endOf(min(d.Wait, d.Reset))
	}
	return s
}

// restore gives a new limiter this state. The limiter's rule is part, which is a share of the rule
// whole, and it gets the same share of what remained. A decision does not say when each token was
// taken, so all count as taken at the time of the decision.
func (s serverState) restore(l *limiter.Limiter, whole rule.Rule, part *limiter.Rule, share float64, now int64) {
	if s.restoredAt <= now {
		return
	}
	at, used := s.at, s.used
	if whole.Algorithm == rule.Fixed {
		// The server's window has not ended, whatever this machine's clock says.
		at = now
	} else if whole.Algorithm.IsBucket() && s.exhausted {
		// Remaining is never negative, so a debt shows only in the time until the limiter is
		// restored. The server rounded that time up by at most a millisecond.
		debt := float64(s.restoredAt-s.at-1) * float64(whole.Limit) / float64(whole.Period)
		used = max(used, int64(min(debt, limiter.MaxUsage/2)))
	}
	l.Apply(part, at)
	used = part.Capacity - scale(whole.Capacity-used, share)
	if used > 0 {
		l.Charge(used)
	}
	_, wait := l.Check(min(s.cost, part.Capacity))
	if s.passesAt > limiter.After(at, wait) {
		l.Block(s.passesAt)
	}
}

func (s serverState) isStricterThan(other serverState) bool {
	return s.used > other.used || s.used == other.used && s.passesAt > other.passesAt
}

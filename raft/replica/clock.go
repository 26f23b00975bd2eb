package replica

import (
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/shard"
)

// A clock is a replica's copy of its group's time. The leader's slews towards the
// wall clock and the followers' follow the leader's, so a failover changes no
// quota however the machines' wall clocks differ.
type clock struct {
	*shard.SteadyClock
	// logged is the time of the last entry that was applied or confirmed.
	logged atomic.Int64
	// known is set once the clock is the group's, and no longer this machine's.
	known atomic.Bool
	// followedTerm is the term of the leader whose time it last had.
	followedTerm atomic.Uint64
}

func newClock(wall shard.WallClock) *clock { return &clock{SteadyClock: shard.NewSteadyClock(wall)} }

func (c *clock) loggedTime() time.Duration { return time.Duration(c.logged.Load()) }

// noteLogged takes an entry's time in milliseconds.
func (c *clock) noteLogged(at int64) {
	logged := time.Duration(at) * time.Millisecond
	c.logged.Store(int64(logged))
	c.NotBefore(logged)
}

// Time is part of group.Clock.
func (c *clock) Time() time.Duration {
	if !c.known.Load() {
		return 0
	}
	return c.Now()
}

// FollowTime is part of group.Clock.
func (c *clock) FollowTime(term uint64, at time.Duration) {
	if c.followedTerm.Swap(term) == term {
		c.Follow(at)
		return
	}
	c.Set(max(at, c.loggedTime()))
	c.known.Store(true)
}

// Time returns the group's time, or 0 if the replica has yet to learn it.
func (r *Replica) Time() time.Duration { return r.clock.Time() }

// ClockOffset returns how far the wall clock is ahead of the group's.
func (r *Replica) ClockOffset() time.Duration { return r.clock.Offset() }

// LearnTime gives a replica that has just started another replica's Time. If it
// were elected before it has followed anyone, it would go by its wall clock.
func (r *Replica) LearnTime(at time.Duration) {
	if at != 0 && r.clock.known.CompareAndSwap(false, true) {
		r.clock.Set(max(at, r.clock.loggedTime()))
	}
}

// AdoptWallClock has a leader's clock jump forward to the wall clock. Its
// messages carry the jump to the others.
func (r *Replica) AdoptWallClock() {
	if r.Leads() {
		r.clock.NotBefore(r.config.Wall.Now())
	}
}

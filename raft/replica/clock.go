package replica

import (
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/shard"
)

const (
	// A leader steps the clock once it has been far off for this long. By then
	// no reading is left from before the machine slept, or before a clock was put right.
	stepDelay = ReadingLifetime + 200*time.Millisecond
	// A first leader waits this long for a majority of wall clocks that agree.
	agreementWait = time.Second
	// A node warns when its wall clock is this far from its group's time.
	largeOffset = 2 * time.Second
)

// A clock is a replica's copy of its group's time. The leader keeps its own with the time
// that a majority of wall clocks agree on, and the followers' follow the leader's.
//
// The time has two parts. The steady one travels in the leader's messages. The steps are
// entries in the log, so each replica makes a step just when it moves its keys.
type clock struct {
	steady  *shard.SteadyClock
	stepped atomic.Int64
	// logged is the steady time of the last entry that was applied or confirmed.
	logged atomic.Int64
	// known is set once the steady time is the group's. Until then it only goes on from the log's.
	known atomic.Bool
	// followedTerm is the term of the leader whose time it last had.
	followedTerm atomic.Uint64
	// farSince is when a leader first found the time far from the agreed one, or nil.
	farSince atomic.Pointer[time.Time]

	// waitingSince belongs to the goroutine that campaigns, and warned to the one that calls Upkeep.
	waitingSince time.Time
	warned       bool
}

func newClock(wall shard.WallClock) *clock {
	c := &clock{steady: shard.NewSteadyClock(wall)}
	c.steady.Set(0)
	return c
}

func (c *clock) copyFrom(other *clock) {
	c.steady.Set(other.steady.Now())
	c.stepped.Store(other.stepped.Load())
	c.logged.Store(other.logged.Load())
	c.known.Store(other.known.Load())
}

func (c *clock) steps() time.Duration { return time.Duration(c.stepped.Load()) }

// Now is a shard.Clock.
func (c *clock) Now() time.Duration { return c.steady.Now() + c.steps() }

func (c *clock) notBefore(at time.Duration) { c.steady.NotBefore(at - c.steps()) }

func (c *clock) loggedTime() time.Duration { return time.Duration(c.logged.Load()) + c.steps() }

// noteLogged takes an entry's time in milliseconds.
func (c *clock) noteLogged(at int64) {
	logged := time.Duration(at)*time.Millisecond - c.steps()
	c.logged.Store(int64(logged))
	c.steady.NotBefore(logged)
}

// Time is part of group.Clock.
func (c *clock) Time() time.Duration {
	if !c.known.Load() {
		return 0
	}
	return c.steady.Now()
}

// FollowTime is part of group.Clock.
func (c *clock) FollowTime(term uint64, at time.Duration) {
	if c.followedTerm.Swap(term) == term {
		c.steady.Follow(at)
		return
	}
	c.steady.Set(max(at, time.Duration(c.logged.Load())))
	c.known.Store(true)
}

func (c *clock) stepIsDue() bool {
	since := c.farSince.Load()
	return since != nil && time.Since(*since) > stepDelay
}

// Now returns the group's time, or false if the replica has yet to learn it.
func (r *Replica) Now() (now time.Duration, known bool) { return r.clock.Now(), r.clock.known.Load() }

// Time returns the steady part of the group's time, for LearnTime, or 0 if the replica has yet to learn it.
func (r *Replica) Time() time.Duration { return r.clock.Time() }

// LearnTime gives a replica that has just started another replica's Time. If it were
// elected before it has followed anyone, it would have to judge the downtime by wall clocks.
func (r *Replica) LearnTime(at time.Duration) {
	if at != 0 && !r.clock.known.Load() {
		r.clock.steady.NotBefore(at)
		r.clock.known.Store(true)
	}
}

// ClockOffset returns how far this node's wall clock is ahead of the group's time.
func (r *Replica) ClockOffset() time.Duration {
	if !r.clock.known.Load() {
		return 0
	}
	return r.offsetOf(r.config.Wall.Read())
}

func (r *Replica) offsetOf(span shard.Span) time.Duration {
	return span.Offset(r.clock.steady.At(span.At) + r.clock.steps())
}

// readWalls counts at least the group's voters, since a node that has just started may have an old roster.
func (r *Replica) readWalls() (readings []shard.Span, members int) {
	readings, members = r.config.Walls()
	return readings, max(members, len(r.Voters()))
}

// agreedOffset returns how far the group's time must move to be one that a majority allows.
func (r *Replica) agreedOffset() time.Duration {
	agreed, found := Agree(r.readWalls())
	if !found {
		return 0
	}
	return r.offsetOf(agreed)
}

// startClock reports whether a replica that has been elected has the time, and so may serve.
func (r *Replica) startClock() bool {
	c := r.clock
	if c.known.Load() {
		return true
	}
	if c.waitingSince.IsZero() {
		c.waitingSince = time.Now()
	}
	readings, members := r.readWalls()
	at, found := resumeAt(r.shards.Replayed(), readings, members, time.Since(c.waitingSince) < agreementWait)
	// The report that brought a reading may have brought the group's time too.
	if found && !c.known.Load() {
		c.notBefore(at)
		c.known.Store(true)
	}
	return found
}

// checkClock has a leader slew over a small error, and note a large one for serve to step over.
func (r *Replica) checkClock(leads bool) {
	c := r.clock
	c.steady.CatchUp()
	var offset time.Duration
	if leads {
		offset = r.agreedOffset()
	}
	if offset.Abs() > shard.MostSlewed {
		c.farSince.CompareAndSwap(nil, new(time.Now()))
		return
	}
	if c.farSince.Store(nil); leads {
		c.steady.Slew(offset)
	}

	own := r.ClockOffset()
	isFar := own.Abs() > largeOffset
	if isFar && !c.warned {
		r.logger.Warn("this node's wall clock differs from the group's time, which goes by the majority's", "offset", own.Round(time.Millisecond))
	}
	c.warned = isFar
}

// step is an exclusiveTask that moves the group's time to the agreed one. Its entry moves the keys and
// the clock of every replica, this one too.
func (r *Replica) step(last *leadership) error {
	defer r.clock.farSince.Store(nil)
	by := r.agreedOffset()
	if by.Abs() <= shard.MostSlewed {
		return nil
	}
	var record []byte
	var to int64
	r.shards.Hold(func(now time.Duration) { record, to = shard.NewStep(now, by) })
	r.logger.Warn("the wall clocks of a majority have stepped; following them, and keys keep the time that they had left", "by", by.Round(time.Millisecond))
	return last.propose(wholeEntry, record, to)
}

// noteStep is called while the group's shards and the machine's mutex are held.
func (r *Replica) noteStep(by time.Duration) {
	r.clock.stepped.Add(int64(by))
	// A snapshot that is under way would have some keys moved already, and the log would move them again.
	r.machine.generation.Add(1)
}

// startOver empties the replica, for a state whose clock has made these steps.
func (r *Replica) startOver(stepped time.Duration) {
	r.clock.logged.Store(0)
	r.clock.stepped.Store(int64(stepped))
	r.shards.Clear()
}

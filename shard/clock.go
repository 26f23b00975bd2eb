package shard

import (
	"sync/atomic"
	"time"
)

const (
	// While it corrects an error, the clock runs fast or slow by one part in slewRatio.
	slewRatio = 20
	// MostSlewed is the largest error that a clock corrects by slewing. For a larger one it steps.
	MostSlewed = time.Second
)

// A WallClock tells a machine's time of day. If it is nil, time.Now does.
type WallClock func() time.Time

// Now is a Clock.
func (w WallClock) Now() time.Duration {
	if w == nil {
		w = time.Now
	}
	return time.Duration(w().UnixNano())
}

// Read returns the time as a Span, which allows for the goroutine being held up while it reads.
func (w WallClock) Read() Span {
	asked := time.Now()
	return NewSpan(w.Now(), asked, time.Now())
}

// A Span is a time that is known only within bounds. It holds at one instant of the monotonic clock.
type Span struct {
	Earliest, Latest time.Duration
	At               time.Time
}

// NewSpan returns what is known from a clock that showed a time at some instant between asked and answered.
func NewSpan(shown time.Duration, asked, answered time.Time) Span {
	return Span{shown, shown + answered.Sub(asked), answered}
}

// AsOf returns the span at another instant.
func (s Span) AsOf(at time.Time) Span {
	elapsed := at.Sub(s.At)
	return Span{s.Earliest + elapsed, s.Latest + elapsed, at}
}

// earliestPlausible is the start of the year 2000. A machine whose clock has lost power starts in 1970,
// and a step to that time would move the older charges to before the epoch.
const earliestPlausible = 946_684_800 * time.Second

// Offset returns the least that a time must move to lie within the span. That is 0 if the span is
// before earliestPlausible.
func (s Span) Offset(of time.Duration) time.Duration {
	if s.Latest < earliestPlausible {
		return 0
	}
	return max(s.Earliest, min(of, s.Latest)) - of
}

// A SteadyClock follows the monotonic clock, so that it measures the time that passes
// whatever the wall clock does. Its owner keeps it close to the time of day.
type SteadyClock struct {
	setting atomic.Pointer[clockSetting]
	wall    WallClock
	// boot tells the machine's uptime. It is nil if the wall clock is not the machine's.
	boot *boot
	// seen is what the last call of CatchUp found.
	seen struct {
		time, uptime time.Duration
		at           time.Time
	}
}

// A clockSetting says that the clock showed the time from at the instant start, and that it slews from
// then on until it has gained correction.
type clockSetting struct {
	start            time.Time
	from, correction time.Duration
}

func (c *clockSetting) at(instant time.Time) time.Duration { return c.after(instant.Sub(c.start)) }

func (c *clockSetting) after(elapsed time.Duration) time.Duration {
	most := max(0, elapsed/slewRatio)
	return c.from + elapsed + max(-most, min(c.correction, most))
}

// NewSteadyClock returns a clock that starts at the wall clock's time.
func NewSteadyClock(wall WallClock) *SteadyClock {
	clock := &SteadyClock{wall: wall}
	if wall == nil {
		clock.boot = thisBoot()
	}
	clock.Set(wall.Now())
	return clock
}

// Now is a Clock.
func (c *SteadyClock) Now() time.Duration {
	setting := c.setting.Load()
	return setting.after(time.Since(setting.start))
}

// At returns what the clock reads at an instant close to the present.
func (c *SteadyClock) At(instant time.Time) time.Duration { return c.setting.Load().at(instant) }

// Set makes the clock show the given time.
func (c *SteadyClock) Set(at time.Duration) {
	c.setting.Store(&clockSetting{start: time.Now(), from: at})
}

// NotBefore moves the clock forwards to the given time, if it is behind that.
func (c *SteadyClock) NotBefore(at time.Duration) {
	if c.Now() < at {
		c.Set(at)
	}
}

// Slew has the clock make up an offset, by running a little fast or slow.
func (c *SteadyClock) Slew(offset time.Duration) {
	old, now := c.setting.Load(), time.Now()
	c.setting.CompareAndSwap(old, &clockSetting{now, old.at(now), offset})
}

// Follow keeps the clock in step with another machine's, which showed the time at a moment ago. A
// message can be late but never early, so the clock jumps only forwards.
func (c *SteadyClock) Follow(at time.Duration) {
	c.NotBefore(at)
	c.Slew(at - c.Now())
}

// CatchUp adds the time for which the machine has slept since the last call, which the
// monotonic clock leaves out. One goroutine is to call it several times a second.
func (c *SteadyClock) CatchUp() (slept bool) {
	const shortestSleep = 100 * time.Millisecond
	if c.boot == nil {
		return false
	}
	// In this order, a delay between the readings can only make the clock catch up by less.
	last := c.seen
	c.seen.time, c.seen.uptime, c.seen.at = c.Now(), c.boot.uptime(), time.Now()
	passed := c.seen.uptime - last.uptime
	if slept = !last.at.IsZero() && passed > c.seen.at.Sub(last.at)+shortestSleep; slept {
		// A follower may have had the new time from its leader already, so the sleep is not simply added.
		c.NotBefore(last.time + passed)
		c.seen.time = max(c.seen.time, last.time+passed)
	}
	return slept
}

// move steps the clock. Only the goroutine that calls CatchUp may call it.
func (c *SteadyClock) move(by time.Duration) {
	c.Set(c.Now() + by)
	c.seen.time += by
}

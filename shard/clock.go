package shard

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	slewInterval = 100 * time.Millisecond
	// While it catches up, the clock runs fast or slow by one part in this many.
	slewRatio = 20
	// An offset is logged when it grows past this.
	largeOffset = 2 * time.Second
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

// A SteadyClock follows the monotonic clock and slews towards the wall clock,
// so that a step of the wall clock neither resets nor freezes a quota.
type SteadyClock struct {
	wall   WallClock
	course atomic.Pointer[course]
	// wasFar is whether the last Check found the wall clock far off.
	wasFar bool
}

// A course says that the clock read from at the instant start, and that it is
// to make up correction from then on.
type course struct {
	start            time.Time
	from, correction time.Duration
}

func (c *course) after(elapsed time.Duration) time.Duration {
	most := elapsed / slewRatio
	return c.from + elapsed + max(-most, min(c.correction, most))
}

// NewSteadyClock returns a clock that starts at the wall clock's time.
func NewSteadyClock(wall WallClock) *SteadyClock {
	clock := &SteadyClock{wall: wall}
	clock.Set(wall.Now())
	return clock
}

// Offset returns how far the wall clock is ahead of this one.
func (c *SteadyClock) Offset() time.Duration { return c.wall.Now() - c.Now() }

// NotBefore moves a clock that is behind at up to it, as when the wall clock was
// set back while the node was down.
func (c *SteadyClock) NotBefore(at time.Duration) {
	if c.Now() < at {
		c.Set(at)
	}
}

// Set makes the clock read at.
func (c *SteadyClock) Set(at time.Duration) { c.course.Store(&course{start: time.Now(), from: at}) }

// Now is a Clock.
func (c *SteadyClock) Now() time.Duration {
	course := c.course.Load()
	return course.after(time.Since(course.start))
}

// steer sets a course from the instant now towards a target that the clock should then have read.
func (c *SteadyClock) steer(now time.Time, target time.Duration) {
	old := c.course.Load()
	from := old.after(now.Sub(old.start))
	c.course.CompareAndSwap(old, &course{now, from, target - from})
}

// Follow keeps the clock with another machine's, which read at a moment ago. A
// message can be late but never early, so the clock jumps only forwards.
func (c *SteadyClock) Follow(at time.Duration) {
	c.NotBefore(at)
	c.steer(time.Now(), at)
}

// Check logs when the wall clock has moved far from this one, and slews towards it if told to.
func (c *SteadyClock) Check(slew bool, log *slog.Logger) {
	now, wall := time.Now(), c.wall.Now()
	if slew {
		c.steer(now, wall)
	}
	offset := wall - c.Now()
	isFar := offset.Abs() > largeOffset
	if isFar && !c.wasFar {
		log.Warn("the wall clock has stepped; limiters keep their own time and catch up slowly", "offset", offset)
	}
	c.wasFar = isFar
}

// Slew keeps the clock close to the wall clock until ctx is done.
func (c *SteadyClock) Slew(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(slewInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			c.Check(true, log)
		}
	}
}

package journal

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// Callers do not wait behind a write that has taken this long, but get a ticket.
	slowWrite = 50 * time.Millisecond
	// A disk that keeps a write or a sync waiting for this long counts as hanging.
	hangTime     = 2 * time.Second
	hangInterval = 100 * time.Millisecond
)

var errHanging = errors.New("it does not answer")

var processStart = time.Now()

// A stopwatch tells how long the operation that is under way has taken so far.
type stopwatch struct {
	// began is the process's age when it began, or 0 while there is none.
	began atomic.Int64
}

func (s *stopwatch) start() { s.began.Store(int64(time.Since(processStart))) }
func (s *stopwatch) stop()  { s.began.Store(0) }

// startWith makes the stopwatch run from the time at which another was started.
func (s *stopwatch) startWith(other *stopwatch) { s.began.Store(other.began.Load()) }

func (s *stopwatch) elapsed() time.Duration {
	began := s.began.Load()
	if began == 0 {
		return 0
	}
	return time.Since(processStart) - time.Duration(began)
}

// Stalled returns how long the disk has kept a write or a sync waiting, or 0 if none is under way.
func (j *Journal) Stalled() time.Duration { return max(j.writeWatch.elapsed(), j.syncWatch.elapsed()) }

// watchForHangs fails the journal while the disk hangs, so that waiting commits get an error and reads go on.
func (j *Journal) watchForHangs(ctx context.Context) {
	// A sync also seems to take long if the whole process is paused meanwhile. So only the time in which
	// this goroutine has kept running counts against the disk.
	var seenStalled time.Duration
	every(ctx, hangInterval, func() error {
		seenStalled = min(seenStalled+hangInterval, j.Stalled())
		if seenStalled > hangTime {
			j.queue.Fail(j.fail(errHanging))
		}
		return nil
	})
}

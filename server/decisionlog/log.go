// Package decisionlog writes the events of a node's calls to a file, as lines of JSON.
//
// A call never waits for the log. Its batch copies the events to a bounded queue, and
// one goroutine sums them and writes once a second. What finds no room in the queue,
// the sums or the file is dropped and counted.
package decisionlog

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/internal/wakeup"
)

const (
	interval = time.Second
	// wakeSize is how much the queue may hold before the writer is woken ahead of its time.
	wakeSize = 256 << 10
	// shedSize is how much the queue may hold before calls stop making events of their denials.
	shedSize = 4<<20 - wakeSize
	// closeTime is how long a node that stops waits for a disk that hangs.
	closeTime = 2 * time.Second
)

// queueSize returns how full the queue may be for an event. A flood of denials thus
// leaves room for thresholds and penalties, and those for the changes that users order.
func queueSize(kind event.Kind) int {
	switch kind {
	case event.Denied, event.ShadowDenied:
		return 4 << 20
	case event.Threshold, event.Penalized:
		return 5 << 20
	}
	return 8 << 20
}

// A Log is safe for concurrent use.
type Log struct {
	mutex sync.Mutex
	queue []byte
	// shedding is set while the queue has no room for denials, and for the rest of a second whose sums are
	// flooded. Calls then only count their denials. It changes under the mutex.
	shedding atomic.Bool

	wake, reopen wakeup.Signal
	stop         context.CancelFunc
	stopped      chan struct{}

	written, dropped atomic.Int64
}

// Open starts to append to a file, which it creates if need be.
func Open(path string, log *slog.Logger) (*Log, error) {
	out := &file{path: path, log: log}
	if err := out.open(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Log{wake: wakeup.NewSignal(), reopen: wakeup.NewSignal(), stop: stop, stopped: make(chan struct{})}
	go l.run(ctx, out)
	return l, nil
}

// ShedsDenials reports whether denials are being dropped.
func (l *Log) ShedsDenials() bool { return l.shedding.Load() }

// Add copies a batch's events.
func (l *Log) Add(events *event.Buffer) {
	dropped := events.Dropped
	if len(events.Records) > 0 {
		dropped += l.enqueue(events.Records)
	}
	if dropped > 0 {
		l.dropped.Add(dropped)
	}
}

// enqueue returns how many of the events had no room.
func (l *Log) enqueue(records []byte) (dropped int64) {
	l.mutex.Lock()
	shedding := l.shedding.Load()
	if !shedding && len(l.queue)+len(records) <= queueSize(event.Denied) {
		l.queue = append(l.queue, records...)
	} else {
		for record := range event.Each(records) {
			if kind := record.Kind(); len(l.queue)+len(record) <= queueSize(kind) && (!shedding || !kind.IsDenial()) {
				l.queue = append(l.queue, record...)
			} else {
				dropped += record.Count()
			}
		}
	}
	size := len(l.queue)
	if size >= shedSize {
		l.shedding.Store(true)
	}
	l.mutex.Unlock()
	if size >= wakeSize {
		l.wake.Send()
	}
	return dropped
}

// Reopen has the log go on in the file that is now at its path.
func (l *Log) Reopen() { l.reopen.Send() }

// Counts returns how many events have been written and dropped. A line with a count stands for that many.
func (l *Log) Counts() (written, dropped int64) { return l.written.Load(), l.dropped.Load() }

// Close writes what is left, unless the disk hangs.
func (l *Log) Close() {
	l.stop()
	select {
	case <-l.stopped:
	case <-time.After(closeTime):
	}
}

func (l *Log) run(ctx context.Context, out *file) {
	defer close(l.stopped)
	defer out.close()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	pending := newSums()
	var taken []byte
	for stopping := false; !stopping; {
		isDue := false
		select {
		case <-l.wake:
		case <-l.reopen:
			out.reopen()
		case <-ticker.C:
			isDue = true
			out.follow()
		case <-ctx.Done():
			stopping = true
		}
		l.mutex.Lock()
		taken, l.queue = l.queue, taken[:0]
		l.shedding.Store(pending.isFlooded() && !isDue)
		l.mutex.Unlock()
		l.dropped.Add(pending.add(taken))
		if isDue || stopping || pending.isFull() {
			written, dropped := out.write(pending.records)
			l.written.Add(written)
			l.dropped.Add(dropped)
			pending.reset()
		}
	}
}

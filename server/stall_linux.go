package server

import (
	"time"
)

// A lone node's loop writes to the journal itself, since waking another goroutine
// for that would cost more than the write. If the disk hangs, that write does too.
// So a loop that is stuck there is left behind, and another goroutine carries on.

// stallTime is how long a loop may wait for a write before that happens.
const stallTime = 100 * time.Millisecond

// commit is worker.commit. It reports superseded if another goroutine has become
// the loop meanwhile, and the caller must then touch nothing of it any more.
func (l *loop) commit(w *worker) (done, superseded bool) {
	l.commits.Add(1)
	l.committing.Store(w)
	if done = w.commit(); l.committing.CompareAndSwap(w, nil) {
		return done, false
	}
	notify := w.notify
	w.batch.Watch(notify)
	// From here on the worker is the new loop's.
	w.stuck.Store(false)
	notify()
	return false, true
}

// watchForStalls runs until the loop has ended.
func (l *loop) watchForStalls() {
	ticker := time.NewTicker(stallTime)
	defer ticker.Stop()
	for seen := int64(-1); ; {
		select {
		case <-l.ended:
			return
		case <-ticker.C:
		}
		w, commits := l.committing.Load(), l.commits.Load()
		if w != nil && commits == seen {
			l.supersede(w)
		}
		seen = commits
	}
}

func (l *loop) supersede(w *worker) {
	// The worker is marked first, for its goroutine may return at any moment.
	if w.stuck.Store(true); !l.committing.CompareAndSwap(w, nil) {
		w.stuck.Store(false)
		l.notify(w)
		return
	}
	go func() {
		l.park(w)
		if l.receive() {
			l.serve()
		}
	}()
}

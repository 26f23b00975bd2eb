package server

import (
	"runtime"
	"time"

	"github.com/sluicedb/sluice/shard/commit"
)

// A lone node's loop writes to the journal itself, since waking another goroutine
// for that would cost more than the write. If the disk hangs, that write does too.
// So a goroutine that is stuck there is left behind, and another one becomes the
// loop. It commits the same batch again, and the journal, which has noticed the
// slow write by then, gives it a ticket in place of making it wait.

// stallTimeout is how long a loop may wait for a write before that happens.
const stallTimeout = 100 * time.Millisecond

// commitTo is log.Commit, but ends the goroutine if another has become the loop meanwhile.
func (l *loop) commitTo(log commit.Log, callers int) *commit.Ticket {
	l.commits++
	number := l.commits
	l.committing.Store(number)
	ticket := log.Commit(callers)
	if !l.committing.CompareAndSwap(number, 0) {
		runtime.Goexit()
	}
	return ticket
}

// watchForStalls runs until the loop has ended.
func (l *loop) watchForStalls() {
	ticker := time.NewTicker(stallTimeout)
	defer ticker.Stop()
	for seen := int64(0); ; seen = l.committing.Load() {
		select {
		case <-l.ended:
			return
		case <-ticker.C:
		}
		if seen != 0 && l.committing.CompareAndSwap(seen, 0) {
			go func() {
				l.commit()
				l.receive()
				l.serve()
			}()
		}
	}
}

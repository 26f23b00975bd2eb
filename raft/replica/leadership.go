package replica

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/shard/commit"
)

const (
	// With AckLeader, replies wait once the log is this far behind.
	maxAckLag = 100 * time.Millisecond
	// A commit that takes this long fails its callers, and no more calls run until it ends.
	overdue = 2 * time.Second

	maxKeptRecords = 8 << 20
)

// ErrUnconfirmed means that a majority may or may not come to have a change.
var ErrUnconfirmed = errors.New("the group's leader could not reach a majority")

// A leadership is an unbroken period in which a replica leads and serves calls. It is the commit.Log
// of those calls.
type leadership struct {
	replica *Replica
	term    uint64
	queue   *commit.Queue
	stuck   atomic.Bool
	// ended is closed when the leadership is over.
	ended chan struct{}

	mutex sync.Mutex
	// records gathers changes, while sending is set if earlier ones are on their way to a majority.
	records []byte
	sending bool

	// These belong to the goroutine that sends.
	sequence uint64
	spare    []byte
}

func (l *leadership) Append(records []byte, _ int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.records = append(l.records, records...)
}

// Commit makes reads wait too. Their commit writes nothing, but shows that no other node has become
// the leader meanwhile.
func (l *leadership) Commit(callers int) *commit.Ticket {
	ticket, backlog := l.queue.Join(callers)
	if resolved, _ := ticket.Outcome(); l.replica.config.AckLeader && !resolved && backlog < maxAckLag {
		return nil
	}
	return ticket
}

func (l *leadership) Err() error { return nil }

// failIfOverdue fails the callers of a commit that takes too long, as when the followers answer
// heartbeats but their disks are slow. No more calls run until it ends, since they would only pile up
// behind it.
func (l *leadership) failIfOverdue() {
	isOverdue := l.queue.Backlog() > overdue
	if l.stuck.Store(isOverdue); isOverdue {
		l.queue.Fail(ErrUnconfirmed)
	}
}

// send commits all that has run. With logTime it writes an entry even if nothing has changed.
func (l *leadership) send(logTime bool) error {
	var records []byte
	var now int64
	l.replica.shards.Hold(func(at time.Duration) {
		l.queue.Begin()
		l.mutex.Lock()
		defer l.mutex.Unlock()
		records, l.records, now = l.records, l.spare, at.Milliseconds()
		l.sending = len(records) > 0
	})
	var err error
	if len(records) > 0 || logTime {
		err = l.propose(wholeEntry, records, now)
	} else {
		err = l.replica.Confirm(l.term)
	}
	if err != nil {
		return err
	}

	l.mutex.Lock()
	l.sending = false
	l.mutex.Unlock()
	if l.spare = records[:0]; cap(records) > maxKeptRecords {
		l.spare = nil
	}
	l.queue.End(nil)
	return nil
}

func (l *leadership) propose(kind entryKind, records []byte, now int64) error {
	var proposals []group.Proposal
	for more := true; more; l.sequence++ {
		e := entry{kind: kind, term: l.term, sequence: l.sequence, time: now, records: records[:min(len(records), maxEntryRecords)]}
		if records = records[len(e.records):]; len(records) > 0 {
			e.kind = continuedEntry
		}
		proposals, more = append(proposals, l.replica.Propose(e.encode())), len(records) > 0
	}
	for _, proposal := range proposals {
		if _, refusal, err := proposal.Wait(); err != nil || refusal != nil {
			return errors.Join(err, refusal)
		}
	}
	return nil
}

// endLeadership stops serving, and reports whether changes have run that the log may not have. The
// machine's mutex must be held.
func (r *Replica) endLeadership() (unconfirmed bool) {
	l := r.leadership.Load()
	if l == nil {
		return false
	}
	r.shards.StopServing()
	r.leadership.Store(nil)
	l.queue.Close(ErrUnconfirmed)
	close(l.ended)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.sending || len(l.records) > 0
}

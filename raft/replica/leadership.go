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

// A leadership is one spell in which a replica serves calls. It is their commit.Log.
type leadership struct {
	replica *Replica
	term    uint64
	queue   *commit.Queue
	stuck   atomic.Bool
	// ended is closed when the spell is over.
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

// Commit gives reads a ticket too: that it is confirmed shows that no one else led meanwhile.
func (l *leadership) Commit(callers int) *commit.Ticket {
	ticket, backlog := l.queue.Join(callers)
	if resolved, _ := ticket.Outcome(); l.replica.config.AckLeader && !resolved && backlog < maxAckLag {
		return nil
	}
	return ticket
}

func (l *leadership) Err() error { return nil }

// failIfOverdue is for followers that answer heartbeats but take no entries, as
// when their disks are slow. More calls would only pile up behind that commit.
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

// endLeadership reports whether it leaves changes unconfirmed. The machine's mutex must be held.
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

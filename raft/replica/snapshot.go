package replica

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard/frame"
)

// A snapshot is the Position at which its scan began, and then records. The scan
// sees later changes too, which does no harm once the log after that position is
// replayed over it. No replica serves before.

// ErrOvertaken means that a snapshot was given up for a reason that soon passes.
var ErrOvertaken = errors.New("the group's state was replaced, or is half way through a large change")

// Snapshot replaces the replica's snapshot, unless nothing has been applied since.
func (r *Replica) Snapshot() error {
	m := &r.machine
	committed := r.AppliedIndex()
	m.mutex.Lock()
	position, generation, halfApplied := m.Position, m.generation.Load(), m.partial != nil
	position.End, position.Stepped = r.Extent().End, r.clock.steps()
	m.mutex.Unlock()
	if halfApplied {
		return ErrOvertaken
	}
	isCurrent := func() bool { return m.generation.Load() == generation }

	return r.log.Snapshot(position.Index, committed, NewSource(position, func(sink frame.Sink) error {
		err := r.shards.Scan(r.open, func(records []byte, at int64) error {
			if !isCurrent() {
				return ErrOvertaken
			}
			return sink(records, at)
		})
		// On a leader, the scan may have seen changes that the log does not have yet.
		if lead := r.leadership.Load(); lead != nil && err == nil {
			ticket, _ := lead.queue.Join(0)
			err = ticket.Wait()
		}
		// A leader that has just stepped down holds this until it has taken them back.
		m.mutex.Lock()
		defer m.mutex.Unlock()
		if !isCurrent() {
			return ErrOvertaken
		}
		return err
	}))
}

// NewSource returns the content of a snapshot with the records that scan gives.
func NewSource(position Position, scan func(frame.Sink) error) store.Source {
	return func(sink frame.Sink) (latest int64, err error) {
		encoded, _ := json.Marshal(position) // it has only numbers
		if err := sink(encoded, 0); err != nil {
			return 0, err
		}
		err = scan(func(records []byte, at int64) error {
			latest = max(latest, at)
			return sink(records, at)
		})
		return latest, err
	}
}

// NewFirstSource is NewSource for a group that is founded with a state.
func NewFirstSource(end int, scan func(frame.Sink) error) store.Source {
	return NewSource(firstPosition(end), scan)
}

// reload replaces the state with that of the snapshot and of the log up to an
// index, which must be committed.
func (m *machine) reload(index uint64) (err error) {
	m.generation.Add(1)
	m.replica.startOver(0)
	m.cursor, err = m.load(m.replica.log, index)
	return err
}

// load replays a group's snapshot, and its log up to an index. That may be the
// group that this one was split off, of whose records only its own shards' count.
func (m *machine) load(log *store.Log, index uint64) (c cursor, err error) {
	var loaded uint64
	if origin := log.State().Origin; origin != nil {
		_, err = m.load(log.Store().Log(origin.Parent), origin.Index)
		c.Position, loaded = firstPosition(m.replica.Extent().End), store.FirstEntry.Index
	} else {
		loaded, err = log.ReadSnapshot(m.snapshotSink(&c.Position))
	}
	if err != nil {
		return c, err
	}
	err = log.Commands(loaded, index, func(index, term uint64, command []byte) error {
		// The replica's shards already reflect every split up to here.
		switch e, complete, refusal := c.advance(index, term, command); {
		case complete && e.kind != splitEntry:
			return m.replay(e.records, e.time)
		case !errors.Is(refusal, errRejected):
			return refusal
		}
		return nil
	})
	return c, err
}

func (m *machine) snapshotSink(position *Position) frame.Sink {
	isFirst := true
	return func(records []byte, at int64) error {
		if !isFirst {
			// A scan's times are not those of a position in the log, so nothing is reclaimed by them.
			m.replica.clock.notBefore(time.Duration(at) * time.Millisecond)
			return m.replica.shards.Replay(records, at)
		}
		isFirst = false
		err := json.Unmarshal(records, position)
		if err == nil {
			m.shrink(position.End)
			m.replica.startOver(position.Stepped)
		}
		return err
	}
}

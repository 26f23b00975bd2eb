package replica

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/store"
)

// machine is the replica's group.Machine.
type machine struct {
	replica *Replica
	// generation changes when the state is replaced or cut, which voids a snapshot under way.
	generation atomic.Int64

	mutex sync.Mutex
	cursor
	// leadsNext is set while this node waits for its own split, after which it should lead the new group.
	leadsNext bool
}

// Apply returns nil if it accepts the entry.
func (m *machine) Apply(index, term uint64, data []byte) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	r := m.replica
	if lead := r.leadership.Load(); lead != nil && term != lead.term {
		m.stepDown()
	}
	// A state that is about to be thrown away may already lack entries.
	if r.open.Err() != nil || r.log.Store().Err() != nil {
		return errRejected
	}
	e, complete, err := m.advance(index, term, data)
	switch {
	case !complete:
	case e.kind == splitEntry:
		err = m.split(index, e)
	case r.Leads():
		r.clock.noteLogged(e.time)
	default:
		err = m.replay(e.records, e.time)
	}
	if err != nil && !errors.Is(err, errRejected) {
		// To go on would be to serve a state that differs from the other replicas'.
		panic(fmt.Errorf("cannot apply entry %d of the Raft log: %w", index, err))
	}
	return err
}

func (m *machine) replay(records []byte, at int64) error {
	if err := m.replica.shards.Replay(records, at); err != nil {
		return err
	}
	m.replica.clock.noteLogged(at)
	return nil
}

// Restore is part of group.Machine.
func (m *machine) Restore() error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.replica.endLeadership()
	return m.replica.log.Store().Fail(m.reload(0))
}

// split hands shards over to a new group. Every replica does so at the same
// index, so the new group's replicas start out alike, and nothing is copied.
func (m *machine) split(index uint64, e entry) error {
	var split Split
	if err := json.Unmarshal(e.records, &split); err != nil {
		return err
	}
	r, old := m.replica, m.replica.Extent()
	// This replica has been here before a restart, or was made after the split.
	if old.End <= split.First {
		return nil
	}
	m.generation.Add(1)
	self, forked := r.config.Member(r.log).Self, false
	var log *store.Log
	if old.End == split.End && slices.Contains(split.Voters, self) {
		log, forked = r.log.Fork(split.Group, split.First, index, group.Configuration(split.Voters))
	}
	if !forked {
		// If the new group counts on this node, its leader will send a snapshot.
		m.shrink(split.First)
		r.config.OnSplit(split, nil)
		return nil
	}

	added := newReplica(r.config, log, command.Extent{Group: split.Group, First: split.First, End: split.End})
	added.machine.Position = firstPosition(split.End)
	added.clock.copyFrom(r.clock)
	added.shards = r.shards.Split(split.Group, split.First, added.clock.Now, added.clock.loggedTime)
	added.shards.OnStep(added.noteStep)
	r.extent.Store(&command.Extent{Group: old.Group, First: old.First, End: split.First})
	if err := added.Start(); err != nil {
		return err
	}
	if r.config.OnSplit(split, added); m.leadsNext {
		go added.Campaign()
	}
	return nil
}

// firstPosition is that of a group which starts with a state that no entry of its own has made.
func firstPosition(end int) Position {
	return Position{Index: store.FirstEntry.Index, Version: entryVersion, End: end}
}

// shrink gives up the shards from end on.
func (m *machine) shrink(end int) {
	r, extent := m.replica, m.replica.Extent()
	if end >= extent.End {
		return
	}
	// It is on disk first, since another replica may then take the shards.
	_ = r.log.Update(func(s *store.State) { s.End = end }) // an error has failed the store
	extent.End = end
	r.extent.Store(&extent)
	r.shards.Shrink(end)
}

func (m *machine) stopLeading() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.stepDown()
}

// stepDown ends a leadership, and takes back what it ran but the log may not
// have. The mutex must be held.
func (m *machine) stepDown() {
	r := m.replica
	if !r.endLeadership() {
		return
	}
	if m.generation.Add(1); r.open.Err() != nil || r.log.Store().Err() != nil {
		return
	}
	r.logger.Info("lost the lead with changes unconfirmed; rebuilding the group from its log")
	// A checkpoint that comes meanwhile can take entries away.
	const attempts = 3
	var err error
	for attempt, target := 0, m.Index; attempt < attempts; attempt++ {
		if err = m.reload(target); err == nil {
			return
		}
	}
	_ = r.log.Store().Fail(fmt.Errorf("cannot rebuild a group: %w", err))
}

package store

import (
	"encoding/json"
	"errors"
	"os"

	"github.com/hashicorp/raft"
)

// State is what a node keeps of a group, beside its entries and its snapshot.
// It outlives the node's replica, so a node never forgets a vote.
type State struct {
	// Hosted is set while the node has a replica. Its shards are from First up to, but not including, End.
	Hosted     bool
	First, End int

	Term, VoteTerm uint64
	Vote           []byte
	// Promised is the last entry of a replica that was dropped. A peer that has
	// missed the removal still asks for this node's vote, and with that of an empty
	// replica it could be elected and undo what has been committed since. So the
	// node does not vote until its log has come this far again.
	Promised EntryID

	// SnapshotIndex is that of the group's snapshot, by which a missing file is noticed.
	SnapshotIndex uint64
	// Origin is set from a split until the new group's first snapshot.
	Origin *Origin `json:",omitempty"`
}

// An Origin stands in for a snapshot: the group began with its share of the
// parent's state as of an index. So a split need not wait for any copying. The
// parent keeps its own snapshot and log as they are for as long as that lasts.
type Origin struct {
	Parent        int
	Index         uint64
	Configuration raft.Configuration
}

// FirstEntry is where the log of a group that starts with a state goes on from.
// At index 1, a leader would take it that a new member can start from the log
// alone, and would never send it that state.
var FirstEntry = EntryID{Term: 1, Index: 2}

func (o *Origin) meta() snapshotMeta {
	return snapshotMeta{EntryID: FirstEntry, Configuration: o.Configuration, ConfigurationIndex: FirstEntry.Index}
}

// State returns the group's state.
func (l *Log) State() State {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.state
}

// Update changes the group's state, and returns once that is on disk.
func (l *Log) Update(change func(*State)) error {
	l.mutex.Lock()
	change(&l.state)
	l.store.write(l.stateRecord())
	l.mutex.Unlock()
	return l.store.Sync()
}

func (l *Log) stateRecord() record {
	data, _ := json.Marshal(l.state) // it has only strings, numbers and booleans
	return record{kind: stateRecord, group: l.group, data: data}
}

// Fork gives the shards from first on to a new group, as of an entry of this one.
// It reports false, and changes nothing, if the state as of that entry is gone.
func (l *Log) Fork(group, first int, index uint64, configuration raft.Configuration) (child *Log, forked bool) {
	child = l.store.Log(group)
	l.store.mutex.Lock()
	defer l.store.mutex.Unlock()
	l.mutex.Lock()
	defer l.mutex.Unlock()
	child.mutex.Lock()
	defer child.mutex.Unlock()
	if l.snapshot.Index >= index {
		return nil, false
	}
	origin := &Origin{l.group, index, configuration}
	child.state.Hosted, child.state.First, child.state.End, child.state.Origin = true, first, l.state.End, origin
	child.state.Term, child.snapshot, l.state.End = max(child.state.Term, FirstEntry.Term), origin.meta(), first
	// One append is kept whole or not at all.
	l.store.journal.Append(child.stateRecord().appendTo(l.stateRecord().appendTo(nil)), 0)
	return child, true
}

// ErrPinned means that a group which was split off has yet to take its first snapshot.
var ErrPinned = errors.New("a new group still relies on this one's snapshot and log")

// isPinned needs the store's lock, and no Log's.
func (l *Log) isPinned() bool {
	for _, other := range l.store.logs {
		if origin := other.State().Origin; origin != nil && origin.Parent == l.group {
			return true
		}
	}
	return false
}

// Pinned reports whether Drop would fail with ErrPinned.
func (l *Log) Pinned() bool {
	l.store.mutex.Lock()
	defer l.store.mutex.Unlock()
	return l.isPinned()
}

// Drop deletes the entries and the snapshot of a replica that has stopped.
func (l *Log) Drop() error {
	if l.Pinned() {
		return ErrPinned
	}
	l.mutex.Lock()
	if last := l.lastEntry(); l.state.Promised.Before(last) {
		l.state.Promised = last
	}
	l.state.Hosted, l.state.SnapshotIndex, l.state.Origin, l.snapshot = false, 0, nil, snapshotMeta{}
	l.truncate(0)
	l.store.journal.Append(record{kind: truncateRecord, group: l.group}.appendTo(l.stateRecord().appendTo(nil)), 0)
	l.mutex.Unlock()
	if err := l.store.Sync(); err != nil {
		return err
	}
	if err := os.Remove(l.snapshotPath()); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// The library's keys in its stable store.
const (
	termKey     = "CurrentTerm"
	voteTermKey = "LastVoteTerm"
)

// GetUint64 is part of raft.StableStore.
func (l *Log) GetUint64(key []byte) (uint64, error) {
	if string(key) == termKey {
		return l.State().Term, nil
	}
	return l.State().VoteTerm, nil
}

// Get is part of raft.StableStore. Its only key is that of the candidate who got the last vote.
func (l *Log) Get([]byte) ([]byte, error) { return l.State().Vote, nil }

var errMayNotVote = errors.New("this replica has yet to regain what it once acknowledged")

// SetUint64 is part of raft.StableStore. The library gives a vote's term and
// then its candidate, and a crash must not keep one without the other. So the
// term waits for Set. The library casts no vote that it cannot store.
func (l *Log) SetUint64(key []byte, value uint64) error {
	if string(key) == voteTermKey {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		if l.pendingVote = value; l.lastEntry().Before(l.state.Promised) {
			return errMayNotVote
		}
	} else if value != l.State().Term {
		_ = l.Update(func(s *State) { s.Term = value }) // an error has failed the store, and would panic the library
	}
	return nil
}

// Set is part of raft.StableStore.
func (l *Log) Set(_, candidate []byte) error {
	return l.Update(func(s *State) { s.VoteTerm, s.Vote = l.pendingVote, candidate })
}

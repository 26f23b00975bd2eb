package store

import (
	"errors"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sluicedb/sluice/shard/frame"
)

// The groups share the journal, so they shorten it together. When it is due,
// each takes a snapshot, and then the older half of the journal is retired. The
// newer half stays, so that a follower which is installing the previous snapshot
// can go on from it.

// entryCost is what an entry weighs beyond its bytes, in memory and in a replay.
const entryCost = 256

func (s *Store) noteBoundary(position int64) {
	const leastGap = 4 << 10
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.boundaries) == 0 || position >= s.boundaries[len(s.boundaries)-1]+leastGap {
		s.boundaries = append(s.boundaries, position)
	}
}

func (s *Store) measure() (journalBytes, snapshotBytes, entries int64) {
	for _, l := range s.Logs() {
		l.mutex.Lock()
		snapshotBytes, entries = snapshotBytes+l.snapshot.size, entries+int64(len(l.slots))
		l.mutex.Unlock()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.journal.Position() - s.boundaries[0], snapshotBytes, entries
}

// CheckpointDue reports whether the groups should take snapshots, for Checkpoint to follow.
func (s *Store) CheckpointDue() bool {
	journalBytes, snapshotBytes, entries := s.measure()
	half := (journalBytes + entries*entryCost) / 2
	if s.disk.CheckpointSize != 0 {
		return half >= s.disk.CheckpointSize
	}
	return frame.SnapshotDue(half, snapshotBytes)
}

// Checkpoint retires the older half of the journal. Entries in it that no
// snapshot covers are written again, so a group that is stuck pins nothing.
func (s *Store) Checkpoint() error {
	s.mutex.Lock()
	kept, _ := slices.BinarySearch(s.boundaries, (s.boundaries[0]+s.journal.Position())/2)
	kept = min(kept, len(s.boundaries)-1)
	start := s.boundaries[kept]
	s.mutex.Unlock()

	var states []byte
	for _, l := range s.Logs() {
		if err := l.leave(start); err != nil {
			return err
		}
		l.mutex.Lock()
		states = l.stateRecord().appendTo(states)
		l.mutex.Unlock()
	}
	if err := s.Err(); err != nil {
		return err
	}
	if err := s.journal.Retire(start, states); err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.boundaries = slices.Delete(s.boundaries, 0, kept)
	return nil
}

// leave has the log keep nothing before a position.
func (l *Log) leave(position int64) error {
	const copiedPerSync = 8 << 20
	l.mutex.Lock()
	covered, last := l.snapshot.Index, l.lastEntry().Index
	l.mutex.Unlock()
	for index, copied := covered+1, 0; index <= last; index++ {
		var entry raft.Log
		old, _, err := l.find(index, &entry)
		if err != nil || !old.liesBefore(position) {
			continue
		}
		if err := l.Read(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			continue
		} else if err != nil {
			return err
		}
		l.rewrite(old, record{entryRecord, entry.Type, l.group, index, entry.Term, entry.Data})
		if copied += len(entry.Data); copied > copiedPerSync {
			copied = 0
			_ = l.store.Sync() // Checkpoint finds the failure
		}
	}

	l.mutex.Lock()
	defer l.mutex.Unlock()
	for i, s := range slices.Backward(l.slots) {
		if s.liesBefore(position) {
			l.first, l.slots = l.first+uint64(i)+1, slices.Clone(l.slots[i+1:])
			break
		}
	}
	if len(l.cache) > len(l.slots) {
		l.cache, l.cacheSize = nil, 0
	}
	return nil
}

// liesBefore takes the start of a frame. An entry with no data, at the end of the frame before, has that very position.
func (s slot) liesBefore(frameStart int64) bool { return s.position <= frameStart }

// rewrite does nothing if the entry has been replaced since it was read.
func (l *Log) rewrite(old slot, r record) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.has(r.index) && *l.slot(r.index) == old {
		l.slot(r.index).position = l.store.write(r)
	}
}

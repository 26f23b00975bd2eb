package store

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/sluicedb/sluice/shard/frame"
	"github.com/sluicedb/sluice/shard/journal"
)

// The latest entries stay in memory, for the followers and for the state machine.
const (
	cachedEntries = 128
	cachedBytes   = 4 << 20
)

// An EntryID names an entry of a group's log.
type EntryID struct{ Term, Index uint64 }

// Compare is the order in which elections rank logs, by their last entries.
func (e EntryID) Compare(other EntryID) int {
	return cmp.Or(cmp.Compare(e.Term, other.Term), cmp.Compare(e.Index, other.Index))
}

// Before reports whether a log that ends with e ranks below one that ends with other.
func (e EntryID) Before(other EntryID) bool { return e.Compare(other) < 0 }

// A Log is one group's view of the store. It is that group's raft.LogStore,
// raft.StableStore and raft.SnapshotStore.
type Log struct {
	store *Store
	group int

	mutex sync.Mutex
	state State
	// slots say where the entries are, from the index first on.
	first uint64
	slots []slot
	// cache has the data of the last few entries.
	cache     [][]byte
	cacheSize int
	snapshot  snapshotMeta
	// pendingVote is the term of a vote whose candidate the library has yet to give.
	pendingVote uint64
}

// A slot has no pointer, so the collector need not look at a long log.
type slot struct {
	position       int64
	term           uint64
	size, checksum uint32
	entryType      raft.LogType
}

func newSlot(r record, position int64) slot {
	return slot{position, r.term, uint32(len(r.data)), crc32.Checksum(r.data, castagnoli), r.entryType}
}

// Group returns the number of the log's group.
func (l *Log) Group() int { return l.group }

// Store returns the store that the log is part of.
func (l *Log) Store() *Store { return l.store }

func (l *Log) last() uint64            { return l.first + uint64(len(l.slots)) - 1 }
func (l *Log) has(index uint64) bool   { return index >= l.first && index-l.first < uint64(len(l.slots)) }
func (l *Log) slot(index uint64) *slot { return &l.slots[index-l.first] }

func (l *Log) push(index uint64, s slot) {
	if len(l.slots) == 0 {
		l.first = index
	}
	l.slots = append(l.slots, s)
}

func (l *Log) truncate(from uint64) {
	l.slots = l.slots[:min(uint64(len(l.slots)), max(from, l.first)-l.first)]
	l.cache, l.cacheSize = nil, 0
}

// IsMonotonic has the library empty the log when it installs a snapshot, and not leave a gap.
func (l *Log) IsMonotonic() bool { return true }

// FirstIndex is part of raft.LogStore.
func (l *Log) FirstIndex() (uint64, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.slots) == 0 {
		return 0, nil
	}
	return l.first, nil
}

// LastIndex is part of raft.LogStore.
func (l *Log) LastIndex() (uint64, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.slots) == 0 {
		return 0, nil
	}
	return l.last(), nil
}

// LastEntry returns the newest entry, be it in the log or in the snapshot.
func (l *Log) LastEntry() EntryID {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.lastEntry()
}

func (l *Log) lastEntry() EntryID {
	if len(l.slots) == 0 {
		return l.snapshot.EntryID
	}
	return EntryID{l.slot(l.last()).term, l.last()}
}

// TermAt returns the term of an entry, or 0 if the log does not have it.
func (l *Log) TermAt(index uint64) uint64 {
	var entry raft.Log
	_, _, _ = l.find(index, &entry)
	return entry.Term
}

// Holds reports whether the log has this very entry, or a snapshot that is at least as far.
func (l *Log) Holds(entry EntryID) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return entry.Index <= l.snapshot.Index || l.has(entry.Index) && l.slot(entry.Index).term == entry.Term
}

// StoreLog is part of raft.LogStore.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs is part of raft.LogStore, but the entries are on disk only after Store.Sync.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, entry := range entries {
		if len(l.slots) > 0 && entry.Index != l.last()+1 {
			return fmt.Errorf("entry %d cannot follow entry %d", entry.Index, l.last())
		}
		r := record{entryRecord, entry.Type, l.group, entry.Index, entry.Term, entry.Data}
		l.push(entry.Index, newSlot(r, l.store.write(r)))
		l.cache, l.cacheSize = append(l.cache, entry.Data), l.cacheSize+len(entry.Data)
		for len(l.cache) > cachedEntries || l.cacheSize > cachedBytes {
			l.cacheSize -= len(l.cache[0])
			l.cache[0], l.cache = nil, l.cache[1:]
		}
	}
	return l.store.Err()
}

// DeleteRange is part of raft.LogStore. The library removes either the end of
// the log or all of it, for only a checkpoint removes its start.
func (l *Log) DeleteRange(from, to uint64) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.slots) > 0 && to >= l.last() {
		l.removeFrom(from)
	}
	return l.store.Err()
}

func (l *Log) removeFrom(index uint64) {
	l.store.write(record{kind: truncateRecord, group: l.group, index: index})
	l.truncate(index)
}

// GetLog is part of raft.LogStore. An entry that cannot be read fails the store,
// and the library gets one that does nothing.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	err := l.Read(index, entry)
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		entry.Type, entry.Data, err = raft.LogNoop, nil, nil
	}
	return err
}

// Read returns an entry. It also knows the term of the snapshot's last one.
// Without that, a follower would refuse a repeat of the first message after a
// snapshot, and be sent that snapshot again and again.
func (l *Log) Read(index uint64, entry *raft.Log) error {
	for {
		found, cached, err := l.find(index, entry)
		if cached || err != nil {
			return err
		}
		// A checkpoint has just moved the entry, or removed it.
		if entry.Data, err = l.store.read(found); !errors.Is(err, journal.ErrRetired) {
			return l.store.Fail(err)
		}
	}
}

// Commands gives apply the state machine's commands among the entries after one index, up to another.
func (l *Log) Commands(after, upTo uint64, apply func(index, term uint64, command []byte) error) error {
	for index := after + 1; index <= upTo; index++ {
		var entry raft.Log
		err := l.Read(index, &entry)
		if err == nil && entry.Type == raft.LogCommand {
			err = apply(index, entry.Term, entry.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) find(index uint64, entry *raft.Log) (found slot, cached bool, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch {
	case l.has(index):
		found = *l.slot(index)
		*entry = raft.Log{Index: index, Term: found.term, Type: found.entryType}
		if age := int(l.last() - index); age < len(l.cache) {
			entry.Data, cached = l.cache[len(l.cache)-1-age], true
		}
		return found, cached, nil
	case index == l.snapshot.Index && index > 0:
		*entry = raft.Log{Index: index, Term: l.snapshot.Term, Type: raft.LogNoop}
		return found, true, nil
	}
	return found, false, raft.ErrLogNotFound
}

func (s *Store) read(at slot) ([]byte, error) {
	if at.size == 0 {
		return nil, nil
	}
	if at.position >= s.journal.Position() {
		if err := s.Sync(); err != nil {
			return nil, err
		}
	}
	data := make([]byte, at.size)
	path, err := s.journal.ReadAt(data, at.position)
	switch {
	case errors.Is(err, journal.ErrRetired):
		return nil, err
	case err != nil:
		return nil, asDamage(path, err)
	case crc32.Checksum(data, castagnoli) != at.checksum:
		return nil, &DamageError{path, frame.ErrDamaged}
	}
	return data, nil
}

// HasCommand reports whether any entry after one index, up to another, is a command.
func (l *Log) HasCommand(after, upTo uint64) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.lastOfType(raft.LogCommand, after, upTo) > 0
}

// lastOfType returns the index of the last entry of a type in the range after
// from and up to to, or 0 if there is none.
func (l *Log) lastOfType(entryType raft.LogType, from, to uint64) uint64 {
	for i, s := range slices.Backward(l.slots) {
		if index := l.first + uint64(i); index <= from {
			break
		} else if index <= to && s.entryType == entryType {
			return index
		}
	}
	return 0
}

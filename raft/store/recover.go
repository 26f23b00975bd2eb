package store

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/sluicedb/sluice/shard/frame"
)

// A recovery rebuilds the logs from the journal. Checkpoints copy old entries to
// its end, so a group's entries can come in any order, and are put in order last.
type recovery struct {
	store *Store
	// found has each log's entries by their indexes.
	found map[*Log]map[uint64]slot
}

// take is a journal.Sink.
func (rec *recovery) take(records []byte, _, position int64) error {
	if position > 0 {
		rec.store.noteBoundary(position - frame.Overhead)
	}
	for len(records) > 0 {
		r, ok := decodeRecord(records)
		if !ok || !rec.apply(r, position+recordHeaderSize) {
			return errMalformed
		}
		size := recordHeaderSize + len(r.data)
		records, position = records[size:], position+int64(size)
	}
	return nil
}

func (rec *recovery) apply(r record, position int64) (ok bool) {
	l := rec.store.Log(r.group)
	if rec.found[l] == nil {
		rec.found[l] = make(map[uint64]slot)
	}
	switch r.kind {
	case entryRecord:
		rec.found[l][r.index] = newSlot(r, position)
	case truncateRecord:
		maps.DeleteFunc(rec.found[l], func(index uint64, _ slot) bool { return index >= r.index })
	case stateRecord:
		l.state = State{}
		return json.Unmarshal(r.data, &l.state) == nil
	default:
		return false
	}
	return true
}

// finish gives each log the unbroken run of entries that ends with its last one.
// A snapshot has covered any that come before a gap, which openSnapshot checks.
func (rec *recovery) finish() {
	for l, slots := range rec.found {
		for index := range slots {
			l.first = max(l.first, index+1)
		}
		for earlier, exists := slots[l.first-1]; exists; earlier, exists = slots[l.first-1] {
			l.first, l.slots = l.first-1, append(l.slots, earlier)
		}
		slices.Reverse(l.slots)
	}
}

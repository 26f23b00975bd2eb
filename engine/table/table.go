// Package table is a hash table of expiring records, in memory that holds no
// pointers. It knows nothing of what the values mean.
//
// Records lie densely in pages, one size to a page (slab.go), and an index
// maps hashes to them (index.go). Both grow and shrink a little at a time, so
// no operation's cost depends on the number of keys.
//
// Records move. An Entry, and any bytes that came from the table, are valid
// only until the table next changes other than through that Entry. Reading
// never changes the table.
package table

import (
	"bytes"
	"math"

	"github.com/sluicedb/sluice/memory"
)

// Never is the expiry time of a record that does not expire.
const Never = math.MaxInt64

// A Kind tells the table's user how to read a value. It is from 1 to MaxKind.
type Kind uint8

// The bounds of a Kind.
const (
	// Absent is the kind of a key that has no live record.
	Absent  Kind = 0
	MaxKind Kind = 15
)

// A Table maps keys to values. It is not safe for concurrent use.
type Table struct {
	// OnDrop, if set, sees each value that is deleted, has expired, or is
	// replaced by one of another kind.
	OnDrop func(kind Kind, value []byte)

	index    index
	slabs    slabs
	count    int
	expiring int

	sweepCursor int
	scanned     Entry         // scratch for Scan
	regrouped   []slotContent // scratch for grow and shrink
}

// New returns an empty table that charges its memory to budget. The collector
// cannot free that memory: call Clear when done.
func New(budget *memory.Budget) *Table {
	return &Table{index: index{budget: budget}, slabs: slabs{budget: budget}}
}

// Len returns the number of records, with any that have expired and wait for Sweep.
func (t *Table) Len() int { return t.count }

// Expiring returns how many of the records have an expiry time.
func (t *Table) Expiring() int { return t.expiring }

// Full reports whether the table is close to the most that it can address,
// which is 64 GiB or a million records of over 8 KiB.
func (t *Table) Full() bool { return t.slabs.full() }

// Clear removes all records, without calling OnDrop, and frees their memory.
func (t *Table) Clear() {
	t.index.clear()
	t.slabs.clear()
	t.count, t.expiring = 0, 0
}

// An Entry is a key's place in the table, whether or not it has a value.
type Entry struct {
	Key []byte
	// Value may be changed in place.
	Value     []byte
	ExpiresAt int64
	Kind      Kind

	hash   uint64
	record record // nil, or the key's record, which may have expired
	ref    ref
}

// Exists reports whether the key has a live value.
func (e *Entry) Exists() bool { return e.Kind != Absent }

// Find points e at key. A record has expired once now reaches its expiry time.
func (t *Table) Find(e *Entry, key []byte, probe Probe, now int64) {
	e.Key, e.hash = key, probe.hash
	if t.slabs.holds(probe.guess) && t.open(e, probe.guess, now) {
		return
	}
	if t.count > 0 {
		for group := t.index.home(e.hash); group != nil; group = t.index.next(group) {
			for matches := group.match(tagOf(e.hash)); matches != 0; matches = matches.rest() {
				if t.open(e, group.refs[matches.first()], now) {
					return
				}
			}
		}
	}
	e.record = nil
	e.setAbsent()
}

// open points e at a record, and reports whether that record has e's key.
func (t *Table) open(e *Entry, ref ref, now int64) bool {
	record := t.slabs.record(ref)
	e.record, e.ref = record, ref
	var key []byte
	if h := record.header(); h.isLong() {
		key, e.Value = record.contents()
		e.Kind, e.ExpiresAt = h.kind(), record.expiresAt()
	} else {
		key, e.Value = record.cut(shortHeaderSize, h.keySize(), h.valueSize())
		e.Kind, e.ExpiresAt = h.kind(), h.expiresAt()
	}
	if e.ExpiresAt <= now {
		e.setAbsent()
	}
	return bytes.Equal(key, e.Key)
}

func (e *Entry) setAbsent() { e.Kind, e.Value, e.ExpiresAt = Absent, nil, Never }

// Store gives e a value of size bytes for the caller to fill. As much of a
// previous value of the same kind as fits is kept.
func (t *Table) Store(e *Entry, kind Kind, expiresAt int64, size int) {
	if e.Kind == kind && len(e.Value) == size && e.record.setExpiry(expiresAt) {
		if expiresAt < e.ExpiresAt {
			t.slabs.noteExpiry(e.ref, expiresAt)
		}
		t.expiring += countIfExpiring(expiresAt) - countIfExpiring(e.ExpiresAt)
		e.ExpiresAt = expiresAt
		return
	}
	t.rewrite(e, kind, expiresAt, size)
}

func (t *Table) rewrite(e *Entry, kind Kind, expiresAt int64, size int) {
	old, oldRef := e.record, e.ref
	if old != nil {
		t.expiring -= countIfExpiring(old.expiresAt())
		if e.Kind != kind {
			t.notifyDrop(old)
			e.Value = nil
		}
	}
	needed := recordSize(len(e.Key), size, expiresAt)
	if !old.canHold(needed) {
		e.ref, e.record = t.slabs.allocate(needed)
	}
	e.Value = e.record.write(e.Key, e.Value, size, kind, expiresAt)
	e.Kind, e.ExpiresAt = kind, expiresAt
	t.slabs.noteExpiry(e.ref, expiresAt)
	t.expiring += countIfExpiring(expiresAt)

	switch {
	case old == nil:
		t.count++
		t.index.insert(e.hash, slotContent{tagOf(e.hash), e.ref})
		t.grow()
	case e.ref != oldRef:
		t.index.repoint(e.hash, oldRef, e.ref)
		// The new record is of another size, so this does not move it.
		t.free(oldRef)
	}
}

// Delete removes e's record, if it has one.
func (t *Table) Delete(e *Entry) {
	if e.record != nil {
		t.remove(e.hash, e.ref)
		e.record = nil
		e.setAbsent()
	}
}

func (t *Table) remove(hash uint64, ref ref) {
	record := t.slabs.record(ref)
	t.notifyDrop(record)
	t.count--
	if t.count == 0 {
		t.Clear()
		return
	}
	t.expiring -= countIfExpiring(record.expiresAt())
	t.index.remove(hash, ref)
	t.free(ref)
	t.shrink()
}

// free releases a slot that the index no longer points to.
func (t *Table) free(hole ref) {
	from := t.slabs.free(hole)
	if from == hole {
		return
	}
	t.index.repoint(t.hashAt(hole), from, hole)
	// The record before it is the next to move, and repointing that would wait for its index group.
	if from.slot() > 0 {
		t.PrefetchGroup(Probe{hash: t.hashAt(from - 1)})
	}
}

func (t *Table) hashAt(ref ref) uint64 {
	key, _ := t.slabs.record(ref).contents()
	return ProbeFor(key).hash
}

func (t *Table) notifyDrop(record record) {
	if t.OnDrop != nil {
		_, value := record.contents()
		t.OnDrop(record.header().kind(), value)
	}
}

// countIfExpiring returns what a record with this expiry time adds to Table.Expiring: 1 or 0.
func countIfExpiring(at int64) int {
	if at == Never {
		return 0
	}
	return 1
}

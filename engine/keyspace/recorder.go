package keyspace

import (
	"math"

	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/table"
)

// A Recorder turns the changes to keyspaces into records.
//
// A change to a member is recorded at once, and so is a small value of a key that has not changed
// lately. Any other key is only marked as changed, and Finish records its final value. So a key
// that is charged a thousand times in a batch usually makes one or two records.
type Recorder struct {
	records []byte
	marks   []mark
	names   []byte
	// markByHash finds a key's mark by its hash. A miss only costs a second record.
	markByHash [256]int32
	// recentPuts has the hashes of some keys that were put lately.
	recentPuts [256]uint64
}

// A mark says that a key has changed.
type mark struct {
	db       *DB
	probe    Probe
	from, to int // its name, in names
	changed  Span
}

// A Span is the bytes of a value from From up to, but not including, To.
type Span struct{ From, To int }

var wholeValue = Span{0, math.MaxInt}

// isNear reports whether one record for both spans, and all between them, is about as small as two.
func (s Span) isNear(other Span) bool {
	return max(s.From, other.From)-min(s.To, other.To) <= 4*TailSize
}

// TailSize is how many bytes at the end of a value always count as changed, whatever the Span says.
const TailSize = 128

// SetRecorder has the keyspace's changes go to r, or nowhere if that is nil.
func (k *Keyspace) SetRecorder(r *Recorder) { k.recorder = r }

// Add appends a record as it is. It does nothing if r is nil.
func (r *Recorder) Add(change *record.Record) {
	if r != nil {
		r.records = change.AppendTo(r.records)
	}
}

// put records a key's new value at once, unless the value is large or the key was put lately.
// Marking the key would make Finish look it up again, which takes longer than writing a small
// record.
func (r *Recorder) put(k *Key) {
	const maxValue = 64
	e, hash := &k.entry, k.entry.Probe().Hash()
	if last := &r.recentPuts[hash%uint64(len(r.recentPuts))]; *last == hash || len(e.Value) > maxValue {
		r.mark(k, wholeValue)
	} else {
		*last = hash
		r.records = record.AppendPut(r.records, k.db.number, uint8(e.Kind), e.ExpiresAt, e.Key, e.Value)
	}
}

// mark notes that a span of a key's value has changed, for Finish to record.
func (r *Recorder) mark(k *Key, changed Span) {
	probe := k.entry.Probe()
	slot := &r.markByHash[probe.Hash()%uint64(len(r.markByHash))]
	if int(*slot) < len(r.marks) {
		if m := &r.marks[*slot]; m.probe.Hash() == probe.Hash() && m.db == k.db && string(r.names[m.from:m.to]) == string(k.entry.Key) {
			if m.changed.isNear(changed) {
				m.changed = Span{min(m.changed.From, changed.From), max(m.changed.To, changed.To)}
				return
			}
		}
	}
	*slot = int32(len(r.marks))
	r.marks = append(r.marks, mark{})
	m := &r.marks[len(r.marks)-1]
	m.db, m.probe, m.changed = k.db, probe, changed
	m.from = len(r.names)
	r.names = append(r.names, k.entry.Key...)
	m.to = len(r.names)
}

// Finish returns the records of all changes since it was last called. They are valid until the next
// change. The caller must still have sole use of the keyspaces.
func (r *Recorder) Finish() []byte {
	const maxKept = 1 << 20
	var key Key
	var change record.Record
	for i := range r.marks {
		m := &r.marks[i]
		key.Open(m.db, r.names[m.from:m.to], m.probe, 0)
		key.describe(&change, record.Put)
		switch value := key.Value(); {
		case !key.Exists():
			change.Op = record.Delete
		case isObject(key.entry.Kind):
			change.Op = record.Expire
		case m.changed.To-m.changed.From < len(value)-2*TailSize:
			change.Op, change.Size = record.Patch, len(value)
			if end := min(m.changed.To, len(value)); m.changed.From < end {
				change.Offset, change.Value = m.changed.From, value[m.changed.From:end]
				r.Add(&change)
			}
			change.Offset = max(0, len(value)-TailSize)
			change.Value = value[change.Offset:]
		}
		r.Add(&change)
	}
	records := r.records
	if cap(r.records)+cap(r.names) > maxKept {
		*r = Recorder{}
	}
	r.records, r.marks, r.names = r.records[:0], r.marks[:0], r.names[:0]
	return records
}

// describe sets the fields of change that come from the key.
func (k *Key) describe(change *record.Record, op record.Op) {
	change.Op, change.DB, change.Kind = op, k.db.number, uint8(k.Kind())
	change.Key, change.Value, change.ExpiresAt = k.entry.Key, k.entry.Value, k.entry.ExpiresAt
}

func (k *Key) recordMember(op record.Op, member, value []byte) {
	if recorder := k.db.keyspace.recorder; recorder != nil {
		var change record.Record
		k.describe(&change, op)
		change.Member, change.Value = member, value
		recorder.Add(&change)
	}
}

func (db *DB) receiptRecord(entry *table.Entry) record.Record {
	key, call := splitReceiptName(entry.Key)
	return record.Record{Op: record.Receipt, DB: db.number, ExpiresAt: entry.ExpiresAt, Key: key, Member: call, Value: entry.Value}
}

package subject

import (
	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
)

// Regions are a node's links to the other regions.
type Regions interface {
	// Queue has a record's tally sent to them, and returns the mark to store in it.
	// With isWhole, the tally is all that they need to hear, and it may be sent as it
	// now stands. Otherwise the record must be read when it is sent.
	Queue(key, subject []byte, policy string, totals tally.Stored, isWhole bool) (mark uint64)
	// Shares returns the number of regions while one is out of reach, else 1.
	Shares() int64
}

// A Workspace is the memory that one goroutine reuses from call to call, so that no call allocates.
type Workspace struct {
	// Regions must be set before a record of a global policy is opened. It is nil if there are none.
	Regions Regions
	// OnEvent is nil unless the node keeps a decision log.
	OnEvent func(event.Event)

	now     int64
	records []*Record
	opened  int
	// writes counts the changes to keys. Any such change may move other keys in memory, so an open
	// key is stale once this has changed.
	writes int

	cache   limitsCache
	limiter limiter.Limiter
	// spilled is the key of the loaded limiter, if it has one of its own.
	spilled              keyspace.Key
	holds                keyspace.Key
	spillName, holdsName []byte
	id, encoded          []byte
	times                []int64
	charges, refunded    []debit
}

// Larger buffers are not kept for the next call. This has room to rebuild a list of several
// thousand open reservations, which a subject such as a model needs many times a second.
const maxKeptBuffer = 1 << 20

func reuse(buffer []byte) []byte {
	if cap(buffer) > maxKeptBuffer {
		return nil
	}
	return buffer[:0]
}

// Begin starts a call. The records that were opened before it must no longer be used.
func (w *Workspace) Begin(now int64) { w.now, w.opened = now, 0 }

// Open returns a subject's record, which is empty if none is stored. db must be that of the subject's shard.
func (w *Workspace) Open(db *keyspace.DB, p *policy.Policy, name []byte) (*Record, error) {
	return w.OpenAt(db, p, name, keyspace.Probe{})
}

// OpenAt is like Open, for a caller that has the probe of the record's key. The zero probe stands
// for none.
func (w *Workspace) OpenAt(db *keyspace.DB, p *policy.Policy, name []byte, probe keyspace.Probe) (*Record, error) {
	r := w.newRecord(db, p)
	r.setName(name)
	if probe != (keyspace.Probe{}) {
		r.probe = probe
	} else {
		r.probe = keyspace.ProbeFor(r.key)
	}
	return r, r.Read()
}

// Expect is the first half of Open, and Read is the second. Expecting several records before
// reading any lets the processor load their memory in parallel.
func (w *Workspace) Expect(db *keyspace.DB, p *policy.Policy, name []byte) *Record {
	r := w.newRecord(db, p)
	r.setName(name)
	r.probe = keyspace.ProbeFor(r.key)
	db.PrefetchGroup(r.probe)
	return r
}

// Prefetch starts to load the record's memory. It may be called between Expect and Read.
func (r *Record) Prefetch() { r.probe = r.db.PrefetchRecord(r.probe) }

// Read reads a record that Expect has returned, and matches it with its limits.
func (r *Record) Read() error {
	err := r.readState()
	if err == nil {
		r.resolve()
	}
	return err
}

func (r *Record) setName(name []byte) {
	r.name, r.listedAs = name, name
	if len(name) > policy.MaxPlainSubject {
		r.arena = policy.AppendShortSubject(r.arena, name)
		r.name = r.arena
	}
	r.key = policy.AppendKey(r.key[:0], r.Policy.Name, r.name)
}

// readState does the part of Read that comes before the record is matched with its limits.
func (r *Record) readState() error {
	err := r.readKey()
	if err == nil && !r.stored.Exists() {
		r.readLegacyKeys(r.listedAs)
	}
	return err
}

func (w *Workspace) newRecord(db *keyspace.DB, p *policy.Policy) *Record {
	if w.opened == len(w.records) {
		w.records = append(w.records, new(Record))
	}
	r := w.records[w.opened]
	w.opened++
	r.Policy, r.work, r.db, r.now = p, w, db, w.now
	r.extras, r.flags, r.cleartext = extras{grants: r.grants[:0]}, flags{}, nil
	r.holdsUntil, r.inlineHolds = 0, nil
	r.arena, r.entries, r.legacyKeys, r.debits = reuse(r.arena), r.entries[:0], r.legacyKeys[:0], r.debits[:0]
	return r
}

func (r *Record) open(key *keyspace.Key, name []byte) *keyspace.Key {
	key.Open(r.db, name, keyspace.ProbeFor(name), r.now)
	return key
}

func (r *Record) readKey() error {
	r.openedAt = r.work.writes
	key := &r.stored
	key.Open(r.db, r.key, r.probe, r.now)
	if key.Exists() && (key.Kind() != keyspace.Subject || !r.decode(r.keep(key.Value()))) {
		return ErrWrongType
	}
	return nil
}

// Save stores what has changed, here and in the state under a secret's own name.
func (r *Record) Save() {
	if r.cleartext != nil {
		r.cleartext.Save()
	}
	if r.changed {
		r.write()
	}
}

func (r *Record) write() {
	w := r.work
	r.changed = false
	r.deleteLegacyKeys()
	r.dropOldEntries()
	for i := range r.entries {
		if e := &r.entries[i]; e.spill != 0 || len(e.value) > maxInlineSize {
			r.placeLimiter(e)
		}
	}
	if r.tallyParsed || r.unsent {
		r.packTally()
	}
	if r.openedAt != w.writes {
		r.stored.Open(r.db, r.key, r.stored.Probe(), r.now)
	}
	var expiresAt int64
	w.encoded, expiresAt = r.encode(reuse(w.encoded))
	if expiresAt > r.now {
		r.stored.Put(keyspace.Subject, expiresAt, w.encoded)
	} else {
		r.stored.Delete()
	}
	w.writes++
	r.openedAt = w.writes
}

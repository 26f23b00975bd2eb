package keyspace

import "github.com/sluicedb/sluice/engine/table"

// A Kind is what a key holds.
type Kind uint8

// The kinds of key. Their numbers are part of the stored format.
const (
	None Kind = iota
	String
	Limiter
	Concurrency
	Hash
	List
	Set
	SortedSet
	// Subject is the state of a subject under a policy.
	Subject
)

// objectBit marks a table record whose value only refers to an Object. The bit alone equals
// Subject, which causes no confusion because a subject is never an object.
const objectBit table.Kind = 8

func isObject(stored table.Kind) bool { return stored > objectBit }

var kindNames = [...]string{
	None: "none", String: "string", Limiter: "limiter", Concurrency: "concurrency",
	Hash: "hash", List: "list", Set: "set", SortedSet: "zset", Subject: "subject",
}

// String returns the name that TYPE gives.
func (k Kind) String() string { return kindNames[k] }

// Valid reports whether a key can be of this kind.
func (k Kind) Valid() bool { return k != None && int(k) < len(kindNames) }

// HasReceipts reports whether a key of this kind remembers the IDs of its calls.
func (k Kind) HasReceipts() bool { return k == Limiter || k == Subject }

func kindOf(stored table.Kind) Kind {
	if isObject(stored) {
		stored -= objectBit
	}
	return Kind(stored)
}

// A Key is an open key, which may or may not exist. It, and any bytes that came
// from it, are valid until another key of its database changes.
type Key struct {
	entry table.Entry
	db    *DB
	now   int64
}

// Open points k at the named key as it is at now.
func (k *Key) Open(db *DB, name []byte, probe Probe, now int64) {
	k.db, k.now = db, now
	db.keys.Find(&k.entry, name, probe, now)
	if undo := db.keyspace.undo; undo != nil {
		undo.saveKey(k)
	}
}

// DB returns the key's database.
func (k *Key) DB() *DB { return k.db }

// Probe returns a Probe with which opening the key again is faster.
func (k *Key) Probe() Probe { return k.entry.Probe() }

// NoteDecision counts a decision on the key towards Top.
func (k *Key) NoteDecision(allowed bool) {
	k.db.busiest.Count(k.entry.Key, k.now)
	if !allowed {
		k.db.denied.Count(k.entry.Key, k.now)
	}
}

// Exists reports whether the key has a value.
func (k *Key) Exists() bool { return k.entry.Exists() }

// Kind returns what the key holds.
func (k *Key) Kind() Kind { return kindOf(k.entry.Kind) }

// ExpiresAt returns the key's expiry time, or Never.
func (k *Key) ExpiresAt() int64 { return k.entry.ExpiresAt }

// Value returns the bytes that the key holds, unless it holds an Object. A caller that changes them
// in place must also call Store, before or after, so that the change is recorded.
func (k *Key) Value() []byte { return k.entry.Value }

// Store gives the key a value of size bytes, and returns it to be filled. As
// much of a previous value of the same kind as fits is kept.
func (k *Key) Store(kind Kind, expiresAt int64, size int) []byte {
	return k.StorePart(kind, expiresAt, size, wholeValue)
}

// Put gives the key a copy of value, which must not lie in the database.
func (k *Key) Put(kind Kind, expiresAt int64, value []byte) {
	k.db.keys.Store(&k.entry, table.Kind(kind), expiresAt, len(value))
	copy(k.entry.Value, value)
	if k.db.watched != nil {
		k.BreakWatches()
	}
	if recorder := k.db.keyspace.recorder; recorder != nil {
		recorder.put(k)
	}
}

// StorePart is like Store, for a value that differs from the previous one only in the changed span
// and in its last TailSize bytes. Only those bytes are recorded.
func (k *Key) StorePart(kind Kind, expiresAt int64, size int, changed Span) []byte {
	k.db.keys.Store(&k.entry, table.Kind(kind), expiresAt, size)
	k.changed(changed)
	return k.entry.Value
}

// Expire sets the expiry time of a key that exists. A time that has come deletes it.
func (k *Key) Expire(at int64) {
	if at <= k.now {
		k.Delete()
		return
	}
	size, changed := len(k.entry.Value), wholeValue
	if k.Kind() == String {
		changed = Span{size, size}
	}
	k.db.keys.Store(&k.entry, k.entry.Kind, at, size)
	k.changed(changed)
}

// Delete removes the key.
func (k *Key) Delete() {
	if k.Exists() {
		k.db.keys.Delete(&k.entry)
		k.changed(wholeValue)
	}
}

func (k *Key) changed(span Span) {
	if k.db.watched != nil {
		k.BreakWatches()
	}
	if recorder := k.db.keyspace.recorder; recorder != nil {
		recorder.mark(k, span)
	}
}

package keyspace

import (
	"encoding/binary"

	"github.com/sluicedb/sluice/engine/record"
)

// A watched key counts its changes for as long as anyone watches it.
type watched struct {
	name     string
	watchers int
	changes  uint64
}

// A watch tells whether a key has changed since it was made. Its client knows
// it by a token, which can travel between nodes where a pointer could not.
type watch struct {
	db               *DB
	key              *watched
	changes          uint64
	since, expiresAt int64
}

func (w watch) isBroken(now int64) bool { return w.key.changes != w.changes || w.expiresAt <= now }

// Watch starts to watch the key, until Unwatch is called with the same token.
func (k *Key) Watch(token uint64) { k.watch(token, k.now, k.ExpiresAt()) }

func (k *Key) watch(token uint64, since, expiresAt int64) {
	db, keyspace := k.db, k.db.keyspace
	if _, exists := keyspace.watches[token]; exists {
		return
	}
	if keyspace.watches == nil {
		keyspace.watches = make(map[uint64]watch)
	}
	key := db.watched[string(k.entry.Key)]
	if key == nil {
		if db.watched == nil {
			db.watched = make(map[string]*watched)
		}
		key = &watched{name: string(k.entry.Key)}
		db.watched[key.name] = key
	}
	key.watchers++
	keyspace.watches[token] = watch{db, key, key.changes, since, expiresAt}
}

// Unchanged reports whether a watch exists, and its key has neither changed nor expired.
func (k *Keyspace) Unchanged(token uint64, now int64) bool {
	w, exists := k.watches[token]
	return exists && !w.isBroken(now)
}

// Unwatch ends a watch, if it exists.
func (k *Keyspace) Unwatch(token uint64) {
	w, exists := k.watches[token]
	if !exists {
		return
	}
	// Go's maps never shrink, so an empty one is let go.
	if delete(k.watches, token); len(k.watches) == 0 {
		k.watches = nil
	}
	if w.key.watchers--; w.key.watchers == 0 {
		delete(w.db.watched, w.key.name)
	}
	if len(w.db.watched) == 0 {
		w.db.watched = nil
	}
}

// UnwatchBefore ends the watches that were made before a time.
func (k *Keyspace) UnwatchBefore(at int64) {
	for token, w := range k.watches {
		if w.since < at {
			k.Unwatch(token)
		}
	}
}

// WatchSize is the size of a watch's record's value: its token, and when it was made.
const WatchSize = 16

// AppendWatches appends a record for each watch that is not broken.
func (k *Keyspace) AppendWatches(records []byte, now int64) []byte {
	for token, w := range k.watches {
		if !w.isBroken(now) {
			value := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, token), uint64(w.since))
			change := record.Record{Op: record.Watch, DB: w.db.number, ExpiresAt: w.expiresAt, Key: []byte(w.key.name), Value: value}
			records = change.AppendTo(records)
		}
	}
	return records
}

// RestoreWatch applies one of those records to its key.
func (k *Key) RestoreWatch(r *record.Record) {
	k.watch(binary.LittleEndian.Uint64(r.Value), int64(binary.LittleEndian.Uint64(r.Value[8:])), r.ExpiresAt)
}

// BreakWatches tells those who watch the key that it has changed.
func (k *Key) BreakWatches() {
	if key := k.db.watched[string(k.entry.Key)]; key != nil {
		key.changes++
	}
}

// breakAllWatches comes before a database is cleared, which changes only the
// keys that exist.
func (db *DB) breakAllWatches() {
	var key Key
	for name := range db.watched {
		if key.Open(db, []byte(name), ProbeFor([]byte(name)), 0); key.Exists() {
			key.BreakWatches()
		}
	}
}

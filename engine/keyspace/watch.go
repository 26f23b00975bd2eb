package keyspace

import (
	"encoding/binary"

	"github.com/sluicedb/sluice/engine/record"
)

// A watchedKey counts the changes to a key for as long as anyone watches it.
type watchedKey struct {
	name     string
	watchers int
	changes  uint64
}

// A watch tells whether a key has changed since the watch began. Its client refers to it by a
// token, because a pointer could not be passed between nodes.
type watch struct {
	db               *DB
	key              *watchedKey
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
			db.watched = make(map[string]*watchedKey)
		}
		key = &watchedKey{name: string(k.entry.Key)}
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
	delete(k.watches, token)
	if len(k.watches) == 0 {
		k.watches = nil
	}
	w.key.watchers--
	if w.key.watchers == 0 {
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

// WatchSize is the size of the value in a record.Watch, which holds the token and the time at which
// the watch began.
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

// RestoreWatch starts the watch that a record from AppendWatches describes.
func (k *Key) RestoreWatch(r *record.Record) {
	k.watch(binary.LittleEndian.Uint64(r.Value), int64(binary.LittleEndian.Uint64(r.Value[8:])), r.ExpiresAt)
}

// BreakWatches tells those who watch the key that it has changed.
func (k *Key) BreakWatches() {
	if key := k.db.watched[string(k.entry.Key)]; key != nil {
		key.changes++
	}
}

// breakAllWatches breaks the watches on all keys that exist. Clear calls it first, since clearing
// does not change a key that is absent.
func (db *DB) breakAllWatches() {
	var key Key
	for name := range db.watched {
		key.Open(db, []byte(name), ProbeFor([]byte(name)), 0)
		if key.Exists() {
			key.BreakWatches()
		}
	}
}

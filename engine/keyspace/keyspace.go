// Package keyspace holds one shard's keys: their kinds, their expiry, and the
// memory that they use. Every change to a key goes through a Key.
//
// Nothing here refuses a write. A command that is about to need more memory
// asks Full first, and no key is ever evicted to make room.
package keyspace

import (
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/table"
	"github.com/sluicedb/sluice/engine/top"
	"github.com/sluicedb/sluice/memory"
)

// Databases is the number of separate databases that SELECT can choose.
const Databases = 16

// Never is the expiry time of a key that does not expire.
const Never = table.Never

// A Keyspace is one shard's part of all the databases. It is not safe for
// concurrent use.
type Keyspace struct {
	dbs      [Databases]DB
	recorder *Recorder
	undo     *Undo
	watches  map[uint64]watch
	swept    atomic.Int64

	// OnLegacyAddress, if set, is called whenever NoteLegacyAddress has listed a subject.
	OnLegacyAddress    func()
	legacyAddresses    map[LegacyAddress]struct{}
	hasLegacyAddresses atomic.Bool
}

// New returns an empty keyspace. Call Clear when done, to free its memory.
func New(budget *memory.Budget) *Keyspace {
	k := new(Keyspace)
	for i := range k.dbs {
		db := &k.dbs[i]
		*db = DB{keyspace: k, number: uint8(i), budget: budget, keys: table.New(budget), receipts: table.New(budget)}
		db.keys.OnDrop, db.receipts.OnDrop = db.dropObject, db.dropReceipt
	}
	return k
}

// DB returns a database by its number.
func (k *Keyspace) DB(number int) *DB { return &k.dbs[number] }

// Swept returns how many expired keys have been removed. Any goroutine may call it.
func (k *Keyspace) Swept() int64 { return k.swept.Load() }

// Clear empties all the databases.
func (k *Keyspace) Clear() {
	for i := range k.dbs {
		k.dbs[i].Clear()
	}
}

// Due reports whether a sweep at this time may find something to reclaim.
func (k *Keyspace) Due(now int64) bool {
	for i := range k.dbs {
		if db := &k.dbs[i]; db.keys.Due(now) || db.receipts.Due(now) {
			return true
		}
	}
	return false
}

// A DB is one shard's part of a database.
type DB struct {
	keyspace *Keyspace
	number   uint8
	budget   *memory.Budget
	keys     *table.Table
	receipts *table.Table
	objects  objects
	watched  map[string]*watchedKey

	// receiptCounts counts the receipts by a hash of their limiter, once there are any.
	receiptCounts *receiptCounts
	// sharedAt is when a key last had to share a limiter.
	sharedAt int64
	// legacyParts lists, by the name of a policy, the kinds of legacy key that have been loaded.
	legacyParts map[string][]LegacyPart

	busiest, denied top.Sketch

	sweptSize   int    // the number of keys and receipts when KeepUp last swept
	receiptName []byte // scratch
}

// Top returns the counts of the keys that were decided on, or of those denied.
func (db *DB) Top(denied bool) *top.Sketch {
	if denied {
		return &db.denied
	}
	return &db.busiest
}

// Len returns the number of keys, with any that have expired and wait for Sweep.
func (db *DB) Len() int { return db.keys.Len() }

// Expiring returns how many of the keys have an expiry time.
func (db *DB) Expiring() int { return db.keys.Expiring() }

// Expired counts the keys that wait for Sweep, as table.Table.Expired does.
func (db *DB) Expired(now int64, effort int) int { return db.keys.Expired(now, effort) }

// Clear removes all keys.
func (db *DB) Clear() {
	db.keyspace.recorder.Add(&record.Record{Op: record.Clear, DB: db.number})
	db.breakAllWatches()
	db.keys.Clear()
	db.receipts.Clear()
	db.receiptCounts, db.legacyParts = nil, nil
	db.budget.Charge(-db.objects.cost)
	db.objects = objects{}
}

// Prefetch prepares the lookups that follow probes[next], as table.Table.Prefetch does.
func (db *DB) Prefetch(probes []Probe, next int) { db.keys.Prefetch(probes, next) }

// PrefetchGroup prepares a lookup that will come soon, as table.Table.PrefetchGroup does.
func (db *DB) PrefetchGroup(probe Probe) { db.keys.PrefetchGroup(probe) }

// PrefetchRecord continues what PrefetchGroup began, as table.Table.PrefetchRecord does.
func (db *DB) PrefetchRecord(probe Probe) Probe { return db.keys.PrefetchRecord(probe) }

// Scan visits a few keys and returns the next cursor, as table.Table.Scan does.
func (db *DB) Scan(cursor uint32, now int64, visit func(name []byte, kind Kind)) uint32 {
	return db.keys.Scan(cursor, now, func(entry *table.Entry) { visit(entry.Key, kindOf(entry.Kind)) })
}

// Sweep reclaims expired keys and receipts, as table.Table.Sweep does.
func (db *DB) Sweep(now int64, effort int) (examined, removed int) {
	examined, removed = db.keys.Sweep(now, effort)
	if removed > 0 {
		db.keyspace.swept.Add(int64(removed))
	}
	receiptsExamined, receiptsRemoved := db.receipts.Sweep(now, effort)
	return examined + receiptsExamined, removed + receiptsRemoved
}

// KeepUp sweeps in proportion to the keys that were added since it last did,
// so that however fast keys come, the expired ones cannot pile up.
func (db *DB) KeepUp(now int64) {
	const keysPerSweep, effort = 256, 1024
	size := db.keys.Len() + db.receipts.Len()
	if size < db.sweptSize+keysPerSweep {
		db.sweptSize = min(db.sweptSize, size)
		return
	}
	db.Sweep(now, effort)
	db.sweptSize = db.keys.Len() + db.receipts.Len()
}

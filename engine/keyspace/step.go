package keyspace

import (
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/table"
	"github.com/sluicedb/sluice/engine/top"
)

// Move shifts the keyspace's times for a step of the clock. It calls moveKey once for each key,
// expired or not. moveKey must not delete that key or change any other.
func (k *Keyspace) Move(s limiter.Step, moveKey func(*Key)) {
	for i := range k.dbs {
		db := &k.dbs[i]
		db.busiest, db.denied = top.Sketch{}, top.Sketch{}
		key := Key{db: db}
		visitAll(db.keys, &key.entry, func() { moveKey(&key) })
		db.moveReceipts(s)
		db.sharedAt = s.Move(db.sharedAt)
		for _, parts := range db.legacyParts {
			for i := range parts {
				// A window's key may expire later than its moved expiry time. Keeping a part for
				// too long is harmless, as it only costs a lookup.
				parts[i].KeysUntil, parts[i].ReceiptsUntil = s.LatestEnd(parts[i].KeysUntil), s.Move(parts[i].ReceiptsUntil)
			}
		}
	}
}

func (db *DB) moveReceipts(s limiter.Step) {
	var entry table.Entry
	visitAll(db.receipts, &entry, func() {
		receipt := s.MoveReceipt(limiter.LoadReceipt(entry.Value))
		db.receipts.Store(&entry, receiptKind, s.Move(entry.ExpiresAt), limiter.ReceiptSize)
		receipt.CopyTo(entry.Value)
	})
}

// visitAll points entry at each record in turn, for visit to change. The number
// of records stays the same, so the scan repeats none.
func visitAll(t *table.Table, entry *table.Entry, visit func()) {
	var names []byte
	var ends []int
	note := func(found *table.Entry) {
		names = append(names, found.Key...)
		ends = append(ends, len(names))
	}
	for cursor, more := uint32(0), true; more; more = cursor != 0 {
		names, ends = names[:0], ends[:0]
		cursor = t.Scan(cursor, 0, note)
		start := 0
		for _, end := range ends {
			t.Find(entry, names[start:end], ProbeFor(names[start:end]), 0)
			visit()
			start = end
		}
	}
}

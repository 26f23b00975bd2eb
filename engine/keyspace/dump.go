package keyspace

import (
	"bytes"
	"iter"

	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/table"
)

// A Dump writes out a keyspace as records, in small steps between which the keyspace may change. It
// includes every key that exists from its start to its end. Applying its records, and then those of
// all changes since it began, gives the exact state.
type Dump struct {
	keyspace *Keyspace
	// table is the table that is being scanned: 2n for the keys of database n, and 2n+1 for its
	// receipts.
	table  int
	cursor uint32
	// objects are the large collections that the scan has found, but whose members it has yet to
	// write.
	objects []objectDump
}

type objectDump struct {
	db     *DB
	name   []byte
	object Object
	next   func() (member, value []byte, ok bool)
	stop   func()
}

// Dump starts a dump, which must be closed.
func (k *Keyspace) Dump() *Dump { return &Dump{keyspace: k} }

// Step appends about size bytes of records, and reports whether the dump is complete.
func (d *Dump) Step(records []byte, size int, now int64) (_ []byte, done bool) {
	// Passing over a group of expired keys costs about as much as writing this much.
	const leastProgress = 128
	for size > 0 {
		before := len(records)
		switch {
		case len(d.objects) > 0:
			records = d.continueObject(records, size, now)
		case d.table < 2*Databases:
			records = d.continueScan(records, now)
		default:
			return records, true
		}
		size -= max(leastProgress, len(records)-before)
	}
	return records, false
}

func (d *Dump) continueScan(records []byte, now int64) []byte {
	db := d.keyspace.DB(d.table / 2)
	var change record.Record
	if d.table%2 == 1 {
		d.cursor = db.receipts.Scan(d.cursor, now, func(entry *table.Entry) {
			change = db.receiptRecord(entry)
			records = change.AppendTo(records)
		})
	} else {
		d.cursor = db.keys.Scan(d.cursor, now, func(entry *table.Entry) {
			key := Key{entry: *entry, db: db}
			key.describe(&change, record.Put)
			if object := key.Object(); object != nil {
				next, stop := iter.Pull2(object.Members())
				d.objects = append(d.objects, objectDump{db, bytes.Clone(entry.Key), object, next, stop})
				// The first member comes along, so that no step leaves an object empty.
				change.Op = record.NewObject
				records = change.AppendTo(records)
				change.Op = record.PutMember
				change.Member, change.Value, _ = next()
			}
			records = change.AppendTo(records)
		})
	}
	if d.cursor == 0 {
		d.table++
	}
	return records
}

func (d *Dump) continueObject(records []byte, size int, now int64) []byte {
	dump := d.objects[len(d.objects)-1]
	var key Key
	// If the key has been replaced since, the records of that change make the other members
	// needless.
	key.Open(dump.db, dump.name, ProbeFor(dump.name), now)
	if key.Object() == dump.object {
		var change record.Record
		key.describe(&change, record.PutMember)
		for end, more := len(records)+size, true; more; {
			if len(records) >= end {
				return records
			}
			change.Member, change.Value, more = dump.next()
			if more {
				records = change.AppendTo(records)
			}
		}
	}
	dump.stop()
	d.objects = d.objects[:len(d.objects)-1]
	return records
}

// Close abandons what is left of the dump.
func (d *Dump) Close() {
	for _, dump := range d.objects {
		dump.stop()
	}
	d.objects = nil
}

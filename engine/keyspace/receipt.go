package keyspace

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/table"
)

// A CallID identifies a call for which a key keeps a receipt.
type CallID struct {
	// Settlement sets an adjustment apart from a take, so that a caller can use
	// one request's ID for both.
	Settlement bool
	Text       []byte
}

// Receipts have a table of their own, where each expires by itself and no
// command can see it as a key. A receipt's name there is the size of its key,
// the key, and the call: a byte that is 1 for a settlement, and the ID's text.
const receiptKind table.Kind = 1

// A longer ID is kept as its digest.
const maxPlainID = 64

// receiptCounts counts receipts by their limiter's epoch. Epochs are random, so limiters seldom
// share a counter.
type receiptCounts [4096]int32

func (counts *receiptCounts) of(epoch uint64) *int32 { return &counts[epoch%uint64(len(counts))] }

func (db *DB) dropReceipt(_ table.Kind, value []byte) {
	*db.receiptCounts.of(limiter.LoadReceipt(value).Epoch)--
}

// HasManyReceipts reports whether the receipts with this epoch, which belong to the key's limiter,
// take more than a quarter as much memory as is still free. If every key stops adding receipts at
// that point, some memory is always left for the others.
func (k *Key) HasManyReceipts(epoch uint64) bool {
	const freePerByte = 4
	db := k.db
	if db.receiptCounts == nil || epoch == 0 {
		return false
	}
	taken := int64(*db.receiptCounts.of(epoch)) * k.receiptSize()
	return taken*freePerByte > db.budget.Limit()-db.budget.Used()
}

func (k *Key) receiptSize() int64 {
	// A receipt also takes its ID, its place in the table, and a hit in its limiter's ledger.
	const sizeBesideKey = 128
	return int64(len(k.entry.Key) + sizeBesideKey)
}

func splitReceiptName(name []byte) (key, call []byte) {
	size, start := binary.Uvarint(name)
	return name[start:][:size], name[start:][size:]
}

// ParseCallID reads the Member of a receipt's record, which must not be empty.
func ParseCallID(call []byte) CallID { return CallID{call[0] == 1, call[1:]} }

// Receipt returns the key's receipt for a call.
func (k *Key) Receipt(id CallID) (receipt limiter.Receipt, found bool) {
	if receipt, found = k.KeptReceipt(id); !found || receipt.ExpiresAt() <= k.now {
		return limiter.Receipt{}, false
	}
	return receipt, true
}

// KeptReceipt is like Receipt, but also finds a receipt that KeepReceipt has kept past its expiry.
func (k *Key) KeptReceipt(id CallID) (receipt limiter.Receipt, found bool) {
	var entry table.Entry
	k.findReceipt(&entry, id)
	if !entry.Exists() {
		return receipt, false
	}
	return limiter.LoadReceipt(entry.Value), true
}

// StoreReceipt stores a receipt until it expires. If it replaces a receipt of the same charge that
// was to be kept for longer, it is kept for as long.
func (k *Key) StoreReceipt(id CallID, receipt limiter.Receipt) { k.StoreReceiptUntil(id, receipt, 0) }

// StoreReceiptUntil is like StoreReceipt, but keeps the receipt at least until the given time.
func (k *Key) StoreReceiptUntil(id CallID, receipt limiter.Receipt, until int64) {
	if undo := k.db.keyspace.undo; undo != nil {
		undo.OnLimit()
	}
	var entry table.Entry
	k.findReceipt(&entry, id)
	if k.db.receiptCounts == nil {
		k.db.receiptCounts = new(receiptCounts)
	}
	if entry.Exists() {
		k.db.dropReceipt(receiptKind, entry.Value)
		if limiter.LoadReceipt(entry.Value).ChargedAt == receipt.ChargedAt {
			until = max(until, entry.ExpiresAt)
		}
	}
	*k.db.receiptCounts.of(receipt.Epoch)++
	k.db.receipts.Store(&entry, receiptKind, max(until, receipt.ExpiresAt()), limiter.ReceiptSize)
	receipt.CopyTo(entry.Value)
	if recorder := k.db.keyspace.recorder; recorder != nil {
		change := k.db.receiptRecord(&entry)
		recorder.Add(&change)
	}
}

// A StoredReceipt is a receipt with all that it takes to store it under another key.
type StoredReceipt struct {
	ID CallID
	limiter.Receipt
	KeptUntil int64
}

// Receipts returns all the key's receipts, and how many it had to look at. They have no index by key,
// so that is all those of the key's shard and database.
func (k *Key) Receipts() (receipts []StoredReceipt, examined int) {
	collect := func(entry *table.Entry) {
		if key, call := splitReceiptName(entry.Key); bytes.Equal(key, k.entry.Key) {
			receipts = append(receipts, StoredReceipt{ParseCallID(bytes.Clone(call)), limiter.LoadReceipt(entry.Value), entry.ExpiresAt})
		}
	}
	for cursor, more := uint32(0), true; more; more = cursor != 0 {
		cursor = k.db.receipts.Scan(cursor, k.now, collect)
	}
	return receipts, k.db.receipts.Len()
}

// DeleteReceipt forgets a call, by storing a receipt that has long expired.
func (k *Key) DeleteReceipt(id CallID) { k.StoreReceipt(id, limiter.Receipt{}) }

func (k *Key) findReceipt(entry *table.Entry, id CallID) {
	var settlement byte
	if id.Settlement {
		settlement = 1
	}
	name := binary.AppendUvarint(k.db.receiptName[:0], uint64(len(k.entry.Key)))
	name = append(append(name, k.entry.Key...), settlement)
	if len(id.Text) <= maxPlainID {
		name = append(name, id.Text...)
	} else {
		digest := sha256.Sum256(id.Text)
		name = append(name, digest[:]...)
	}
	k.db.receiptName = name
	k.db.receipts.Find(entry, name, ProbeFor(name), k.now)
}

package keyspace

import (
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

// A refund under a take's ID may give back only what is left of that take. A refund may also have an
// ID of its own, which only makes it safe to repeat, and then it comes off the newest usage. Once a
// take's receipt is gone, its ID looks like one of those. So a key that has had takes with IDs keeps
// a note of when it first forgot one, and from then on an unknown ID refunds nothing.

var (
	// takesID names the note. Its ActAt is the earliest time at which a take's receipt goes.
	takesID = CallID{Settlement: true, Text: []byte("\x00takes")}
	// resetID names a receipt whose ChargedAt is when the key was last reset.
	resetID = CallID{Settlement: true, Text: []byte("\x00reset")}
)

// noteLifetime is the least time for which the note outlasts the key's last take.
const noteLifetime = 6 * rule.Hour

// A shard does what each of these names says while its receipts take less than one part in so many of
// all memory.
const (
	keepsTakesBelow = 64
	// A shard stops trusting its notes well before it has to leave one out.
	trustsNotesBelow = 32
	keepsNotesBelow  = 24
)

// receiptsTakeLessThan reports whether half of the memory is free, and this shard's receipts take less
// than 1/parts of it.
func (k *Key) receiptsTakeLessThan(parts int64) bool {
	return !k.db.HalfFull() && int64(k.db.receipts.Len())*k.receiptSize() <= k.db.budget.Limit()/parts
}

// KeepReceipt is like StoreReceipt, for a take that may be refunded late. While memory is ample, it
// keeps the receipt for limiter.RefundLifetime.
func (k *Key) KeepReceipt(id CallID, receipt limiter.Receipt) {
	until := receipt.ExpiresAt()
	if k.receiptsTakeLessThan(keepsTakesBelow) {
		until = receipt.ChargedAt + limiter.RefundLifetime
	}
	k.StoreReceiptUntil(id, receipt, until)
	k.noteTake(until, receipt.Epoch)
}

func (k *Key) noteTake(forgottenAt int64, epoch uint64) {
	note, found := k.KeptReceipt(takesID)
	switch {
	case !found && !k.receiptsTakeLessThan(keepsNotesBelow):
		return
	case !found || forgottenAt < note.ActAt:
		note.Epoch, note.ActAt = epoch, forgottenAt
	case note.ChargedAt >= k.now+noteLifetime:
		return
	}
	// A receipt lasts until shortly after its ChargedAt. The extra hour spares most takes a write.
	note.ChargedAt = k.now + noteLifetime + rule.Hour
	k.StoreReceipt(takesID, note)
}

// MayHaveForgottenTake reports whether an ID that the key does not know could be that of an earlier take.
func (k *Key) MayHaveForgottenTake() bool {
	if note, found := k.KeptReceipt(takesID); found {
		return note.ActAt <= k.now
	}
	return !k.receiptsTakeLessThan(trustsNotesBelow)
}

// NoteReset must be called when the key's usage is wiped. A limiter's epoch voids only the receipts of
// the last minute, and a refund under an older one would come off the usage since the reset.
func (k *Key) NoteReset() {
	if note, found := k.KeptReceipt(takesID); found {
		k.StoreReceiptUntil(resetID, limiter.Receipt{Epoch: note.Epoch, ChargedAt: k.now}, k.now+limiter.RefundLifetime)
	}
}

// NoteRemoval must be called before a command of Redis's deletes or overwrites the key, whatever it holds.
func (k *Key) NoteRemoval() {
	if k.Kind().HasReceipts() {
		k.NoteReset()
	}
}

// WasResetSince reports whether NoteReset has been called since a take.
func (k *Key) WasResetSince(take limiter.Receipt) bool {
	reset, found := k.KeptReceipt(resetID)
	return found && reset.ChargedAt >= take.ChargedAt
}

package subject

import (
	"math/rand/v2"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
)

// A call with an ID leaves one receipt under the record's key, so a repeat is
// known whatever has become of the limits. A take leaves one more for each limit
// that it charged another amount, and for each grant that it drew on.
// A refund under its ID needs to know these.

// What a receipt is for, where that is not a take. Each has IDs of its own.
const (
	limitPurpose       = 'l'
	adjustmentPurpose  = 'a'
	reservationPurpose = 'r'
	grantPurpose       = 'g'
	creditPurpose      = 'c'
	adoptionPurpose    = 'm'
)

func takeID(text []byte) keyspace.CallID { return keyspace.CallID{Text: text} }

// callID returns an ID that is valid until the next one.
func (r *Record) callID(purpose byte, code uint32, text []byte) keyspace.CallID {
	w := r.work
	w.id = append(le.AppendUint32(append(w.id[:0], 0, purpose), code), text...)
	return keyspace.CallID{Settlement: true, Text: w.id}
}

func (r *Record) limitID(t *term, text []byte) keyspace.CallID {
	return r.callID(limitPurpose, t.code, text)
}

// creditID names the receipt of the nth grant that a take drew on, counted from the last. Its ActAt is the grant's expiry time.
func (r *Record) creditID(t *term, n int, text []byte) keyspace.CallID {
	return r.callID(creditPurpose, t.code+uint32(n), text)
}

// findReceipt returns a call's receipt. One from before a reset is found, but is not live.
func (r *Record) findReceipt(id keyspace.CallID) (receipt limiter.Receipt, live, found bool) {
	if receipt, found = r.stored.Receipt(id); found {
		return receipt, r.receiptsUntil > r.now && receipt.Epoch == r.epoch, true
	}
	receipt, found = r.findLegacyReceipt(id)
	return receipt, found, found
}

func (r *Record) storeReceipt(id keyspace.CallID, receipt limiter.Receipt) {
	r.stored.StoreReceipt(id, r.issue(receipt))
}

// keepReceipt is storeReceipt for a take, which may be refunded late.
func (r *Record) keepReceipt(id keyspace.CallID, receipt limiter.Receipt) {
	r.stored.KeepReceipt(id, r.issue(receipt))
}

// issue ties a receipt to this life of the record.
func (r *Record) issue(receipt limiter.Receipt) limiter.Receipt {
	if r.receiptsUntil <= r.now {
		r.epoch = rand.Uint64()
	}
	receipt.Epoch, r.receiptsUntil, r.changed = r.epoch, max(r.receiptsUntil, receipt.ExpiresAt()), true
	return receipt
}

func (r *Record) checkRoomForID() error {
	switch {
	case r.shared || r.db.Full():
		return ErrNoRoom
	case r.stored.HasManyReceipts(r.epoch):
		return ErrManyIDs
	}
	return nil
}

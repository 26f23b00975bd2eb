package subject

import (
	"math/rand/v2"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
)

// A call with an ID leaves one receipt under the record's key, so a repeat is recognized even if
// the limits have changed since. A take leaves further receipts, which a refund under its ID needs:
// one for each limit that was charged something other than the plain cost, and one for each grant
// that it drew on.

// These are the purposes of receipts other than a take's. The purpose is part of a receipt's ID, so
// the same text can be used for each.
const (
	limitPurpose       = 'l'
	adjustmentPurpose  = 'a'
	reservationPurpose = 'r'
	grantPurpose       = 'g'
	creditPurpose      = 'c'
	adoptionPurpose    = 'm'
)

func takeID(text []byte) keyspace.CallID { return keyspace.CallID{Text: text} }

// callID builds the ID of a receipt. It is valid until the next one is built.
func (r *Record) callID(purpose byte, code uint32, text []byte) keyspace.CallID {
	w := r.work
	w.id = append(le.AppendUint32(append(w.id[:0], 0, purpose), code), text...)
	return keyspace.CallID{Settlement: true, Text: w.id}
}

func (r *Record) limitID(limit *compiledLimit, text []byte) keyspace.CallID {
	return r.callID(limitPurpose, limit.code, text)
}

// creditID names the receipt of the nth grant that a take drew on, counted from the last. Its ActAt is the grant's expiry time.
func (r *Record) creditID(limit *compiledLimit, n int, text []byte) keyspace.CallID {
	return r.callID(creditPurpose, limit.code+uint32(n), text)
}

// findReceipt returns a call's receipt. A receipt from before the subject was reset is found, but
// is not live.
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

// keepReceipt is like storeReceipt, for a take that may be refunded late.
func (r *Record) keepReceipt(id keyspace.CallID, receipt limiter.Receipt) {
	r.stored.KeepReceipt(id, r.issue(receipt))
}

// issue gives a receipt the record's epoch, and keeps the record for as long as the receipt lasts.
func (r *Record) issue(receipt limiter.Receipt) limiter.Receipt {
	if r.receiptsUntil <= r.now {
		r.epoch = rand.Uint64()
	}
	receipt.Epoch = r.epoch
	r.receiptsUntil = max(r.receiptsUntil, receipt.ExpiresAt())
	r.changed = true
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

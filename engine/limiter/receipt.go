package limiter

import (
	"math/rand/v2"

	"github.com/sluicedb/sluice/engine/rule"
)

// ReceiptLifetime is how long a call with an ID is remembered.
const ReceiptLifetime = rule.Minute

// RefundLifetime is how long a take's receipt may be kept, so that a late refund is known for what it is.
const RefundLifetime = rule.Hour

// A Receipt records a call that carried an ID. The caller stores it apart from
// the limiter, for a hot key may have millions.
type Receipt struct {
	// Epoch ties the receipt to one life of its key, so that deleting the key
	// voids its receipts without visiting them.
	Epoch     uint64
	ChargedAt int64
	// Granted is what the call took, and Returnable what it may still give back.
	Granted, Returnable int64
	// ActAt is when the caller was told to act.
	ActAt int64
}

// ReceiptSize is the size of a stored Receipt.
const ReceiptSize = 40

// LoadReceipt reads a stored receipt.
func LoadReceipt(stored []byte) Receipt {
	field := func(i int) int64 { return int64(le.Uint64(stored[8*i:])) }
	return Receipt{uint64(field(0)), field(1), field(2), field(3), field(4)}
}

// CopyTo stores the receipt in ReceiptSize bytes.
func (r Receipt) CopyTo(stored []byte) {
	for i, field := range [...]int64{int64(r.Epoch), r.ChargedAt, r.Granted, r.Returnable, r.ActAt} {
		le.PutUint64(stored[8*i:], uint64(field))
	}
}

// ExpiresAt returns when the call is forgotten.
func (r Receipt) ExpiresAt() int64 { return r.ChargedAt + ReceiptLifetime }

// Wait returns what is left at now of the wait that the call was given.
func (r Receipt) Wait(now int64) int64 { return max(0, timeLeft(r.ActAt, now)) }

// receipts is what a limiter knows of those that it has issued.
type receipts struct {
	epoch uint64
	until int64 // when the last one expires, or 0 if there are none
}

// HasReceipts reports whether any receipt of the limiter has yet to expire.
func (l *Limiter) HasReceipts() bool { return l.receipts.until != 0 }

// Epoch returns the Epoch of the limiter's receipts, or 0 if it has none.
func (l *Limiter) Epoch() uint64 { return l.receipts.epoch }

// Issued reports whether r came from this life of the limiter.
func (l *Limiter) Issued(r Receipt) bool { return l.HasReceipts() && l.receipts.epoch == r.Epoch }

// ChargeWithReceipt is Charge for a call that was told to wait that long, and
// that may give its tokens back. With no tokens, it only issues the receipt.
//
// To know later what the charge still weighs, the limiter needs to know what
// was charged after it. So while it has receipts it keeps a ledger of hits; a
// log is its own ledger.
func (l *Limiter) ChargeWithReceipt(tokens, wait int64) Receipt {
	if tokens > 0 {
		if l.algorithm != rule.Log {
			l.addToLedger(tokens)
		}
		l.charge(tokens)
	} else {
		l.markCharged()
	}
	if l.receipts.until == 0 {
		l.receipts.epoch = rand.Uint64()
	}
	receipt := Receipt{l.receipts.epoch, l.now, tokens, tokens, After(l.now, wait)}
	l.receipts.until = receipt.ExpiresAt()
	return receipt
}

func (l *Limiter) addToLedger(tokens int64) {
	l.trimLedger()
	// Charges without an ID wait in one sum, so that they need no memory.
	if l.unnamed > 0 {
		l.addHit(l.chargedAt, l.unnamed)
		l.unnamed = 0
	}
	l.addHit(l.now, tokens)
}

// trimLedger drops the hits whose receipts have expired, and those that lie
// behind more usage than a limiter can hold, which keeps the sums in range.
func (l *Limiter) trimLedger() {
	h := &l.hits
	h.drop(h.search(func(i int) bool {
		return h.time(i)+ReceiptLifetime > l.now && h.after(i)+l.unnamed < 2*MaxUsage
	}))
	if h.count == 0 {
		l.unnamed = 0
	}
}

// Return gives back up to tokens of what r was granted, and no more than that
// charge still weighs; time restores the oldest usage first. It returns by how
// many whole tokens the usage fell.
func (l *Limiter) Return(r Receipt, tokens int64) int64 {
	h := &l.hits
	i := l.hitAt(r.ChargedAt)
	if i == h.count || h.time(i) != r.ChargedAt {
		return 0
	}
	tokens = min(tokens, r.Returnable, h.tokens(i))
	if tokens = l.rule.algorithm.uncharge(l, tokens, h.after(i)+l.unnamed); tokens == 0 {
		return 0
	}
	h.subtract(i, tokens)
	before := l.used
	l.used = l.rule.algorithm.used(l)
	l.markCharged()
	return before - l.used
}

package limiter

import (
	"math/rand/v2"

	"github.com/sluicedb/sluice/engine/rule"
)

// ReceiptLifetime is how long a call with an ID is remembered.
const ReceiptLifetime = rule.Minute

// RefundLifetime is how long the receipt of a take may be kept, so that a late refund can still be
// matched with its charge.
const RefundLifetime = rule.Hour

// A Receipt records a call that carried an ID. The caller stores it separately from the limiter,
// because a hot key may have millions of them.
type Receipt struct {
	// Epoch is a random number that the limiter shares with its receipts. A key that is deleted and
	// made again gets a new one, which voids the old receipts without visiting them.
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

// Wait returns how much longer the caller still has to wait before it may act.
func (r Receipt) Wait(now int64) int64 { return max(0, timeLeft(r.ActAt, now)) }

// receipts is what a limiter stores about the receipts that it has issued.
type receipts struct {
	epoch uint64
	until int64 // when the last one expires, or 0 if there are none
}

// HasReceipts reports whether any receipt of the limiter has yet to expire.
func (l *Limiter) HasReceipts() bool { return l.receipts.until != 0 }

// Epoch returns the Epoch of the limiter's receipts, or 0 if it has none.
func (l *Limiter) Epoch() uint64 { return l.receipts.epoch }

// Issued reports whether r came from this limiter, and not from a deleted one with the same key.
func (l *Limiter) Issued(r Receipt) bool { return l.HasReceipts() && l.receipts.epoch == r.Epoch }

// ChargeWithReceipt charges tokens for a call that may give them back later, and returns its
// receipt. wait is how long the call was told to wait. With no tokens, it only issues the receipt.
//
// To work out later how much of the charge still counts, the limiter must know what was charged
// after it. So while it has receipts, it keeps a ledger of hits. A log needs no second one.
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
	// Charges without an ID have been added up in one number, so that they need no memory. They
	// become one hit now.
	if l.withoutID > 0 {
		l.addHit(l.chargedAt, l.withoutID)
		l.withoutID = 0
	}
	l.addHit(l.now, tokens)
}

// trimLedger drops the hits whose receipts have expired. It also drops those after which more was
// charged than a limiter can hold, which keeps the sums from overflowing.
func (l *Limiter) trimLedger() {
	h := &l.hits
	h.drop(h.search(func(i int) bool {
		return h.time(i)+ReceiptLifetime > l.now && h.tokensAfter(i)+l.withoutID < 2*MaxUsage
	}))
	if h.count == 0 {
		l.withoutID = 0
	}
}

// Return gives back up to tokens of what r was granted, and returns by how many whole tokens the
// usage fell. Tokens that time has already restored are not given back again. Time restores the
// oldest usage first.
func (l *Limiter) Return(r Receipt, tokens int64) int64 {
	h := &l.hits
	i := l.hitAt(r.ChargedAt)
	if i == h.count || h.time(i) != r.ChargedAt {
		return 0
	}
	tokens = min(tokens, r.Returnable, h.tokens(i))
	tokens = l.rule.algorithm.uncharge(l, tokens, h.tokensAfter(i)+l.withoutID)
	if tokens == 0 {
		return 0
	}
	h.subtract(i, tokens)
	before := l.used
	l.used = l.rule.algorithm.used(l)
	l.markCharged()
	return before - l.used
}

package subject

import (
	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/limiter"
)

// maxStrikes bounds the stored count of penalties in a row. No penalty lists that many times.
const maxStrikes = 255

// blockEnd returns when the subject's block ends. That is in the past if it has none.
func (r *Record) blockEnd() int64 {
	if r.cleartext != nil {
		return max(r.blockedUntil, r.cleartext.blockedUntil)
	}
	return r.blockedUntil
}

// BlockedFor returns what is left of the subject's block, which may be limiter.Never.
func (r *Record) BlockedFor() int64 { return r.timeUntil(r.blockEnd()) }

// Block denies all calls until the given time, unless they are denied for longer already.
func (r *Record) Block(until int64) {
	r.blockedUntil = max(r.blockedUntil, until)
	r.changed = true
}

// Unblock lifts a block, and starts the penalties again from the first.
func (r *Record) Unblock() {
	r.blockedUntil, r.strikes, r.strikesUntil = 0, 0, 0
	r.changed = true
}

// penalize blocks the subject after a denial, if its policy has a penalty. A denial during a block
// changes nothing, so that a flood of calls writes nothing.
func (r *Record) penalize() {
	times := r.Policy.Penalty
	if len(times) == 0 || r.Policy.Shadow || r.shared || r.blockEnd() > r.now {
		return
	}
	r.strikes = min(r.strikes+1, int64(len(times)))
	r.Block(r.now + times[r.strikes-1])
	r.strikesUntil = limiter.After(r.blockedUntil, times[len(times)-1])
	r.Note(event.Event{Kind: event.Penalized, Value: times[r.strikes-1]})
}

// Reset forgets the subject's usage, block, IDs and open reservations. Its assignment and credits stay.
func (r *Record) Reset() {
	if r.Policy.Global {
		r.resetTally()
	}
	for i := range r.entries {
		e := &r.entries[i]
		e.value, e.expiresAt = nil, 0
	}
	r.Unblock()
	r.deleteHolds()
	r.epoch, r.receiptsUntil = 0, 0
	r.stored.NoteReset()
}

package subject

import (
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/tally"
)

// The first release kept state for a single IPv6 address, which now counts as its
// network. The two may lie in different groups, so the state moves in three steps:
// Export reads it, Adopt adds it to the network's record, and the old keys are
// deleted. A move that was interrupted can start again, since Adopt skips what
// it has already added.

// Export returns a subject's keys of the first release, and their state as a stored record.
func (w *Workspace) Export(db *keyspace.DB, p *policy.Policy, address []byte) (state []byte, keys [][]byte) {
	r := w.newRecord(db, p)
	r.readLegacyKeys(address)
	if r.tallyParsed {
		r.packTally()
	}
	state, _ = r.encode(nil)
	return state, r.legacyKeys
}

var errMalformedState = errors.New("not the state of a subject")

// Adopt adds the usage and the block that Export returned for one of the network's addresses.
func (r *Record) Adopt(address, state []byte) error {
	from := r.work.newRecord(r.db, r.Policy)
	if !Valid(state, r.now) || !from.decode(from.keep(state)) {
		return errMalformedState
	}
	// A restore loads an address's keys one by one, so each of them has a receipt of its own.
	from.entries = slices.DeleteFunc(from.entries, func(e entry) bool { return !r.claimAdoption(e.code, address) })
	if len(from.entries) > 0 {
		r.Block(from.blockedUntil)
	}
	from.limits = r.limits
	from.match()
	for i := range r.limits {
		if from.entries[i].value != nil {
			r.addUsage(i, from)
		}
	}
	if len(from.tally) > 0 && r.claimAdoption(policy.Code(tally.Part), address) {
		r.addTotals(from.parsedTally())
	}
	return nil
}

// claimAdoption reports whether this part of an address's state is new to the record, and remembers it.
func (r *Record) claimAdoption(code uint32, address []byte) bool {
	// This allows for a node that stops halfway through a move, and stays down for long.
	const remembered = 7 * rule.Day
	id := r.callID(adoptionPurpose, code, address)
	if _, found := r.stored.Receipt(id); found {
		return false
	}
	r.stored.StoreReceipt(id, limiter.Receipt{Epoch: rand.Uint64(), ChargedAt: r.now + remembered - limiter.ReceiptLifetime})
	return true
}

// addUsage adds to limit i the usage that it has in another record. Other regions are not told,
// because they move their own copies.
func (r *Record) addUsage(i int, from *Record) {
	t, e, l := &r.limits[i], &r.entries[i], from.load(i)
	used := l.Used()
	previous, current := l.Counts()
	r.countChange(i, used)
	if e.expiresAt <= r.now {
		r.copyLimiter(e, from, &from.entries[i])
		r.changed = true
		return
	}
	l = r.load(i)
	if t.Algorithm == rule.Fixed || t.Algorithm == rule.Sliding {
		l.Absorb(previous, r.now-t.Period)
		l.Absorb(current, r.now)
	} else if used = min(used, l.Remaining()); used > 0 {
		// The sum is capped so that it leaves no debt. The debt of many addresses together could deny
		// a caller for far longer than one period.
		l.Charge(used)
	}
	r.store(e)
}

// addTotals takes over an address's tally, so that totals which regions send again do not count again.
func (r *Record) addTotals(from *tally.Tally) {
	for _, adopted := range from.Entries {
		// A region may have reported some of this usage for the network already, and now it has been added twice.
		twice := r.parsedTally().Adopt(adopted)
		if i := r.indexOfTallyID(adopted.Limit); i >= 0 && twice != 0 {
			r.load(i).Absorb(-twice, adopted.Start)
			r.store(&r.entries[i])
		}
	}
	r.changed, r.unsent = true, true
}

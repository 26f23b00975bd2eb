package subject

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/sluicedb/sluice/engine/tally"
)

// parsedTally returns the tally, for changes that tally.Stored cannot make in place.
func (r *Record) parsedTally() *tally.Tally {
	if !r.tallyParsed && r.parsed.Load(r.tally, r.now) != nil {
		r.parsed.Clear()
	}
	r.tallyParsed = true
	return &r.parsed
}

// packTally comes before the record is encoded. It has the tally sent, if that is due.
func (r *Record) packTally() {
	if r.tallyParsed || len(r.tally) == 0 {
		t, start := r.parsedTally(), len(r.arena)
		r.arena = slices.Grow(r.arena, t.Size())[:start+t.Size()]
		r.tally, r.tallyUntil, r.tallyParsed = r.arena[start:], t.ExpiresAt(), false
		t.CopyTo(r.tally)
	}
	if regions := r.work.Regions; r.unsent && regions != nil {
		isWhole := len(r.overrideID) == 0 && r.assignment.keptUntil == 0 && !r.db.MayUndo()
		r.tally.SetMark(regions.Queue(r.key, r.name, r.Policy.Name, r.tally, isWhole))
	}
	r.unsent = false
}

// tallyUsage counts what a term has been charged, or refunded if tokens is negative.
func (r *Record) tallyUsage(i int, at, tokens int64) {
	t := &r.terms[i]
	if tokens == 0 || t.share || r.shared {
		return
	}
	if r.unsent = true; tokens > 0 && !r.tallyParsed && r.tally.Charge(t.tallyID, at, tokens) {
		return
	}
	totals := r.parsedTally()
	// Where regions have refunded more than is known to be charged, the others will
	// set this charge off against the excess. So must this one, or they would differ.
	if tokens > 0 && !t.Algorithm.IsBucket() {
		if excess := -totals.Net(t.tallyID, at); excess > 0 {
			l := r.load(i)
			l.Absorb(-min(tokens, excess), at)
			r.states[i].Decision = l.Decide(true, 0)
			r.store(&r.entries[i])
		}
	}
	totals.Add(tally.Here, t.tallyID, &t.Rule, at, tokens)
}

// resetTally cancels the totals so far, so that only what regions report later counts.
func (r *Record) resetTally() {
	totals := r.parsedTally()
	for i := range r.Limits() {
		t := &r.terms[i]
		for _, at := range [...]int64{r.now, r.now - t.Period} {
			if net := totals.Net(t.tallyID, at); net != 0 && !t.Algorithm.IsBucket() {
				totals.Add(tally.Reset, t.tallyID, &t.Rule, at, -net)
			}
		}
	}
}

// ReadReport returns what other regions are told of a stored record: its tally,
// and the facts that decide its limits, which most subjects lack.
func ReadReport(value []byte) (totals tally.Stored, facts []byte) {
	if len(value) < headerSize || value[0] == holdsMark || value[0]&hasExtras == 0 {
		return nil, nil
	}
	in := reader{rest: value[headerSize:]}
	totals, facts = in.bytes(), in.rest
	var x extras
	if x.decodeFacts(&in, 0); len(x.overrideID) == 0 && x.assignment.keptUntil == 0 {
		return totals, nil
	}
	return totals, facts[:len(facts)-len(in.rest)]
}

var errMalformedFacts = errors.New("not the facts of a subject")

// MergeFacts takes in the facts of another region's report. The later assignment wins.
func (r *Record) MergeFacts(facts []byte) error {
	in := reader{rest: facts}
	var theirs extras
	if theirs.decodeFacts(&in, r.now); in.failed || len(in.rest) > 0 {
		return errMalformedFacts
	}
	if len(theirs.overrideID) > 0 {
		r.overrideID = theirs.overrideID
	}
	if a, b := &theirs.assignment, &r.assignment; a.keptUntil != 0 &&
		cmp.Or(cmp.Compare(a.madeAt, b.madeAt), bytes.Compare(a.plan, b.plan), bytes.Compare(a.limits, b.limits), cmp.Compare(a.until, b.until)) > 0 {
		r.assignment, r.changed = *a, true
	}
	r.resolve()
	return nil
}

// Merge takes in another region's totals. If it has some of a limit that the
// subject lacks here, it returns the tally.LimitID of the newest.
func (r *Record) Merge(report *tally.Tally) (unshared uint64, allShared bool) {
	allShared = true
	for _, reported := range report.Entries {
		if i := r.sharedTerm(reported.Limit); i < 0 {
			unshared, allShared = reported.Limit, false
		} else {
			r.absorb(i, reported, report.Mode() == tally.Restoring)
		}
	}
	return unshared, allShared
}

// sharedTerm returns the index of the term with this tally.LimitID, or -1.
func (r *Record) sharedTerm(id uint64) int {
	return slices.IndexFunc(r.terms, func(t term) bool { return t.tallyID == id && !t.share })
}

// absorb merges an entry of a report, and gives a term's limiter what is new in it.
func (r *Record) absorb(i int, reported tally.Entry, restoring bool) {
	totals := r.parsedTally()
	before := totals.Net(reported.Limit, reported.Start)
	tokens, changed := totals.Merge(reported)
	if !changed {
		return
	}
	l := r.load(i)
	if isBucket := r.terms[i].Algorithm.IsBucket(); isBucket && restoring {
		// Most of these totals were paid for before the loss, so they leave no debt.
		tokens = min(tokens, l.Remaining())
	} else if !isBucket {
		// Going by the sums makes the count the same in whatever order reports come.
		tokens = max(0, totals.Net(reported.Limit, reported.Start)) - max(0, before)
	}
	l.Absorb(tokens, reported.Start)
	r.store(&r.entries[i])
	r.countChange(i, tokens)
	r.changed = true
}

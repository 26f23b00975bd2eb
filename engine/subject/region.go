package subject

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/sluicedb/sluice/engine/field"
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

// packTally brings the stored tally up to date before the record is encoded. If it has unsent
// changes, it queues the record to be sent to the other regions.
func (r *Record) packTally() {
	if r.tallyParsed || len(r.tally) == 0 {
		t, start := r.parsedTally(), len(r.arena)
		r.arena = slices.Grow(r.arena, t.Size())[:start+t.Size()]
		r.tally, r.tallyUntil = r.arena[start:], t.ExpiresAt()
		r.tallyParsed = false
		t.CopyTo(r.tally)
	}
	if regions := r.work.Regions; r.unsent && regions != nil {
		isWhole := len(r.overrideID) == 0 && r.assignment.keptUntil == 0 && !r.db.MayUndo()
		r.tally.SetMark(regions.Queue(r.key, r.name, r.Policy.Name, r.tally, isWhole))
	}
	r.unsent = false
}

// tallyUsage adds to the tally what limit i has been charged, or refunded if tokens is negative.
func (r *Record) tallyUsage(i int, at, tokens int64) {
	limit := &r.limits[i]
	if tokens == 0 || limit.share || r.shared {
		return
	}
	r.unsent = true
	if tokens > 0 && !r.tallyParsed && r.tally.Charge(limit.tallyID, at, tokens) {
		return
	}
	totals := r.parsedTally()
	// The regions together may have refunded more than they are known to have charged. The others
	// will then offset this charge against the excess, so this region must do the same, or their
	// counts would differ.
	if tokens > 0 && !limit.Algorithm.IsBucket() {
		if excess := -totals.Net(limit.tallyID, at); excess > 0 {
			l := r.load(i)
			l.Absorb(-min(tokens, excess), at)
			r.decisions[i].Decision = l.Decide(true, 0)
			r.store(&r.entries[i])
		}
	}
	totals.Add(tally.Here, limit.tallyID, &limit.Rule, at, tokens)
}

// resetTally cancels the totals so far, so that only what regions report later counts.
func (r *Record) resetTally() {
	totals := r.parsedTally()
	for i := range r.Limits() {
		limit := &r.limits[i]
		for _, at := range [...]int64{r.now, r.now - limit.Period} {
			if net := totals.Net(limit.tallyID, at); net != 0 && !limit.Algorithm.IsBucket() {
				totals.Add(tally.Reset, limit.tallyID, &limit.Rule, at, -net)
			}
		}
	}
}

// ReadReport returns what other regions are told of a stored record: its tally and its facts. The
// facts are the override and the assignment that decide the subject's limits, and are nil for most
// subjects.
func ReadReport(value []byte) (totals tally.Stored, facts []byte) {
	if len(value) < headerSize || value[0] == holdsMark || value[0]&hasExtras == 0 {
		return nil, nil
	}
	in := field.Reader{Rest: value[headerSize:]}
	totals, facts = in.Bytes(), in.Rest
	var x extras
	x.decodeFacts(&in, 0)
	if len(x.overrideID) == 0 && x.assignment.keptUntil == 0 {
		return totals, nil
	}
	return totals, facts[:len(facts)-len(in.Rest)]
}

var errMalformedFacts = errors.New("not the facts of a subject")

// MergeFacts takes in the facts of another region's report. The later assignment wins.
func (r *Record) MergeFacts(facts []byte) error {
	in := field.Reader{Rest: facts}
	var theirs extras
	theirs.decodeFacts(&in, r.now)
	if in.Failed || len(in.Rest) > 0 {
		return errMalformedFacts
	}
	if len(theirs.overrideID) > 0 {
		r.overrideID = theirs.overrideID
	}
	if theirs.assignment.keptUntil != 0 && theirs.assignment.compare(&r.assignment) > 0 {
		r.assignment, r.changed = theirs.assignment, true
	}
	r.resolve()
	return nil
}

// compare orders assignments by when they were made. The other fields break a tie, so that all
// regions choose the same one.
func (a *assignment) compare(b *assignment) int {
	return cmp.Or(cmp.Compare(a.madeAt, b.madeAt), bytes.Compare(a.plan, b.plan), bytes.Compare(a.limits, b.limits), cmp.Compare(a.until, b.until))
}

// Merge takes in another region's totals. If some are for a limit that the subject lacks here,
// allShared is false and unshared is the tally.LimitID of the newest of those.
func (r *Record) Merge(report *tally.Tally) (unshared uint64, allShared bool) {
	allShared = true
	for _, reported := range report.Entries {
		if i := r.indexOfTallyID(reported.Limit); i < 0 {
			unshared, allShared = reported.Limit, false
		} else {
			r.absorb(i, reported, report.Mode() == tally.Restoring)
		}
	}
	return unshared, allShared
}

// indexOfTallyID returns the index of the limit with this tally.LimitID, or -1.
func (r *Record) indexOfTallyID(id uint64) int {
	return slices.IndexFunc(r.limits, func(limit compiledLimit) bool { return limit.tallyID == id && !limit.share })
}

// absorb merges one entry of a report into the tally, and charges limit i with what is new in it.
func (r *Record) absorb(i int, reported tally.Entry, restoring bool) {
	totals := r.parsedTally()
	before := totals.Net(reported.Limit, reported.Start)
	tokens, changed := totals.Merge(reported)
	if !changed {
		return
	}
	l := r.load(i)
	if isBucket := r.limits[i].Algorithm.IsBucket(); isBucket && restoring {
		// This region is getting back state that it lost. Most of those tokens had been restored
		// before the loss, so they must not become debt.
		tokens = min(tokens, l.Remaining())
	} else if !isBucket {
		// Using the difference of the sums gives the same count in whatever order the reports
		// arrive.
		tokens = max(0, totals.Net(reported.Limit, reported.Start)) - max(0, before)
	}
	l.Absorb(tokens, reported.Start)
	r.store(&r.entries[i])
	r.countChange(i, tokens)
	r.changed = true
}

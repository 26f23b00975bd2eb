// Package tally keeps what regions have told each other of one subject's usage.
//
// A tally is a list of entries. An entry belongs to the one region that made
// it, and holds that region's running totals for one limit and one window.
// Totals only grow, so merging takes the larger, and a report that is repeated
// or overtaken changes nothing.
package tally

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/rule"
)

// Part is the name of the tally's key in the first release, which kept a subject's state in several keys.
const Part = "regions"

// maxEntries is far more than 16 regions need for 16 limits and 2 windows.
const maxEntries = 1024

// An Origin is where an entry's totals come from.
type Origin uint64

const (
	// Here is this region.
	Here Origin = iota
	// Elsewhere is another region.
	Elsewhere
	// Reset marks the refund by which a reset in this region cancels all that was counted before.
	Reset

	originBits = 2
)

// An Entry holds one region's running totals for one limit and one window.
type Entry struct {
	// Source is random, so a region that has lost its state starts new entries
	// and its old ones still count. Its low bits are the Origin.
	Source uint64
	// Limit is the LimitID.
	Limit uint64
	rule.Window
	Charged, Refunded int64
}

// LimitID names the totals of the policy's limit with this ID. Rules that differ
// in their windows keep apart, so usage after an edit is never filed under a
// window of the rule before.
func LimitID(id string, r rule.Rule) uint64 {
	if r.Limit, r.Capacity = 0, 0; r.Algorithm == rule.Sliding {
		r.Algorithm = rule.Fixed
	}
	return xxhash.Sum64String(id + " " + r.String())
}

// Origin returns where the totals come from.
func (e *Entry) Origin() Origin { return originOf(e.Source) }

func originOf(source uint64) Origin { return Origin(source & (1<<originBits - 1)) }

// expiresAt is the end of the following window, since a sliding limit counts the
// usage until then. A region both forgets an entry and stops accepting it at this
// time, so a late report can never count twice.
func (e *Entry) expiresAt() int64 { return 2*e.End - e.Start }

// A Tally is the working copy of a stored one.
type Tally struct {
	// Mark belongs to the node's links, which tell by it whether the tally is already waiting to be sent.
	Mark    uint64
	Entries []Entry
}

// Clear empties the tally.
func (t *Tally) Clear() { t.Mark, t.Entries = 0, t.Entries[:0] }

// ExpiresAt returns when the last entry expires.
func (t *Tally) ExpiresAt() (at int64) {
	for i := range t.Entries {
		at = max(at, t.Entries[i].expiresAt())
	}
	return at
}

// WindowAt returns the window in which a rule's usage is totalled. A bucket has no
// windows, so it gets ones at least as long as it takes to fill. Older usage has been refilled.
func WindowAt(r *rule.Rule, now int64) rule.Window {
	const shortest, longest = rule.Minute, 36525 * rule.Day
	if !r.Algorithm.IsBucket() {
		return r.Window(now)
	}
	length := int64(longest)
	if r.Limit > 0 {
		length = max(shortest, (r.Capacity/r.Limit+1)*r.Period)
	}
	return rule.AlignedWindow(now, length)
}

// Add counts a charge, or a refund if tokens is negative, in the window around at.
func (t *Tally) Add(origin Origin, limit uint64, r *rule.Rule, at, tokens int64) {
	charged, refunded := max(0, tokens), max(0, -tokens)
	for i := range t.Entries {
		e := &t.Entries[i]
		if e.Limit == limit && e.Origin() == origin && e.Contains(at) && max(e.Charged+charged, e.Refunded+refunded) <= limiter.MaxUsage {
			e.Charged, e.Refunded = e.Charged+charged, e.Refunded+refunded
			return
		}
	}
	t.makeRoom()
	t.Entries = append(t.Entries, Entry{rand.Uint64()<<originBits | uint64(origin), limit, WindowAt(r, at), charged, refunded})
}

// makeRoom drops the entry that ended first. Only a region that keeps losing
// its state can make so many.
func (t *Tally) makeRoom() {
	if len(t.Entries) >= maxEntries {
		oldest := slices.MinFunc(t.Entries, func(a, b Entry) int { return cmp.Compare(a.expiresAt(), b.expiresAt()) })
		t.Entries = slices.DeleteFunc(t.Entries, func(e Entry) bool { return e == oldest })
	}
}

// A Mode says which entries a report has. A report carries it in place of the mark.
type Mode uint64

const (
	// Ordinary has this region's own entries.
	Ordinary Mode = iota
	// Restoring is for a region that has lost its state. It has the other regions'
	// entries too, among which are those that the receiver made and has forgotten.
	Restoring
)

func (m Mode) includes(origin Origin) bool {
	return origin == Here || m == Restoring && origin == Elsewhere
}

// Mode returns the mode of a tally that was loaded from a report.
func (t *Tally) Mode() Mode { return Mode(t.Mark) }

// Unshared starts the status reply to a report that has totals of a limit which
// the receiver lacks. The LimitID of the newest such entry follows, in decimal.
const Unshared = "OK but for the limit "

// Merge takes in an entry of another region's report, and returns the usage
// that is new in it, which is negative for a refund.
func (t *Tally) Merge(reported Entry) (tokens int64, changed bool) {
	i := t.indexOf(reported.Source)
	if i < 0 {
		t.makeRoom()
		i = len(t.Entries)
		t.Entries = append(t.Entries, Entry{Source: reported.Source>>originBits<<originBits | uint64(Elsewhere), Limit: reported.Limit, Window: reported.Window})
	}
	e := &t.Entries[i]
	charged, refunded := max(0, reported.Charged-e.Charged), max(0, reported.Refunded-e.Refunded)
	e.Charged, e.Refunded = e.Charged+charged, e.Refunded+refunded
	return charged - refunded, charged+refunded > 0
}

// Adopt takes over an entry from another tally of this region, and keeps its
// origin. It returns the usage that both tallies had counted.
func (t *Tally) Adopt(adopted Entry) (overlap int64) {
	tokens, _ := t.Merge(adopted)
	t.Entries[t.indexOf(adopted.Source)].Source = adopted.Source
	return adopted.Charged - adopted.Refunded - tokens
}

// indexOf returns the index of the entry with this source, whatever its origin, or -1.
func (t *Tally) indexOf(source uint64) int {
	return slices.IndexFunc(t.Entries, func(e Entry) bool { return e.Source>>originBits == source>>originBits })
}

// Net returns all regions' usage of a limit in the window around at. It is below
// zero while a refund has arrived and its charge has not.
func (t *Tally) Net(limit uint64, at int64) (tokens int64) {
	for i := range t.Entries {
		if e := &t.Entries[i]; e.Limit == limit && e.Contains(at) {
			tokens = max(-limiter.MaxUsage, min(tokens+e.Charged-e.Refunded, limiter.MaxUsage))
		}
	}
	return tokens
}

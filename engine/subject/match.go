package subject

import (
	"cmp"
	"slices"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
)

// maxEntries leaves room for all limits, their shares, and 24 limits that the subject no longer
// has.
const maxEntries = 2*policy.MaxLimits + 24

// match orders the entries so that entries[i] belongs to limits[i], and adds those that are
// missing.
func (r *Record) match() {
	inOrder := len(r.entries) >= len(r.limits)
	for i := range r.entries {
		e := &r.entries[i]
		var expected *limiter.Rule
		if i < len(r.limits) && r.limits[i].code == e.code {
			expected, e.kind = &r.limits[i].rule, r.limits[i].kind
		} else if i < len(r.limits) {
			inOrder = false
		}
		if e.expiresAt == 0 && e.value != nil {
			e.expiresAt = e.chargedAt + limiter.Lifetime(e.value, expected)
		}
		if e.expiresAt <= r.now {
			e.value, e.expiresAt, e.spill = nil, 0, 0
		}
	}
	switch {
	case inOrder:
	case len(r.entries) == 0:
		for i := range r.limits {
			r.entries = append(r.entries, entry{code: r.limits[i].code, kind: r.limits[i].kind})
		}
	default:
		r.rearrange()
	}
}

// rearrange matches entries with limits after the subject's limits have changed.
//
// Usage belongs to a limit's name. But an unnamed limit is called by its period, so its name
// changes when the period is edited or the limits are given names. A limit that has no entry
// therefore takes over an entry that has no limit, if both count calls and either is unnamed. It
// prefers an entry of its own period, and otherwise takes them in order.
func (r *Record) rearrange() {
	spare := r.entries
	matched, found := make([]entry, len(r.limits)), make([]bool, len(r.limits))
	mayTakeOver := func(limit *compiledLimit, e *entry) bool {
		return max(limit.kind, e.kind) != otherKind && min(limit.kind, e.kind) == unnamedCalls
	}
	for _, fits := range [...]func(*compiledLimit, *entry) bool{
		func(limit *compiledLimit, e *entry) bool { return limit.code == e.code },
		func(limit *compiledLimit, e *entry) bool { return mayTakeOver(limit, e) && r.hasPeriodOf(limit, e) },
		mayTakeOver,
	} {
		for i := range r.limits {
			for j := 0; j < len(spare) && !found[i]; j++ {
				if found[i] = fits(&r.limits[i], &spare[j]); found[i] {
					matched[i] = spare[j]
					spare = slices.Delete(spare, j, j+1)
				}
			}
		}
	}
	for i := range matched {
		matched[i].code, matched[i].kind = r.limits[i].code, r.limits[i].kind
	}
	r.entries = slices.Concat(matched, spare)
}

func (r *Record) hasPeriodOf(limit *compiledLimit, e *entry) bool {
	if e.kind == unnamedCalls {
		return e.code == policy.Code(limit.PeriodText())
	}
	return e.expiresAt > r.now && r.loadEntry(e, nil).Continues(&limit.rule)
}

// dropOldEntries forgets the entries that have neither a limit nor any usage. It keeps them while
// reservations are open, because their running totals are still needed.
func (r *Record) dropOldEntries() {
	if len(r.entries) == len(r.limits) {
		return
	}
	old := slices.DeleteFunc(r.entries[len(r.limits):], func(e entry) bool { return max(e.expiresAt, r.heldUntil()) <= r.now && e.spill == 0 })
	if room := maxEntries - len(r.limits); len(old) > room {
		slices.SortStableFunc(old, func(a, b entry) int { return cmp.Compare(b.expiresAt, a.expiresAt) })
		old = old[:room]
	}
	r.entries = r.entries[:len(r.limits)+len(old)]
}

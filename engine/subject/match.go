package subject

import (
	"cmp"
	"slices"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
)

// maxEntries has room for all limits, their shares, and many limits that the subject no longer has.
const maxEntries = 2*policy.MaxLimits + 24

// match puts the entry of each term in the term's place, and makes those that are missing.
func (r *Record) match() {
	inOrder := len(r.entries) >= len(r.terms)
	for i := range r.entries {
		e := &r.entries[i]
		var expected *limiter.Rule
		if i < len(r.terms) && r.terms[i].code == e.code {
			expected, e.role = &r.terms[i].rule, r.terms[i].role
		} else if i < len(r.terms) {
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
		for i := range r.terms {
			r.entries = append(r.entries, entry{code: r.terms[i].code, role: r.terms[i].role})
		}
	default:
		r.rearrange()
	}
}

// rearrange follows a change of the subject's limits.
//
// Usage belongs to a name. But a limit of a list is named by its period, so its name
// changes when the period is edited or the list is given names. A term that has no
// entry therefore takes over one that has no term, if both count calls and either
// is unnamed. It prefers one of its own period, and else takes them in order.
func (r *Record) rearrange() {
	spare := r.entries
	matched, found := make([]entry, len(r.terms)), make([]bool, len(r.terms))
	mayTakeOver := func(t *term, e *entry) bool {
		return max(t.role, e.role) != otherRole && min(t.role, e.role) == unnamedCalls
	}
	for _, fits := range [...]func(*term, *entry) bool{
		func(t *term, e *entry) bool { return t.code == e.code },
		func(t *term, e *entry) bool { return mayTakeOver(t, e) && r.hasPeriodOf(t, e) },
		mayTakeOver,
	} {
		for i := range r.terms {
			for j := 0; j < len(spare) && !found[i]; j++ {
				if found[i] = fits(&r.terms[i], &spare[j]); found[i] {
					matched[i] = spare[j]
					spare = slices.Delete(spare, j, j+1)
				}
			}
		}
	}
	for i := range matched {
		matched[i].code, matched[i].role = r.terms[i].code, r.terms[i].role
	}
	r.entries = slices.Concat(matched, spare)
}

func (r *Record) hasPeriodOf(t *term, e *entry) bool {
	if e.role == unnamedCalls {
		return e.code == policy.Code(t.PeriodText())
	}
	return e.expiresAt > r.now && r.loadEntry(e, nil).Continues(&t.rule)
}

// dropOldEntries forgets the entries that have no term and no usage. While
// reservations are open their running totals still matter.
func (r *Record) dropOldEntries() {
	if len(r.entries) == len(r.terms) {
		return
	}
	old := slices.DeleteFunc(r.entries[len(r.terms):], func(e entry) bool { return max(e.expiresAt, r.heldUntil()) <= r.now && e.spill == 0 })
	if room := maxEntries - len(r.terms); len(old) > room {
		slices.SortStableFunc(old, func(a, b entry) int { return cmp.Compare(b.expiresAt, a.expiresAt) })
		old = old[:room]
	}
	r.entries = r.entries[:len(r.terms)+len(old)]
}

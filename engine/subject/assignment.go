package subject

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"strings"
	"time"

	"github.com/sluicedb/sluice/engine/field"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
)

// An assignment is a subject's plan, own limits and anchor, as they are stored.
type assignment struct {
	plan []byte
	// limits holds a name and a rule for each of the subject's own limits, each preceded by its
	// size.
	limits []byte
	anchor rule.Anchor
	// The assignment applies from madeAt to until. Between regions the one that was made last wins,
	// so under a global policy it is stored until keptUntil, some time after it has ended or been
	// removed.
	madeAt, until, keptUntil int64
}

// endedAssignmentLifetime is how long an ended assignment is kept under a global policy. A region
// that was cut off for longer could bring an older assignment back.
const endedAssignmentLifetime = 30 * rule.Day

// An Order is a request to replace a subject's assignment. One with no plan, limits or anchor
// removes the assignment.
type Order struct {
	Plan   string
	Limits []OwnLimit
	Anchor rule.Anchor
	Until  int64
}

// An OwnLimit is a rule that one subject has in place of its plan's.
type OwnLimit struct{ Name, Rule string }

// IsRemoval reports whether the order assigns nothing.
func (o *Order) IsRemoval() bool { return o.Plan == "" && len(o.Limits) == 0 && !o.Anchor.Set }

// Assign carries out an order. An error names the field that is wrong.
func (r *Record) Assign(o *Order) error {
	if err := o.check(r.Policy); err != nil {
		return err
	}
	a := assignment{plan: []byte(o.Plan), anchor: o.Anchor, madeAt: max(r.now, r.assignment.madeAt+1), until: o.Until}
	for _, own := range o.Limits {
		a.limits = field.AppendBytes(field.AppendBytes(a.limits, own.Name), strings.TrimSpace(own.Rule))
	}
	if o.IsRemoval() {
		a.until = 0
	} else if r.db.Full() && r.assignment.keptUntil == 0 {
		return ErrNoRoom
	}
	a.keptUntil = a.until
	if r.Policy.Global {
		r.unsent = true
		if a.until != limiter.Never {
			a.keptUntil = max(a.until, r.now) + endedAssignmentLifetime
		}
	}
	r.assignment, r.changed = a, true
	r.resolve()
	return nil
}

func (o *Order) check(p *policy.Policy) (err error) {
	limits := p.Limits
	if o.Plan != "" {
		plan := p.FindPlan([]byte(o.Plan))
		if plan == nil {
			return fmt.Errorf("plan: %w", p.UnknownPlan(o.Plan))
		}
		limits = plan.Limits
	}
	for i, own := range o.Limits {
		for _, earlier := range o.Limits[:i] {
			if earlier.Name == own.Name {
				return fmt.Errorf("limits: '%.64s' is given twice", own.Name)
			}
		}
		if limits, err = p.Replace(limits, own.Name, own.Rule); err != nil {
			return fmt.Errorf("limits: %w", err)
		}
	}
	if o.Anchor.Set && p.Global {
		return errors.New("anchor: regions total their usage by calendar months, so a global policy takes no anchor")
	}
	return nil
}

// assigned returns the assignment that holds now, or nil.
func (r *Record) assigned() *assignment {
	switch {
	case r.assignment.until > r.now:
		return &r.assignment
	case r.cleartext != nil:
		return r.cleartext.assigned()
	}
	return nil
}

// Assigned reports whether the subject's limits may differ from those that the file gives it.
func (r *Record) Assigned() bool { return r.assigned() != nil }

// HasOwnAssignment is like Assigned, but ignores an assignment that is stored under a secret's
// cleartext name.
func (r *Record) HasOwnAssignment() bool { return r.assignment.until > r.now }

func eachOwnLimit(stored []byte) iter.Seq2[string, string] {
	return func(yield func(name, rule string) bool) {
		in := field.Reader{Rest: stored}
		for len(in.Rest) > 0 && !in.Failed {
			name, text := in.Bytes(), in.Bytes()
			if !yield(string(name), string(text)) {
				return
			}
		}
	}
}

// withOwnLimits returns limits with an assignment's own limits in their places. It skips any that
// an edit of the file has made invalid.
func withOwnLimits(p *policy.Policy, limits []policy.Limit, stored []byte) []policy.Limit {
	for name, text := range eachOwnLimit(stored) {
		if replaced, err := p.Replace(limits, name, text); err == nil {
			limits = replaced
		}
	}
	return limits
}

// An Assignment describes what a subject has been assigned.
type Assignment struct {
	Key  string `json:"key"`
	Plan string `json:"plan,omitempty"`
	// PlanMissing is set if the file no longer has the plan, so that the default applies.
	PlanMissing bool              `json:"plan_missing,omitempty"`
	Limits      map[string]string `json:"limits,omitempty"`
	Anchor      string            `json:"anchor,omitempty"`
	// TTL is the time that is left in milliseconds, or -1 if it has no end.
	TTL int64 `json:"ttl_ms"`
}

// Assignment describes the subject's assignment. It returns nil if there is none.
func (r *Record) Assignment() *Assignment {
	a := r.assigned()
	if a == nil {
		return nil
	}
	described := &Assignment{Key: string(r.name), Plan: string(a.plan), PlanMissing: r.missingPlan, TTL: Millis(r.timeUntil(a.until))}
	if a.anchor.Set {
		described.Anchor = a.anchor.Time().Format(time.RFC3339Nano)
	}
	described.Limits = maps.Collect(eachOwnLimit(a.limits))
	return described
}

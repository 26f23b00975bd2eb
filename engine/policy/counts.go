package policy

import "sync/atomic"

// Counts are a policy's decisions on this node.
type Counts struct {
	Allowed, Denied, ShadowDenied atomic.Int64
	// MissingPlan counts the calls for subjects that are assigned to a plan which the file lacks.
	MissingPlan atomic.Int64
}

// Totals are a policy's decisions at one moment.
type Totals struct{ Allowed, Denied, ShadowDenied int64 }

// Plus returns the sum of two nodes' totals.
func (t Totals) Plus(other Totals) Totals {
	return Totals{t.Allowed + other.Allowed, t.Denied + other.Denied, t.ShadowDenied + other.ShadowDenied}
}

// Totals returns the totals of each policy that has made a decision. The set may be nil.
func (s *Set) Totals() map[string]Totals {
	all := make(map[string]Totals)
	for _, p := range s.All() {
		totals := Totals{p.Counts.Allowed.Load(), p.Counts.Denied.Load(), p.Counts.ShadowDenied.Load()}
		if totals != (Totals{}) {
			all[p.Name] = totals
		}
	}
	return all
}

// LimitCounts are the counts of one named limit of a policy, summed over all its plans and
// overrides.
type LimitCounts struct {
	// OverLimit counts the calls that the limit had no room for, and NearLimit
	// the charges that left more than NearLimit of its capacity used.
	OverLimit, NearLimit atomic.Int64
}

// NearLimit returns the usage above which a limit is nearly used up. It is 80%, as in envoyproxy/ratelimit.
func NearLimit(capacity int64) int64 { return capacity * 4 / 5 }

// CountsOf returns the counts of the named limit. If the policy has none for it, as in a set that
// was never put to use, it returns new counts that no one reads.
func (p *Policy) CountsOf(name string) *LimitCounts {
	if counts := p.LimitCounts[name]; counts != nil {
		return counts
	}
	return new(LimitCounts)
}

// InheritCounts has the set's policies continue the counts of those in old, which may be nil. Call
// it before the set is put to use.
func (s *Set) InheritCounts(old *Set) {
	for name, p := range s.byName {
		before := old.Find([]byte(name))
		if before == nil {
			before = &Policy{Counts: p.Counts}
		}
		p.Counts, p.LimitCounts = before.Counts, make(map[string]*LimitCounts)
		p.inheritLimitCounts(before, p.Limits)
		for i := range p.Overrides {
			p.inheritLimitCounts(before, p.Overrides[i].Limits)
		}
		for _, plan := range p.Plans {
			p.inheritLimitCounts(before, plan.Limits)
		}
	}
}

func (p *Policy) inheritLimitCounts(before *Policy, limits []Limit) {
	for i := range limits {
		if name := limits[i].Name; p.LimitCounts[name] == nil {
			p.LimitCounts[name] = before.CountsOf(name)
		}
	}
}

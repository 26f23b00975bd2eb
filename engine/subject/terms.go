package subject

import (
	"cmp"
	"slices"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
)

// A term is a limit, made ready for calls. A subject has one for each of its
// limits and, while its region is cut off, one more for its share of each.
type term struct {
	*policy.Limit
	rule    limiter.Rule
	code    uint32
	role    role
	share   bool
	tallyID uint64
	// counts is nil for a share.
	counts    *policy.LimitCounts
	nearLimit int64
}

// shareSuffix ends the name of the entry of a limit's share.
const shareSuffix = " share"

// A termsCache compiles each set of limits once. A rule remembers its window, so goroutines cannot share them.
type termsCache struct {
	compiled map[termsKey][]term
	// policy is the last one whose terms were compiled.
	policy *policy.Policy
}

type termsKey struct {
	policy *policy.Policy
	// first stands for its whole list.
	first  *policy.Limit
	shares int64
	// own is an assignment's limits.
	own string
}

// recentTerms are those that a record had when it was last opened. A pipeline mostly repeats them.
type recentTerms struct {
	termsKey
	terms []term
}

func (r *Record) findTerms(limits []policy.Limit, own []byte, shares int64) []term {
	var first *policy.Limit
	if len(limits) > 0 {
		first = &limits[0]
	}
	if k := &r.recent; k.policy != r.Policy || k.first != first || k.shares != shares || k.own != string(own) {
		k.termsKey = termsKey{r.Policy, first, shares, string(own)}
		k.terms = r.work.terms.find(k.termsKey, limits)
	}
	return r.recent.terms
}

func (c *termsCache) find(key termsKey, limits []policy.Limit) []term {
	const mostKept = 1024
	terms, found := c.compiled[key]
	if found {
		return terms
	}
	// Starting afresh on a reload lets go of the old policies.
	if old := c.policy; len(c.compiled) >= mostKept || old == nil || old != key.policy && old.Counts == key.policy.Counts {
		c.compiled = make(map[termsKey][]term)
	}
	terms = compile(key.policy, withOwnLimits(key.policy, limits, []byte(key.own)), key.shares)
	c.compiled[key], c.policy = terms, key.policy
	return terms
}

func compile(p *policy.Policy, limits []policy.Limit, shares int64) (terms []term) {
	for i := range limits {
		limit := &limits[i]
		t := term{Limit: limit, code: policy.Code(limit.Name), role: otherRole, counts: p.CountsOf(limit.Name), nearLimit: policy.NearLimit(limit.Capacity)}
		if limit.Unnamed {
			t.role = unnamedCalls
		} else if limit.CountsCalls() {
			t.role = namedCalls
		}
		if !limit.Concurrent {
			t.rule, t.tallyID = limiter.Compile(limit.Rule), tally.LimitID(limit.Name, limit.Rule)
		}
		terms = append(terms, t)
	}
	for i := 0; shares > 1 && i < len(limits); i++ {
		share := limits[i]
		share.Rule = share.Share(shares)
		terms = append(terms, term{Limit: &share, rule: limiter.Compile(share.Rule), code: policy.Code(share.Name + shareSuffix), role: otherRole, share: true})
	}
	return terms
}

// resolve finds the subject's limits, and lines the entries up with them.
func (r *Record) resolve() {
	p, w := r.Policy, r.work
	shares := int64(1)
	if p.Share && w.Regions != nil {
		shares = w.Regions.Shares()
	}
	limits, a := p.Limits, r.assigned()
	r.plan, r.missingPlan = policy.DefaultPlan, false
	if a != nil && len(a.plan)+len(a.limits) > 0 {
		limits = r.followPlan(a.plan)
	} else if len(p.Overrides) > 0 {
		limits = r.followOverride()
	}
	if a == nil {
		r.terms = r.findTerms(limits, nil, shares)
	} else if r.terms = r.findTerms(limits, a.limits, shares); a.anchor.Set && !p.Global {
		r.anchorTerms(a)
	}
	r.match()
	r.states = slices.Grow(r.states[:0], len(r.terms))[:len(r.terms)]
}

func (r *Record) followPlan(name []byte) []policy.Limit {
	plan := r.Policy.FindPlan(name)
	if plan == nil {
		r.missingPlan = len(name) > 0
		return r.Policy.Limits
	}
	r.plan = plan.Name
	return plan.Limits
}

func (r *Record) followOverride() []policy.Limit {
	p := r.Policy
	override := p.OverrideFor(r.listedAs)
	switch {
	case !p.Global:
	case string(r.name) != string(r.listedAs):
		if r.overrideID = nil; override != nil {
			start := len(r.arena)
			r.arena = policy.AppendOverrideID(r.arena, override)
			r.overrideID = r.arena[start:]
		}
	case len(r.overrideID) > 0 && !p.Lists(r.name):
		override = cmp.Or(p.OverrideByID(r.overrideID), override)
	}
	if override == nil {
		return p.Limits
	}
	r.plan = cmp.Or(override.Plan, policy.OverridePlan)
	return override.Limits
}

// anchorTerms works on a copy, since nearly every subject has an anchor of its own.
func (r *Record) anchorTerms(a *assignment) {
	r.ownTerms = append(r.ownTerms[:0], r.terms...)
	r.terms = r.ownTerms
	for i := range r.terms {
		if t := &r.terms[i]; t.InMonths() {
			t.rule = limiter.Compile(t.Anchored(a.anchor))
		}
	}
}

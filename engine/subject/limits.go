package subject

import (
	"cmp"
	"slices"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
)

// A compiledLimit is a limit together with what can be computed from it ahead of a call. A subject
// has one for each of its limits. While its region is cut off, it has one more for that region's
// share of each.
type compiledLimit struct {
	*policy.Limit
	rule  limiter.Rule
	code  uint32
	kind  limitKind
	share bool
	// tallyID is set only under a global policy.
	tallyID uint64
	// counts is nil for a share.
	counts    *policy.LimitCounts
	nearLimit int64
}

// shareSuffix ends the name of the entry of a limit's share.
const shareSuffix = " share"

// A limitsCache compiles each list of limits once. Goroutines cannot share one, because a compiled
// rule caches its window.
type limitsCache struct {
	compiled map[limitsKey][]compiledLimit
	// policy is the one whose limits were compiled last.
	policy *policy.Policy
}

type limitsKey struct {
	policy *policy.Policy
	// first is the address of the list's first limit, which identifies the list.
	first  *policy.Limit
	shares int64
	// own is an assignment's limits.
	own string
}

// recentLimits are the limits that a record had when it was last opened. The calls of a pipeline
// mostly have the same ones.
type recentLimits struct {
	limitsKey
	limits []compiledLimit
	// uncached is the memory for limits that are not in the cache.
	uncached []compiledLimit
}

func (r *Record) findCompiled(limits []policy.Limit, own []byte, shares int64) []compiledLimit {
	var first *policy.Limit
	if len(limits) > 0 {
		first = &limits[0]
	}
	if k := &r.recent; k.policy != r.Policy || k.first != first || k.shares != shares || k.own != string(own) {
		k.limitsKey = limitsKey{r.Policy, first, shares, string(own)}
		if len(own) == 0 && r.plan == policy.OverridePlan && len(r.Policy.Overrides) > maxCachedLists {
			// So many overrides would only push each other out of the cache.
			k.uncached = appendCompiled(k.uncached[:0], r.Policy, limits, shares)
			k.limits = k.uncached
		} else {
			k.limits = r.work.cache.find(k.limitsKey, limits)
		}
	}
	return r.recent.limits
}

const maxCachedLists = 1024

func (c *limitsCache) find(key limitsKey, limits []policy.Limit) []compiledLimit {
	compiled, found := c.compiled[key]
	if found {
		return compiled
	}
	// Two versions of a policy share their Counts, which reveals a reload. Emptying the cache then
	// frees the old policies.
	if old := c.policy; len(c.compiled) >= maxCachedLists || old == nil || old != key.policy && old.Counts == key.policy.Counts {
		c.compiled = make(map[limitsKey][]compiledLimit)
	}
	compiled = appendCompiled(nil, key.policy, withOwnLimits(key.policy, limits, []byte(key.own)), key.shares)
	c.compiled[key], c.policy = compiled, key.policy
	return compiled
}

func appendCompiled(compiled []compiledLimit, p *policy.Policy, limits []policy.Limit, shares int64) []compiledLimit {
	for i := range limits {
		limit := &limits[i]
		t := compiledLimit{Limit: limit, code: policy.Code(limit.Name), kind: otherKind, counts: p.CountsOf(limit.Name), nearLimit: policy.NearLimit(limit.Capacity)}
		if limit.Unnamed {
			t.kind = unnamedCalls
		} else if limit.CountsCalls() {
			t.kind = namedCalls
		}
		if !limit.Concurrent {
			t.rule = limiter.Compile(limit.Rule)
		}
		if !limit.Concurrent && p.Global {
			t.tallyID = tally.LimitID(limit.Name, limit.Rule)
		}
		compiled = append(compiled, t)
	}
	for i := 0; shares > 1 && i < len(limits); i++ {
		share := limits[i]
		share.Rule = share.Share(shares)
		compiled = append(compiled, compiledLimit{Limit: &share, rule: limiter.Compile(share.Rule), code: policy.Code(share.Name + shareSuffix), kind: otherKind, share: true})
	}
	return compiled
}

// resolve finds the subject's limits, and matches the entries with them.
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
		r.limits = r.findCompiled(limits, nil, shares)
	} else {
		r.limits = r.findCompiled(limits, a.limits, shares)
		if a.anchor.Set && !p.Global {
			r.anchorLimits(a)
		}
	}
	r.match()
	r.decisions = slices.Grow(r.decisions[:0], len(r.limits))[:len(r.limits)]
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
	case string(r.name) != string(r.listedAs):
		r.overrideID = nil
		if override != nil {
			r.overrideID = override.ID[:]
		}
	case len(r.overrideID) > 0:
		// The call has only the digest or the short form, which no pattern can match.
		override = cmp.Or(p.ExactOverride(r.name), p.OverrideByID(r.overrideID), override)
	}
	if override == nil {
		return p.Limits
	}
	r.plan = cmp.Or(override.Plan, policy.OverridePlan)
	return override.Limits
}

// anchorLimits applies an assignment's anchor to the limits that count in months. It works on a
// copy and not in the cache, since nearly every subject has a different anchor.
func (r *Record) anchorLimits(a *assignment) {
	r.anchored = append(r.anchored[:0], r.limits...)
	r.limits = r.anchored
	for i := range r.limits {
		if limit := &r.limits[i]; limit.InMonths() {
			limit.rule = limiter.Compile(limit.Anchored(a.anchor))
		}
	}
}

package client

import (
	"context"
	"slices"

	"github.com/sluicedb/sluice/engine/limiter"
)

// An unlearntUsage adds up what a subject was admitted in an outage, under a policy that the client
// had not learnt. It can be reported only once the client knows the policy's limits.
type unlearntUsage struct {
	subject Subject
	costs   callOptions
	lastAt  clockTime
}

// allLimits names a subject's limits as a whole, apart from its StandIn rule.
func (s Subject) allLimits() limiterID {
	all := s.limiterID()
	all.limitName = "*"
	return all
}

// noteIfUnlearnt records the costs of an admitted call, if the client does not know the limits that
// they count against.
func (c *Client) noteIfUnlearnt(s Subject, costs callOptions) {
	f, target := c.fallback, s.allLimits()
	if s.Policy.OnFailure != FailLocal || c.policies.find(s.Policy.Name) != nil || f.assigned.Contains(s.limiterID().digest()) {
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	at := clock()
	if costs.id != "" {
		f.chargedIDs.Add(digestCall(target, costs.id, taking), unixMilliseconds(at)+limiter.ReceiptLifetime)
	}
	usage, _ := f.unlearnt.Get(target.digest())
	f.unlearnt.Add(target.digest(), unlearntUsage{s, usage.costs.plus(costs), at})
	f.anyUnlearnt.Store(true)
}

// plus returns the sum of two calls' costs, in calls and in each unit.
func (o callOptions) plus(other callOptions) callOptions {
	sum := callOptions{cost: min(o.cost+other.cost, limiter.MaxUsage), units: slices.Clone(o.units)}
	for _, unit := range other.units {
		if i := slices.IndexFunc(sum.units, func(known Option) bool { return known.text == unit.text }); i >= 0 {
			sum.units[i].amount = min(sum.units[i].amount+unit.amount, limiter.MaxUsage)
		} else {
			sum.units = append(sum.units, unit)
		}
	}
	return sum
}

// learnPolicies refreshes the client's copy of the policies, and then charges what was admitted
// without them. Concurrent callers share one refresh.
func (c *Client) learnPolicies(ctx context.Context) {
	learn := func() (any, error) {
		err := c.policies.refresh(context.Background(), c.router)
		if err == nil && c.fallback.anyUnlearnt.Load() {
			c.chargeUnlearnt()
		}
		return nil, err
	}
	select {
	case <-c.reporting.DoChan("policies", learn):
	case <-ctx.Done():
	}
}

// catchUpOnPolicies runs before a call under a policy. If the server is back, it turns unlearnt
// usage into reports, so that they reach the server before the call does.
func (c *Client) catchUpOnPolicies(ctx context.Context) {
	if c.fallback.anyUnlearnt.Load() && c.router.err() == nil {
		c.learnPolicies(ctx)
	}
}

// chargeUnlearnt charges each sum to its subject's local limiters, which queues the reports. A sum
// may span many periods of a short limit, so it counts for at most a limit's capacity, at the time
// of its last call.
func (c *Client) chargeUnlearnt() {
	f := c.fallback
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, usage := range f.unlearnt.Values() {
		for _, claim := range c.claimsOf(usage.subject, usage.costs) {
			whole, _ := claim.limit.parse() // charge skips a rule that cannot be parsed
			claim.cost = min(claim.cost, whole.Capacity)
			f.charge(claim, usage.lastAt)
		}
	}
	f.unlearnt.Purge()
	f.anyUnlearnt.Store(false)
}

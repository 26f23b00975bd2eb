package envoy

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/limitheader"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/envoy/descriptor"
	"github.com/sluicedb/sluice/server/metrics"
)

const (
	// maxDescriptors bounds a request, whose descriptors are compared in pairs.
	maxDescriptors = 128
	// policyKey starts a descriptor of two entries: a policy's name, and its subject.
	policyKey = "sluice_policy"
	// unitKey is a third entry of such a descriptor, which names what its cost counts.
	unitKey = "sluice_unit"
)

// An exchange is one request on its way to a response. It keeps its buffers for the next.
type exchange struct {
	node    *server.Server
	metrics *metrics.Metrics
	user    *access.User
	limits  *descriptor.Config
	domain  string

	// claims has one for each descriptor.
	claims           []claim
	decided, allowed bool

	text     []byte
	outcomes []server.Outcome
	args     [][]byte
	calls    [][][]byte
}

// A claim is what one descriptor asks of a limit or of a policy.
type claim struct {
	role   role
	limit  *descriptor.Limit
	policy *policy.Policy
	// key is the subject, and rule the name, if the claim is on a policy.
	key, rule []byte
	cost      int64
	// unit is empty if the cost is a number of calls.
	unit []byte
	// owed is the part of the cost that is charged even if the request is denied.
	owed int64
	// mayBeReport is set if the descriptor states a cost of its own, as it does
	// when Envoy reports what a finished request has used.
	mayBeReport bool
	// original is the earlier claim that a repeat has added its cost to.
	original *claim

	decision limitheader.Decision
	err      error
	// taken is set once the cost has been charged.
	taken bool

	// For the metrics, hits is the whole cost, and room is what the limit had left before the request, if that is known.
	hits, room int64
	hasRoom    bool
}

type role uint8

const (
	unmatched role = iota
	unlimited
	repeat
	// Only a gate can deny a request.
	gate
	// A quota is a limit in quota_mode. Those that a request depends on become gates.
	quota
	shadow
	refund
)

// mergesWith lets a quota merge into a gate, because it may become one.
func (r role) mergesWith(other role) bool {
	return r == other || min(r, other) == gate && max(r, other) == quota
}

func (x *exchange) plan(request *rls.RateLimitRequest) error {
	descriptors := request.GetDescriptors()
	if request.GetDomain() == "" {
		return errors.New("the request has no domain")
	}
	if len(descriptors) == 0 || len(descriptors) > maxDescriptors {
		return fmt.Errorf("a request must have 1 to %d descriptors", maxDescriptors)
	}
	x.decided, x.text, x.domain = false, x.text[:0], request.GetDomain()
	x.claims = slices.Grow(x.claims[:0], len(descriptors))[:len(descriptors)]
	for i, d := range descriptors {
		c := &x.claims[i]
		*c = claim{cost: costOf(request, d), decision: limitheader.Decision{Allowed: true, Limit: -1}}
		if err := x.match(c, d); err != nil {
			return err
		}
		// A cost above 1 may have been incurred already, and the request does not say.
		if c.cost > 1 || c.limit != nil && c.limit.CountDenied {
			c.owed = c.cost
		}
		c.mayBeReport = d.GetHitsAddend().GetValue() > 0
		if d.GetIsNegativeHits() && c.role >= gate {
			c.role = refund
		}
	}
	x.dropReplaced()
	x.mergeRepeats()
	for i := range x.claims {
		x.claims[i].hits = x.claims[i].cost
	}
	return nil
}

// costOf follows the protocol: 0 means 1 in a request, and a mere look in a descriptor.
func costOf(request *rls.RateLimitRequest, d *common.RateLimitDescriptor) int64 {
	if own := d.GetHitsAddend(); own != nil {
		return int64(min(own.GetValue(), rule.MaxAmount))
	}
	return int64(max(1, request.GetHitsAddend()))
}

func (x *exchange) match(c *claim, d *common.RateLimitDescriptor) (err error) {
	if entries := d.GetEntries(); len(entries) > 0 && entries[0].GetKey() == policyKey {
		return x.matchPolicy(c, d)
	}
	start := len(x.text)
	if c.limit, x.text, err = x.limits.Match(x.text, x.domain, d); c.limit == nil {
		return err
	}
	c.role, c.key = gateUnless(c.limit.Shadow), x.text[start:]
	if c.limit.Rule == nil {
		c.role = unlimited
		return nil
	}
	// A gateway goes on limiting when memory is full.
	start = len(x.text)
	x.text = append(append(x.text, c.limit.Rule...), rule.ShareOption...)
	c.rule = x.text[start:]
	if c.limit.Quota && !c.limit.Shadow {
		c.role = quota
	}
	return nil
}

func (x *exchange) matchPolicy(c *claim, d *common.RateLimitDescriptor) error {
	entries := d.GetEntries()
	isUnit := func(entry *common.RateLimitDescriptor_Entry) bool { return entry.GetKey() == unitKey }
	if i := slices.IndexFunc(entries, isUnit); i >= 0 && len(entries) == 3 {
		c.unit, entries = bytes.ToLower([]byte(entries[i].GetValue())), slices.Concat(entries[:i], entries[i+1:])
	}
	if len(entries) != 2 || isUnit(entries[1]) || d.GetLimit() != nil {
		return fmt.Errorf("%s must be followed by one entry, whose value is the subject, and perhaps by %s; it takes no limit override", policyKey, unitKey)
	}
	start := len(x.text)
	x.text = append(x.text, entries[0].GetValue()...)
	c.rule = x.text[start:]
	if c.policy = x.node.Config().Policies.Policies().Find(c.rule); c.policy == nil {
		return fmt.Errorf("unknown policy %.128q; policies come from the file that --policies names", c.rule)
	}
	if len(d.GetEntries()) == 3 && !c.policy.HasUnit(c.unit) {
		return fmt.Errorf("%s: no limit of the policy %q has the unit %.64q", unitKey, c.policy.Name, c.unit)
	}
	start = len(x.text)
	x.text = descriptor.Shorten(append(x.text, entries[1].GetValue()...), start)
	c.role, c.key = gateUnless(c.policy.Shadow), policy.Canonical(x.text[start:])
	return nil
}

func gateUnless(shadowed bool) role {
	if shadowed {
		return shadow
	}
	return gate
}

// dropReplaced heeds a limit's replaces even if that limit is replaced itself.
func (x *exchange) dropReplaced() {
	for i := range x.claims {
		if replacing := x.claims[i].limit; replacing != nil && replacing.Replaces != nil {
			for j := range x.claims {
				if c := &x.claims[j]; c.limit != nil && c.role != unlimited && slices.Contains(replacing.Replaces, c.limit.Stated.GetName()) {
					c.role = unmatched
				}
			}
		}
	}
}

var keySeed = maphash.MakeSeed()

// mergeRepeats has descriptors of one limiter pay together, under the lowest of their limits.
func (x *exchange) mergeRepeats() {
	var hashes [maxDescriptors]uint64
	for i := range x.claims {
		c := &x.claims[i]
		// Keys mostly differ only near their ends, so comparing all pairs of them is slow.
		if hashes[i] = maphash.Bytes(keySeed, c.key); !slices.Contains(hashes[:i], hashes[i]) {
			continue
		}
		for j := 0; j < i && c.role >= gate; j++ {
			first := &x.claims[j]
			if !first.role.mergesWith(c.role) || first.policy != c.policy || !bytes.Equal(first.key, c.key) || !bytes.Equal(first.unit, c.unit) {
				continue
			}
			first.cost = min(first.cost+c.cost, rule.MaxAmount)
			first.owed = min(first.owed+c.owed, rule.MaxAmount)
			first.role, first.mayBeReport = min(first.role, c.role), first.mayBeReport || c.mayBeReport
			if c.limit != nil && c.limit.Stated.GetRequestsPerUnit() < first.limit.Stated.GetRequestsPerUnit() {
				first.limit, first.rule = c.limit, c.rule
			}
			c.role, c.original = repeat, first
		}
	}
}

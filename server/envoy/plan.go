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

// An exchange holds one request while it is decided. It is pooled, so that later requests reuse its
// buffers.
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

// plan turns each descriptor of a request into a claim.
func (x *exchange) plan(request *rls.RateLimitRequest) error {
	descriptors := request.GetDescriptors()
	if request.GetDomain() == "" {
		return errors.New("the request has no domain")
	}
	if len(descriptors) == 0 || len(descriptors) > maxDescriptors {
		return fmt.Errorf("a request must have 1 to %d descriptors", maxDescriptors)
	}
	x.decided = false
	x.text = x.text[:0]
	x.domain = request.GetDomain()
	x.claims = slices.Grow(x.claims[:0], len(descriptors))[:len(descriptors)]
	for i, d := range descriptors {
		c := &x.claims[i]
		*c = claim{cost: costOf(request, d), decision: limitheader.Decision{Allowed: true, Limit: -1}}
		if err := x.match(c, d); err != nil {
			return err
		}
		// Envoy may be reporting a cost above 1 after the fact, and the request does not say. So
		// such a cost is charged even if the request is denied.
		if c.cost > 1 || c.limit != nil && c.limit.CountDenied {
			c.owed = c.cost
		}
		c.mayBeReport = d.GetHitsAddend().GetValue() > 0
		if d.GetIsNegativeHits() && c.role >= enforced {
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

// costOf returns a descriptor's cost. In the protocol, a request's hits_addend of 0 means 1, but a
// descriptor's own 0 means a check that charges nothing.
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
	c.limit, x.text, err = x.limits.Match(x.text, x.domain, d)
	if c.limit == nil {
		return err
	}
	c.role, c.key = enforcedUnless(c.limit.Shadow), x.text[start:]
	if c.limit.Rule == nil {
		c.role = unlimited
		return nil
	}
	// The option lets new keys share limiters when memory is full, so that they are still limited.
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
		c.unit = bytes.ToLower([]byte(entries[i].GetValue()))
		entries = slices.Concat(entries[:i], entries[i+1:])
	}
	if len(entries) != 2 || isUnit(entries[1]) || d.GetLimit() != nil {
		return fmt.Errorf("%s must be followed by one entry, whose value is the subject, and perhaps by %s; it takes no limit override", policyKey, unitKey)
	}
	start := len(x.text)
	x.text = append(x.text, entries[0].GetValue()...)
	c.rule = x.text[start:]
	c.policy = x.node.Config().Policies.Policies().Find(c.rule)
	if c.policy == nil {
		return fmt.Errorf("unknown policy %.128q; policies come from the file that --policies names", c.rule)
	}
	if len(d.GetEntries()) == 3 && !c.policy.HasUnit(c.unit) {
		return fmt.Errorf("%s: no limit of the policy %q has the unit %.64q", unitKey, c.policy.Name, c.unit)
	}
	start = len(x.text)
	x.text = descriptor.Shorten(append(x.text, entries[1].GetValue()...), start)
	c.role, c.key = enforcedUnless(c.policy.Shadow), policy.Canonical(x.text[start:])
	return nil
}

func enforcedUnless(shadowed bool) role {
	if shadowed {
		return shadow
	}
	return enforced
}

// dropReplaced drops the claims whose limits another limit of the request replaces, even if that
// limit is replaced itself.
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
		// Keys mostly differ only near their ends, so comparing all pairs of them would be slow.
		// Their hashes are compared first.
		hashes[i] = maphash.Bytes(keySeed, c.key)
		if !slices.Contains(hashes[:i], hashes[i]) {
			continue
		}
		for j := 0; j < i && c.role >= enforced; j++ {
			first := &x.claims[j]
			if !first.role.mergesWith(c.role) || first.policy != c.policy || !bytes.Equal(first.key, c.key) || !bytes.Equal(first.unit, c.unit) {
				continue
			}
			first.cost = min(first.cost+c.cost, rule.MaxAmount)
			first.owed = min(first.owed+c.owed, rule.MaxAmount)
			first.role = min(first.role, c.role)
			first.mayBeReport = first.mayBeReport || c.mayBeReport
			if c.limit != nil && c.limit.Stated.GetRequestsPerUnit() < first.limit.Stated.GetRequestsPerUnit() {
				first.limit, first.rule = c.limit, c.rule
			}
			c.role, c.original = repeat, first
		}
	}
}

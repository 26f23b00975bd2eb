package ratelimit

import (
	"fmt"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
)

// overridesPerPage keeps the description of a large policy from holding up other calls.
const overridesPerPage = 1000

func listPolicies(c *Context) error {
	policies := c.Scope().Policies(c.Policies)
	c.Reply.Map(len(policies))
	for _, p := range policies {
		c.Reply.String(p.Name)
		c.Reply.Array(len(p.Limits))
		for _, limit := range p.Limits {
			c.Reply.Bulk(limit.Text)
		}
	}
	return nil
}

func digestPolicies(c *Context) error {
	var digest string
	if set := c.Policies; set != nil {
		digest = set.Digest
	}
	// A client reads the policies again when this changes, and its scope decides what it then gets.
	if scope := c.Scope(); scope != nil {
		digest = fmt.Sprintf("%s-%x", digest, xxhash.Sum64String(scope.String()))
	}
	c.Reply.String(digest)
	return nil
}

// describePolicy tells a client all that it needs to apply a policy in an outage.
func describePolicy(c *Context) error {
	var skipped int64
	if text, found := c.CutOption("from", 3); found {
		var err error
		if skipped, err = command.ParseBounded("FROM", text, 0, math.MaxInt32); err != nil {
			return err
		}
	}
	if len(c.Args) > 3 {
		return command.ErrSyntax
	}
	p := c.findPolicy(c.Args[2])
	if p == nil {
		return unknownPolicy(c.Args[2])
	}
	onFailure := "open"
	if p.FailClosed {
		onFailure = "closed"
	}
	c.Reply.Map(6)
	c.ReplyStrings("on_failure", onFailure, "shadow")
	c.Reply.Flag(p.Shadow)
	c.Reply.String("secret")
	c.Reply.Flag(p.Secret)
	c.Reply.String("limits")
	c.replyLimits(p.Limits)
	c.Reply.String("units")
	c.replyUnits(p.Limits)

	overrides := c.Scope().Overrides(p)
	page := overrides[min(int(skipped), len(overrides)):]
	page = page[:min(len(page), overridesPerPage)]
	c.Reply.String("overrides")
	c.Reply.Array(len(page))
	for _, override := range page {
		c.Reply.Array(2)
		c.Reply.String(p.ShownName(&override))
		c.replyLimits(override.Limits)
	}
	return nil
}

func (c *Context) replyLimits(limits []policy.Limit) {
	c.Reply.Map(len(limits))
	for i := range limits {
		c.Reply.String(limits[i].Name)
		c.Reply.Bulk(limits[i].Text)
	}
}

// replyUnits leaves out the limits that have none.
func (c *Context) replyUnits(limits []policy.Limit) {
	limits = slices.DeleteFunc(slices.Clone(limits), func(limit policy.Limit) bool { return limit.Unit == "" })
	c.Reply.Map(len(limits))
	for i := range limits {
		c.ReplyStrings(limits[i].Name, limits[i].Unit)
	}
}

package envoy

import (
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/limitheader"
	"github.com/sluicedb/sluice/server/envoy/descriptor"
	"github.com/sluicedb/sluice/server/gateway"
)

// A claim is what one descriptor asks of a limit or of a policy.
type claim struct {
	role   role
	limit  *descriptor.Limit
	policy *policy.Policy
	// For a claim on a policy, key is the subject and rule is the policy's name.
	key, rule []byte
	cost      int64
	// unit is empty if the cost is a number of calls.
	unit []byte
	// owed is the part of the cost that is charged even if the request is denied.
	owed int64
	// mayBeReport is set if the descriptor states a cost of its own, as it does
	// when Envoy reports what a finished request has used.
	mayBeReport bool
	// original is set for a repeat, to the earlier claim that its cost was added to.
	original *claim

	decision limitheader.Decision
	err      error
	// taken is set once the cost has been charged.
	taken bool

	// These are for the metrics. hits is the whole cost. If hasRoom is set, room is what the limit
	// had left before the request.
	hits, room int64
	hasRoom    bool
}

// A role is the part that a claim plays in its request. The roles from enforced on are those that
// use a limiter.
type role uint8

const (
	// An unmatched claim has no limit, or one that another limit replaces.
	unmatched role = iota
	unlimited
	// A repeat names the same limiter as an earlier claim, which pays for both.
	repeat
	// Only an enforced claim can deny a request.
	enforced
	// A quota is a limit in quota_mode. Those that a request depends on become enforced.
	quota
	// A shadow claim is counted, but never denies.
	shadow
	// A refund gives its cost back.
	refund
)

// mergesWith reports whether claims of two roles on one limiter can pay together. A quota can merge
// with an enforced claim, because it may become one.
func (r role) mergesWith(other role) bool {
	return r == other || min(r, other) == enforced && max(r, other) == quota
}

func isEnforced(c *claim) bool       { return c.role == enforced }
func isQuota(c *claim) bool          { return c.role == quota }
func isShadow(c *claim) bool         { return c.role == shadow }
func isUnenforced(c *claim) bool     { return isQuota(c) || isShadow(c) }
func isRefund(c *claim) bool         { return c.role == refund }
func isPolicy(c *claim) bool         { return c.policy != nil }
func isEnforcedPolicy(c *claim) bool { return isEnforced(c) && isPolicy(c) }
func isEnforcedLimit(c *claim) bool  { return isEnforced(c) && !isPolicy(c) }
func isUntaken(c *claim) bool        { return !c.taken }

// isDeniedReport reports whether a denied claim that owes nothing may be Envoy's report of a
// finished request.
func isDeniedReport(c *claim) bool { return c.mayBeReport && c.owed == 0 && c.err == nil && c.denies() }

func only(c *claim) func(*claim) bool { return func(other *claim) bool { return other == c } }

// unsettled returns what the claim owes beyond what it has paid. It is negative if it has paid too much.
func (c *claim) unsettled() int64 {
	if c.taken {
		return c.owed - c.cost
	}
	return c.owed
}

func (c *claim) denies() bool {
	return isEnforced(c) && (!c.decision.Allowed || isPolicy(c) && c.policy.FailClosed && gateway.Unavailable(c.err))
}

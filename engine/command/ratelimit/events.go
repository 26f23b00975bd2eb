package ratelimit

import (
	"strconv"

	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
)

// noteDecision counts a decision on a claim whose key is open for RL.TOP, and adds a denial to the
// decision log.
func (c *Context) noteDecision(claim *claim, allowed bool) {
	c.Key.NoteDecision(allowed)
	if allowed || c.Events == nil || c.Events.ShedDenial() {
		return
	}
	kind := event.Denied
	if claim.onTrial {
		kind = event.ShadowDenied
	}
	c.LogEvent(event.Event{Kind: kind, Key: claim.key, Rule: claim.rule, UnderBlock: claim.underBlock})
}

// noteUsage logs each threshold that a claim's charge has crossed. used is the usage after the charge.
func (c *Context) noteUsage(claim *claim, r *rule.Rule, used int64) {
	if !event.IsLong(r) || claim.placement == sharedLimiter {
		return
	}
	for _, percent := range event.Thresholds {
		if event.Crosses(percent, r.Capacity, used-claim.cost, used) {
			c.LogEvent(event.Event{Kind: event.Threshold, Key: claim.key, Rule: claim.rule, Value: percent})
		}
	}
}

// throttleRuleText writes the numbers of CL.THROTTLE as a rule. The text is valid until the next call.
func (c *Context) throttleRuleText(r *rule.Rule) []byte {
	text := append(append(append(append(c.ruleText[:0], c.Args[3]...), '/'), c.Args[4]...), "s,burst="...)
	c.ruleText = strconv.AppendInt(text, r.Capacity, 10)
	return c.ruleText
}

func (c *Context) noteDeniedHolder(slots int64) {
	if c.Events != nil {
		c.ruleText = strconv.AppendInt(append(c.ruleText[:0], policy.ConcurrentPrefix...), slots, 10)
		c.LogEvent(event.Event{Kind: event.Denied, Key: c.Args[1], Rule: c.ruleText})
	}
}

func blockEvent(duration int64) event.Event {
	if duration == lift {
		return event.Event{Kind: event.Unblocked}
	}
	return event.Event{Kind: event.Blocked, Value: duration}
}

func (c *Context) assignmentEvent(r *subject.Record, o *policyOptions) event.Event {
	details := event.Details{Removed: true}
	if a := r.Assignment(); a != nil && !o.order.IsRemoval() {
		details = event.Details{Plan: a.Plan, Limits: a.Limits, Anchor: a.Anchor, TTL: o.ttl}
	}
	return event.Event{Kind: event.Assigned, Details: c.EncodeDetails(details)}
}

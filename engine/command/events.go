package command

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
)

// SetEvents has the events of the next calls go to a buffer. Without one, calls make none.
func (c *Context) SetEvents(buffer *event.Buffer) {
	if c.events = buffer; c.policies.work.OnEvent == nil {
		c.policies.work.OnEvent = c.note
	}
}

// note completes an event with what all those of a call have in common.
func (c *Context) note(e event.Event) {
	if c.events != nil {
		e.Time, e.DB, e.User = c.Now, c.Session.DB, c.Session.User.Name
		c.events.Add(&e)
	}
}

// noteDecision follows a decision on a claim whose key is open.
func (c *Context) noteDecision(claim *claim, allowed bool) {
	if c.key.NoteDecision(allowed); allowed || c.events == nil {
		return
	}
	kind := event.Denied
	if claim.onTrial {
		kind = event.ShadowDenied
	}
	c.note(event.Event{Kind: kind, Key: claim.key, Rule: claim.rule, UnderBlock: claim.underBlock})
}

// noteUsage follows the charge of a claim, which has left so much used.
func (c *Context) noteUsage(claim *claim, r *rule.Rule, used int64) {
	if !event.IsLong(r) || claim.placement == sharedLimiter {
		return
	}
	for _, percent := range event.Thresholds {
		if event.Crosses(percent, r.Capacity, used-claim.cost, used) {
			c.note(event.Event{Kind: event.Threshold, Key: claim.key, Rule: claim.rule, Value: percent})
		}
	}
}

// throttleRuleText words the numbers of CL.THROTTLE as a rule. It is valid until the next one.
func (c *Context) throttleRuleText(r *rule.Rule) []byte {
	text := append(append(append(append(c.ruleText[:0], c.args[3]...), '/'), c.args[4]...), "s,burst="...)
	c.ruleText = strconv.AppendInt(text, r.Capacity, 10)
	return c.ruleText
}

func (c *Context) noteDeniedHolder(slots int64) {
	if c.events != nil {
		c.ruleText = strconv.AppendInt(append(c.ruleText[:0], policy.ConcurrentPrefix...), slots, 10)
		c.note(event.Event{Kind: event.Denied, Key: c.args[1], Rule: c.ruleText})
	}
}

func blockEvent(duration int64) event.Event {
	if duration == lift {
		return event.Event{Kind: event.Unblocked}
	}
	return event.Event{Kind: event.Blocked, Value: duration}
}

// noteDeletion records the end of a limiter as a reset. Redis's values are no business of the log.
func (c *Context) noteDeletion(name []byte, kind keyspace.Kind) {
	switch kind {
	case keyspace.Limiter, keyspace.Concurrency:
		c.note(event.Event{Kind: event.Reset, Key: name})
	case keyspace.Subject:
		if policyName, _, subjectName, ok := policy.ParseKey(name); ok && c.findPolicy(policyName) != nil {
			c.note(event.Event{Kind: event.Reset, Key: subjectName, Policy: string(policyName)})
		}
	}
}

// noteFlush leaves the event to the group of the first shard, since every group runs the command.
func (c *Context) noteFlush() {
	if c.Shards.First == 0 {
		c.note(event.Event{Kind: event.Reset, Key: []byte("*"), Details: c.details(event.Details{Command: strings.ToLower(string(c.args[0]))})})
	}
}

func (c *Context) assignmentEvent(r *subject.Record, o *policyOptions) event.Event {
	details := event.Details{Removed: true}
	if a := r.Assignment(); a != nil && !o.order.IsRemoval() {
		details = event.Details{Plan: a.Plan, Limits: a.Limits, Anchor: a.Anchor, TTL: o.ttl}
	}
	return event.Event{Kind: event.Assigned, Details: c.details(details)}
}

func (c *Context) details(details event.Details) (encoded []byte) {
	if c.events != nil {
		encoded, _ = json.Marshal(details) // which cannot fail for this type
	}
	return encoded
}

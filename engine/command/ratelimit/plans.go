package ratelimit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
)

func showUsage(c *Context) error {
	_, r, err := c.openEither()
	if err == nil && !r.Exists() {
		err = c.placeSubject(r, false)
	}
	if err == nil {
		c.replyUsage(r.Usage())
	}
	return err
}

func (c *Context) replyUsage(usage subject.Usage) {
	if c.Session.Typed {
		writeDocument(c, usage)
		return
	}
	if usage.MissingPlan == "" {
		c.Reply.Map(3)
	} else {
		c.Reply.Map(4)
		c.ReplyStrings("missing_plan", usage.MissingPlan)
	}
	c.ReplyStrings("plan", usage.Plan)
	c.replyNumberField("blocked_ms", usage.Blocked)
	c.Reply.String("limits")
	c.Reply.Array(len(usage.Limits))
	for _, limit := range usage.Limits {
		c.Reply.Map(8)
		c.ReplyStrings("name", limit.Name, "rule", limit.Rule, "unit", limit.Unit)
		c.replyNumberField("limit", limit.Limit)
		c.replyNumberField("used", limit.Used)
		c.replyNumberField("remaining", limit.Remaining)
		c.replyNumberField("credits", limit.Credits)
		c.replyNumberField("reset_ms", limit.Reset)
	}
}

func (c *Context) replyNumberField(name string, number int64) {
	c.Reply.String(name)
	c.Reply.Int(number)
}

// endOf returns when something ends that lasts for the option TTL, or for ever without it.
func (c *Context) endOf(o *policyOptions) int64 {
	if o.ttl == 0 {
		return limiter.Never
	}
	return c.Now + o.ttl
}

// saveAndShow ends a subcommand that has changed a subject, unless it has failed.
func (c *Context) saveAndShow(err error, changed ...*subject.Record) error {
	if err != nil {
		return subjectError(err)
	}
	for _, r := range changed {
		r.Save()
	}
	return showUsage(c)
}

func assign(c *Context) error {
	o, err := c.parsePolicyOptions(c.Args[4:], withPlan|withOwnLimits|withAnchor|withTTL)
	if err != nil {
		return err
	}
	o.order.Until = c.endOf(o)
	if o.ttl != 0 && o.order.IsRemoval() {
		return errors.New("ERR ttl_ms is how long a plan, limits or an anchor hold, and none is given")
	}
	named, shown, err := c.openEither()
	if err != nil {
		return err
	}
	changed := recordToChange(named, shown)
	if err = changed.Assign(&o.order); err == nil && shown != changed && shown.HasOwnAssignment() {
		// Otherwise the digest's earlier assignment would win.
		err = shown.Assign(&o.order)
	}
	if err == nil {
		shown.Note(c.assignmentEvent(changed, o))
	}
	return c.saveAndShow(err, changed, shown)
}

func grant(c *Context) error {
	name, err := parseLabel("name", c.Args[4])
	if err != nil {
		return err
	}
	amount, err := command.ParseBounded("amount", c.Args[5], 1, rule.MaxAmount)
	if err != nil {
		return err
	}
	o, err := c.parsePolicyOptions(c.Args[6:], withID|withTTL)
	if err != nil {
		return err
	}
	// A retry may find the other of the two records to be the one that has state.
	named, digest, err := c.openSecret(c.Args[2], c.Args[3])
	if err != nil {
		return err
	}
	if earlier := max(named.EarlierGrant(string(name), o.ID), digest.EarlierGrant(string(name), o.ID)); earlier == amount {
		return showUsage(c)
	} else if earlier != 0 {
		return fmt.Errorf("ERR id: this ID was used for a grant of %d; give each grant an ID of its own", earlier)
	}
	named, shown, err := c.openEither()
	if err != nil {
		return err
	}
	changed := recordToChange(named, shown)
	if err = changed.Grant(string(name), amount, c.endOf(o), o.ID); err == nil {
		shown.Note(event.Event{Kind: event.Granted, Name: string(name), Value: amount, Details: c.EncodeDetails(event.Details{TTL: o.ttl, ID: string(o.ID)})})
	}
	return c.saveAndShow(err, changed)
}

func showAssignment(c *Context) error {
	_, r, err := c.openEither()
	switch {
	case err != nil:
	case c.Session.Typed:
		writeDocument(c, r.Assignment())
	case r.Assigned():
		c.replyAssignment(r.Assignment())
	default:
		c.Reply.Null()
	}
	return err
}

// An AssignmentPage is some of a policy's assignments. The last page has the cursor "0".
type AssignmentPage struct {
	Cursor      string                `json:"cursor"`
	Assignments []*subject.Assignment `json:"assignments"`
}

func shardOfAssignments(args [][]byte) int { return command.ShardOfCursor(args[2:]) }

// listAssignments finds assignments by walking through the keys, so that no separate list has to be
// kept in step. A page ends at about COUNT assignments, or sooner if they are sparse.
func listAssignments(c *Context) error {
	const usualCount, mostCount, mostKeys = 100, 1000, 4096
	p, err := c.policyFor(nil, c.Args[2])
	if err != nil {
		return err
	}
	cursor, count, err := c.parsePage(3, usualCount, mostCount)
	if err != nil {
		return err
	}
	page := AssignmentPage{Assignments: []*subject.Assignment{}}
	filter := command.KeyFilter{Kind: []byte(keyspace.Subject.String())}
	for walked := int64(0); walked < mostKeys && int64(len(page.Assignments)) < count; {
		var keys [][]byte
		step := count - int64(len(page.Assignments))
		keys, cursor = c.WalkKeys(cursor, step, filter)
		page.Assignments, walked = c.appendAssignments(page.Assignments, p, keys), walked+step
		if cursor == (command.ScanCursor{}) || !c.Shards.Has(cursor.Shard) {
			break
		}
	}
	page.Cursor = strconv.FormatUint(cursor.Number(), 10)
	c.replyAssignments(page)
	return nil
}

func (c *Context) appendAssignments(found []*subject.Assignment, p *policy.Policy, keys [][]byte) []*subject.Assignment {
	for _, key := range keys {
		policyName, _, name, ok := policy.ParseKey(key)
		if !ok || string(policyName) != p.Name || !c.Shards.Has(c.ShardOf(name)) {
			continue
		}
		if r, err := c.openSubject(name, policyName); err == nil && r.Assigned() {
			found = append(found, r.Assignment())
		}
	}
	return found
}

func (c *Context) replyAssignments(page AssignmentPage) {
	if c.Session.Typed {
		writeDocument(c, page)
		return
	}
	c.Reply.Array(2)
	c.Reply.String(page.Cursor)
	c.Reply.Array(len(page.Assignments))
	for _, a := range page.Assignments {
		c.replyAssignment(a)
	}
}

func (c *Context) replyAssignment(a *subject.Assignment) {
	c.Reply.Map(6)
	c.ReplyStrings("key", a.Key, "plan", a.Plan, "plan_missing")
	c.Reply.Flag(a.PlanMissing)
	c.Reply.String("limits")
	c.Reply.Map(len(a.Limits))
	for _, name := range slices.Sorted(maps.Keys(a.Limits)) {
		c.ReplyStrings(name, a.Limits[name])
	}
	c.ReplyStrings("anchor", a.Anchor)
	c.replyNumberField("ttl_ms", a.TTL)
}

package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/policy"
)

// The calls in this file have no failure mode. In an outage they return an error that wraps ErrUnavailable.

// Usage tells where a subject stands.
type Usage struct {
	// Plan is the plan whose rules apply. The policy's own limits are the plan "default".
	Plan string
	// MissingPlan is the assigned plan, if the server's file no longer has it.
	MissingPlan string
	// Blocked is how much longer the subject is blocked, which may be Never.
	Blocked time.Duration
	Limits  []LimitUsage
}

// LimitUsage tells where a subject stands with one limit.
type LimitUsage struct {
	Name, Rule, Unit string
	// Used is above Limit if the subject is in debt. Remaining includes the Credits.
	Limit, Used, Remaining, Credits int64
	// Reset is the time until nothing is used, or Never.
	Reset time.Duration
}

// An Assignment gives one subject other limits than the file does.
type Assignment struct {
	Plan string
	// Limits has rules by the names of the limits that they replace.
	Limits map[string]string
	// Anchor is an instant at which one of the subject's months starts.
	Anchor time.Time
	// TTL is how long the assignment holds. With 0 it has no end.
	TTL time.Duration
}

// An Assigned is a subject and its assignment.
type Assigned struct {
	Key string
	Assignment
	// PlanMissing is set if the server's file no longer has the plan.
	PlanMissing bool
}

// Digest returns the name under which a secret policy, or forward auth, stores and lists an API key.
func Digest(key string) string { return string(policy.AppendDigest(nil, []byte(key))) }

// Usage returns a subject's plan, its block, and the state of each of its limits.
func (c *Client) Usage(ctx context.Context, subject, policy string) (Usage, error) {
	return c.askForUsage(ctx, call{key: subject, words: []string{"RL.POLICY", "USAGE", subject, policy}, repeatable: true})
}

// Assign replaces a subject's assignment. The zero Assignment removes it. Usage and blocks stay.
func (c *Client) Assign(ctx context.Context, subject, policy string, a Assignment) (Usage, error) {
	words := []string{"RL.POLICY", "ASSIGN", subject, policy}
	if a.Plan != "" {
		words = append(words, "PLAN", a.Plan)
	}
	for _, name := range slices.Sorted(maps.Keys(a.Limits)) {
		words = append(words, "LIMIT", name, a.Limits[name])
	}
	if !a.Anchor.IsZero() {
		words = append(words, "ANCHOR", a.Anchor.Format(time.RFC3339Nano))
	}
	request := callOptions{cost: 1, ttl: a.TTL}.call(subject, words...)
	request.repeatable = true
	return c.askForUsage(ctx, request)
}

// Grant gives a subject credits, which are spent once the named limit is used up.
// They last until they are spent, or for a [TTL]. Give it an [ID], such as that of
// the payment: a repeat within 30 days grants nothing.
func (c *Client) Grant(ctx context.Context, subject, policy, limit string, amount int64, options ...Option) (Usage, error) {
	opts, err := parseOptions(options, withTTL)
	if err != nil {
		return Usage{}, err
	}
	opts.id = cmp.Or(opts.id, rand.Text())
	return c.askForUsage(ctx, opts.call(subject, "RL.POLICY", "GRANT", subject, policy, limit, decimal(amount)))
}

// Block denies a subject for a time, which may be Never. Only 0 lifts or shortens a block.
func (c *Client) Block(ctx context.Context, subject, policy string, length time.Duration) error {
	ms := int64(-1)
	if length < 0 {
		return errors.New("sluice: a block cannot have a negative length")
	}
	if length != Never {
		ms = (length + time.Millisecond - 1).Milliseconds()
	}
	_, err := c.router.do(ctx, call{key: subject, words: []string{"RL.POLICY", "BLOCK", subject, policy, decimal(ms)}, repeatable: true})
	if err == nil {
		c.observe(ctx, Subject{subject, Policy{Name: policy}})
	}
	return err
}

// Assignments returns a page of a policy's assignments, which may be empty, and the
// cursor of the next. The first cursor is "", and so is that after the last page.
func (c *Client) Assignments(ctx context.Context, policy, cursor string) (page []Assigned, next string, _ error) {
	reply, err := askAboutPolicies(ctx, c.router, "ASSIGNMENTS", policy, cmp.Or(cursor, "0"))
	if err != nil {
		return nil, "", err
	}
	parts, _ := reply.ToArray()
	if len(parts) != 2 {
		return nil, "", unexpectedReply(reply)
	}
	for _, f := range fieldsOfEach(parts[1]) {
		a := Assigned{Key: f.text("key"), PlanMissing: f.number("plan_missing") == 1}
		limits := f["limits"]
		a.Plan, a.TTL = f.text("plan"), duration(max(0, f.number("ttl_ms")))
		a.Limits, _ = limits.AsStrMap()
		a.Anchor, _ = time.Parse(time.RFC3339, f.text("anchor")) // which is empty if there is none
		page = append(page, a)
	}
	next, err = parts[0].ToString()
	if next == "0" {
		next = ""
	}
	return page, next, err
}

func (c *Client) askForUsage(ctx context.Context, request call) (Usage, error) {
	reply, err := c.router.do(ctx, request)
	if err != nil {
		return Usage{}, err
	}
	var whole replyFields
	if whole, err = reply.AsMap(); err != nil {
		return Usage{}, unexpectedReply(reply)
	}
	usage := Usage{Plan: whole.text("plan"), MissingPlan: whole.text("missing_plan"), Blocked: duration(whole.number("blocked_ms"))}
	for _, f := range fieldsOfEach(whole["limits"]) {
		usage.Limits = append(usage.Limits, LimitUsage{
			Name: f.text("name"), Rule: f.text("rule"), Unit: f.text("unit"), Limit: f.number("limit"), Used: f.number("used"),
			Remaining: f.number("remaining"), Credits: f.number("credits"), Reset: duration(f.number("reset_ms")),
		})
	}
	return usage, nil
}

// replyFields is a reply that is a map. A field that it lacks is read as empty.
type replyFields map[string]rueidis.RedisMessage

func fieldsOfEach(array rueidis.RedisMessage) (each []replyFields) {
	items, _ := array.ToArray()
	for i := range items {
		f, _ := items[i].AsMap()
		each = append(each, f)
	}
	return each
}

func (f replyFields) text(name string) string {
	value := f[name]
	text, _ := value.ToString()
	return text
}

func (f replyFields) number(name string) int64 {
	value := f[name]
	number, _ := value.ToInt64()
	return number
}

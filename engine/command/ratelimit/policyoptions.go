package ratelimit

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
)

// policyOptions are the options of a call under a policy. Names are in lower case.
type policyOptions struct {
	subject.Request
	form replyForm
	// noQueue has the call fail with errQueued if the subject has a leaky limit.
	noQueue bool
	// ttl is 0 if none is given.
	ttl         int64
	limit, unit []byte
	order       subject.Order
}

// An optionSet says which options a command takes.
type optionSet uint16

const (
	withCost optionSet = 1 << iota
	withCosts
	withID
	withMaxWait
	withForm
	withTTL
	withTicketTTL
	withLimit
	withUnit
	withPlan
	withOwnLimits
	withAnchor
	withNoQueue
)

var policyOptionTable = [...]struct {
	option  optionSet
	keyword string
	values  int
	repeats bool
	read    func(o *policyOptions, values [][]byte) error
}{
	{withCost, "cost", 1, false, func(o *policyOptions, values [][]byte) (err error) {
		o.Calls, err = command.ParseBounded("cost", values[0], 0, rule.MaxAmount)
		return err
	}},
	{withCosts, "unit", 2, true, (*policyOptions).addCost},
	{withID, "id", 1, false, func(o *policyOptions, values [][]byte) error { o.ID = values[0]; return checkID(o.ID) }},
	{withForm, "each", 0, false, func(o *policyOptions, _ [][]byte) error { o.form = eachForm; return nil }},
	{withForm, "details", 0, false, func(o *policyOptions, _ [][]byte) error { o.form = detailsForm; return nil }},
	{withMaxWait, "maxwait", 1, false, func(o *policyOptions, values [][]byte) (err error) {
		o.MaxWait, err = command.ParseBounded("MAXWAIT", values[0], 1, maxDuration)
		return err
	}},
	{withTTL, "ttl", 1, false, func(o *policyOptions, values [][]byte) (err error) {
		o.ttl, err = command.ParseBounded("ttl_ms", values[0], 1, maxDuration)
		return err
	}},
	{withTicketTTL, "ttl", 1, false, func(o *policyOptions, values [][]byte) (err error) {
		o.ttl, err = command.ParseBounded("ttl_ms", values[0], 1, maxTicketLifetime)
		return err
	}},
	{withLimit, "limit", 1, false, func(o *policyOptions, values [][]byte) (err error) {
		o.limit, err = parseLabel("name", values[0])
		return err
	}},
	{withUnit, "unit", 1, false, func(o *policyOptions, values [][]byte) (err error) {
		o.unit, err = parseLabel("unit", values[0])
		return err
	}},
	{withPlan, "plan", 1, false, func(o *policyOptions, values [][]byte) error {
		plan, err := parseLabel("plan", values[0])
		o.order.Plan = string(plan)
		return err
	}},
	{withOwnLimits, "limit", 2, true, (*policyOptions).addOwnLimit},
	{withAnchor, "anchor", 1, false, (*policyOptions).setAnchor},
	{withNoQueue, "noqueue", 0, false, func(o *policyOptions, _ [][]byte) error { o.noQueue = true; return nil }},
}

// parsePolicyOptions returns options that are valid until the next call.
func (c *Context) parsePolicyOptions(args [][]byte, allowed optionSet) (*policyOptions, error) {
	o := &c.policies.options
	o.Calls, o.Costs, o.ID, o.MaxWait, o.form, o.ttl = 1, o.Costs[:0], nil, 0, plainForm, 0
	o.noQueue = false
	if allowed&(withLimit|withPlan) != 0 {
		o.limit, o.unit, o.order = nil, nil, subject.Order{}
	}
nextOption:
	for len(args) > 0 {
		for i := range policyOptionTable {
			known := &policyOptionTable[i]
			if allowed&known.option == 0 || !command.IsWord(args[0], known.keyword) || len(args) <= known.values {
				continue
			}
			if err := known.read(o, args[1:]); err != nil {
				return nil, err
			}
			args = args[1+known.values:]
			if !known.repeats {
				allowed &^= known.option
			}
			continue nextOption
		}
		return nil, badOption(args[0])
	}
	return o, nil
}

// QueuedCode starts the error of a call with NOQUEUE on a subject that has a leaky limit. The call
// has then changed and counted nothing. Only gateways have that option, for a proxy that cannot wait.
const QueuedCode = "QUEUED"

var errQueued = errors.New(QueuedCode + " the subject has a leaky limit")

// parseRequest is parsePolicyOptions for a call on one subject.
func (c *Context) parseRequest(r *subject.Record, args [][]byte, allowed optionSet) (*policyOptions, error) {
	if c.Session.Typed {
		allowed |= withNoQueue
	}
	o, err := c.parsePolicyOptions(args, allowed)
	if err == nil && o.noQueue && r.MayQueue() {
		return nil, errQueued
	}
	for i := 0; err == nil && i < len(o.Costs); i++ {
		if !r.Policy.HasUnit(o.Costs[i].Unit) {
			err = unknownUnit(o.Costs[i].Unit)
		}
	}
	return o, err
}

func unknownUnit(unit []byte) error {
	return fmt.Errorf("ERR costs: no limit of this call has the unit '%s'", unit)
}

// parseLabel reads the name of a limit, a unit or a plan, whose letter case does not matter.
func parseLabel(field string, arg []byte) ([]byte, error) {
	if len(arg) == 0 || len(arg) > policy.MaxLabelSize {
		return nil, fmt.Errorf("ERR %s: a name must have 1 to %d bytes, unlike '%s'", field, policy.MaxLabelSize, command.Excerpt(arg))
	}
	for _, char := range arg {
		if 'A' <= char && char <= 'Z' {
			return bytes.ToLower(arg), nil
		}
	}
	return arg, nil
}

func (o *policyOptions) addCost(values [][]byte) error {
	unit, err := parseLabel("costs", values[0])
	if err != nil {
		return err
	}
	amount, err := command.ParseBounded("the amount", values[1], 0, rule.MaxAmount)
	switch _, given := o.Costs.Of(string(unit)); {
	case err != nil:
		_, err = command.ParseBounded(fmt.Sprintf("costs: the amount of '%s'", unit), values[1], 0, rule.MaxAmount)
		return err
	case given:
		return fmt.Errorf("ERR costs: the unit '%s' is given twice", unit)
	case len(o.Costs) == subject.MaxUnits:
		return fmt.Errorf("ERR costs: a call may have at most %d units", subject.MaxUnits)
	}
	o.Costs = append(o.Costs, subject.Cost{Unit: unit, Amount: amount})
	return nil
}

func (o *policyOptions) addOwnLimit(values [][]byte) error {
	name, err := parseLabel("limits", values[0])
	if err == nil && (len(o.order.Limits) == policy.MaxLimits || len(values[1]) > rule.MaxLength) {
		err = fmt.Errorf("ERR limits: a subject may have %d limits of its own, whose rules have at most %d bytes", policy.MaxLimits, rule.MaxLength)
	}
	if err == nil {
		o.order.Limits = append(o.order.Limits, subject.OwnLimit{Name: string(name), Rule: string(values[1])})
	}
	return err
}

func (o *policyOptions) setAnchor(values [][]byte) error {
	// RFC 3339 allows a space or a small t between date and time. A date alone is midnight in UTC.
	text := string(bytes.ToUpper(bytes.Replace(command.Excerpt(values[0]), []byte(" "), []byte("T"), 1)))
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		at, err = time.Parse(time.DateOnly, text)
	}
	if err != nil || at.UnixMilli() < 0 {
		return fmt.Errorf("ERR anchor must be a time since 1970 in RFC 3339, such as 2027-01-31T00:00:00Z, not '%s'", command.Excerpt(values[0]))
	}
	o.order.Anchor = rule.NewAnchor(at)
	return nil
}

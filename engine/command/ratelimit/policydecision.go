package ratelimit

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/subject"
)

// A LimitDecision is one limit's part of a decision under a policy.
type LimitDecision struct {
	Decision
	Name string
	// The rule allows Quota in each Period, which is 0 if it has none of a fixed length.
	Quota, Period int64
	// Unnamed is set for a limit of a list, and Binds for the one that the call's decision is from.
	Unnamed, Binds bool
}

// In a typed session, each limit's part follows the decision under a policy. It is a
// marker, a byte of flags, the quota and the period, the name after its size, and
// then a decision. A reply that is a document is a marker and JSON.
const (
	limitMarker     = 'L'
	limitHeaderSize = 2 + 2*8 + 1
	unnamedFlag     = 1 << 0
	bindsFlag       = 1 << 1

	documentMarker = 'J'
)

// A replyForm says how much the reply to a call under a policy tells.
type replyForm uint8

const (
	plainForm replyForm = iota
	// eachForm adds each limit's decision.
	eachForm
	// detailsForm also adds the name of the limit that binds, and the subject's rules.
	detailsForm
)

// replyPolicyDecision replies with the decision of the binding limit, which is the one with the
// longest wait, or else the one with the least remaining.
func (c *Context) replyPolicyDecision(r *subject.Record, form replyForm) {
	binding, d := r.Binding()
	if r.Policy.Shadow {
		d.Allowed, d.Wait = true, 0
	}
	name, capacity := "", min(d.Remaining, 0)
	if binding != nil {
		name, capacity = binding.Name, binding.Capacity
	}
	switch {
	case c.Session.Typed:
		c.replyDecision(capacity, d)
		for i := range r.Limits() {
			limit, part := r.Limit(i)
			c.writeLimitDecision(limit, part, limit.Name == name)
		}
	case form == plainForm:
		c.replyDecision(capacity, d)
	case form == eachForm:
		c.Reply.Array(2)
		c.replyDecision(capacity, d)
		c.replyEachLimit(r)
	default:
		c.Reply.Array(4)
		c.replyDecision(capacity, d)
		c.replyEachLimit(r)
		c.Reply.String(name)
		c.replyAssignedRules(r)
	}
}

func (c *Context) replyEachLimit(r *subject.Record) {
	c.Reply.Map(r.Limits())
	for i := range r.Limits() {
		limit, d := r.Limit(i)
		c.Reply.String(limit.Name)
		c.replyDecision(limit.Capacity, d)
	}
}

// replyAssignedRules tells a client the rules that it cannot learn from the policy's description.
func (c *Context) replyAssignedRules(r *subject.Record) {
	if !r.Assigned() {
		c.Reply.Null()
		return
	}
	c.Reply.Map(r.Limits())
	for i := range r.Limits() {
		limit, _ := r.Limit(i)
		c.Reply.String(limit.Name)
		c.Reply.Bulk(limit.Text)
	}
}

func (c *Context) writeLimitDecision(limit *policy.Limit, d limiter.Decision, binds bool) {
	var flags byte
	if limit.Unnamed {
		flags |= unnamedFlag
	}
	if binds {
		flags |= bindsFlag
	}
	out := binary.LittleEndian.AppendUint64(append(c.Reply.Buffer, limitMarker, flags), uint64(limit.Limit))
	out = binary.LittleEndian.AppendUint64(out, uint64(limit.Period))
	c.Reply.Buffer = append(append(out, byte(len(limit.Name))), limit.Name...)
	c.replyDecision(limit.Capacity, d)
}

// AppendLimitDecisions appends those that start what is left of a typed reply, and returns the rest.
func AppendLimitDecisions(limits []LimitDecision, reply []byte) (_ []LimitDecision, rest []byte) {
	for len(reply) > limitHeaderSize && reply[0] == limitMarker {
		// The slot usually has the same name from an earlier call, which spares an allocation.
		limits = slices.Grow(limits, 1)[:len(limits)+1]
		limit, nameEnd := &limits[len(limits)-1], limitHeaderSize+int(reply[limitHeaderSize-1])
		if name := reply[limitHeaderSize:nameEnd]; limit.Name != string(name) {
			limit.Name = string(name)
		}
		limit.Unnamed, limit.Binds = reply[1]&unnamedFlag != 0, reply[1]&bindsFlag != 0
		limit.Quota, limit.Period = int64(binary.LittleEndian.Uint64(reply[2:])), int64(binary.LittleEndian.Uint64(reply[10:]))
		limit.Decision, reply = readDecision(reply[nameEnd:]), reply[nameEnd+typedSize:]
	}
	return limits, reply
}

// writeDocument replies to a typed session with a value that is too rare and too varied for a form of its own.
func writeDocument[Document subject.Usage | Reservation | *subject.Assignment | AssignmentPage](c *Context, document Document) {
	encoded, _ := json.Marshal(document) // which cannot fail for these types
	c.Reply.Buffer = append(append(c.Reply.Buffer, documentMarker), encoded...)
}

// DocumentIn returns the JSON of a subject.Usage, a Reservation, an assignment or an AssignmentPage in a typed reply, or nil.
func DocumentIn(reply []byte) []byte {
	if len(reply) == 0 || reply[0] != documentMarker {
		return nil
	}
	return reply[1:]
}

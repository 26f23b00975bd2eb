package ratelimit

import (
	"encoding/binary"

	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/subject"
)

// A Decision is what a native command replies. Times are in milliseconds, and -1 means never.
type Decision struct {
	// Granted is 1 if the call is allowed, or the number of tokens for a lease.
	Granted, Limit, Remaining, Wait, Reset int64
}

// Allowed reports whether anything was granted.
func (d Decision) Allowed() bool { return d.Granted > 0 }

// LongestWait returns the wait of a call that has made all these decisions.
func LongestWait(decisions []Decision) (longest int64) {
	for _, d := range decisions {
		if d.Wait < 0 {
			return d.Wait
		}
		longest = max(longest, d.Wait)
	}
	return longest
}

// A session whose profile is Typed gets each decision as its five words behind
// a marker that starts no reply of RESP. Nothing is formatted or parsed, and the
// decision still goes through buffers and between nodes like any other reply.
const (
	typedMarker = 'D'
	typedSize   = 1 + 5*8
)

func (c *Context) replyDecision(limit int64, d limiter.Decision) {
	var allowed int64
	if d.Allowed {
		allowed = 1
	}
	c.replyGrant(allowed, limit, d)
}

func (c *Context) replyGrant(granted, limit int64, d limiter.Decision) {
	if c.Session.Typed {
		c.writeDecision(Decision{granted, limit, d.Remaining, subject.Millis(d.Wait), subject.Millis(d.Reset)})
		return
	}
	c.Reply.FiveInts(granted, limit, d.Remaining, subject.Millis(d.Wait), subject.Millis(d.Reset))
}

func (c *Context) writeDecision(d Decision) {
	if !c.Session.Typed {
		c.Reply.FiveInts(d.Granted, d.Limit, d.Remaining, d.Wait, d.Reset)
		return
	}
	c.Reply.Buffer = append(c.Reply.Buffer, typedMarker)
	for _, word := range [...]int64{d.Granted, d.Limit, d.Remaining, d.Wait, d.Reset} {
		c.Reply.Buffer = binary.LittleEndian.AppendUint64(c.Reply.Buffer, uint64(word))
	}
}

// replyOutcome tells whether a call has acted.
func (c *Context) replyOutcome(acted bool) {
	if c.Session.Typed {
		c.replyDecision(0, limiter.Decision{Allowed: acted})
	} else {
		c.Reply.Flag(acted)
	}
}

// AppendDecisions appends the decisions in a typed session's reply. Any other reply has none.
func AppendDecisions(decisions []Decision, reply []byte) []Decision {
	for ; len(reply) >= typedSize && reply[0] == typedMarker; reply = reply[typedSize:] {
		decisions = append(decisions, readDecision(reply))
	}
	return decisions
}

// AfterDecisions returns what follows so many decisions in a typed reply.
func AfterDecisions(reply []byte, count int) []byte { return reply[count*typedSize:] }

func readDecision(reply []byte) Decision {
	word := func(i int) int64 { return int64(binary.LittleEndian.Uint64(reply[1+8*i:])) }
	return Decision{word(0), word(1), word(2), word(3), word(4)}
}

package command

import (
	"encoding/binary"
	"errors"

	"github.com/sluicedb/sluice/engine/limiter"
)

// A Decision is what a native command replies. Times are in milliseconds, and -1 means never.
type Decision struct {
	// Granted is 1 if the call is allowed, or the number of tokens for a lease.
	Granted, Limit, Remaining, Wait, Reset int64
}

// Allowed reports whether anything was granted.
func (d Decision) Allowed() bool { return d.Granted > 0 }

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
		c.writeDecision(Decision{granted, limit, d.Remaining, milliseconds(d.Wait), milliseconds(d.Reset)})
		return
	}
	c.Reply.Five(granted, limit, d.Remaining, milliseconds(d.Wait), milliseconds(d.Reset))
}

func (c *Context) writeDecision(d Decision) {
	if !c.Session.Typed {
		c.Reply.Five(d.Granted, d.Limit, d.Remaining, d.Wait, d.Reset)
		return
	}
	c.Reply.Buffer = append(c.Reply.Buffer, typedMarker)
	for _, word := range [...]int64{d.Granted, d.Limit, d.Remaining, d.Wait, d.Reset} {
		c.Reply.Buffer = binary.LittleEndian.AppendUint64(c.Reply.Buffer, uint64(word))
	}
}

// AppendDecisions appends the decisions in a typed session's reply. Any other reply has none.
func AppendDecisions(decisions []Decision, reply []byte) []Decision {
	for ; len(reply) >= typedSize && reply[0] == typedMarker; reply = reply[typedSize:] {
		word := func(i int) int64 { return int64(binary.LittleEndian.Uint64(reply[1+8*i:])) }
		decisions = append(decisions, Decision{word(0), word(1), word(2), word(3), word(4)})
	}
	return decisions
}

// ErrorIn returns the error that a reply is, or nil if it is none.
func ErrorIn(reply []byte) error {
	if len(reply) == 0 || reply[0] != '-' {
		return nil
	}
	text := string(reply[1 : len(reply)-len("\r\n")])
	for _, known := range [...]error{ErrNotRun, ErrUnknown} {
		if text == known.Error() {
			return known
		}
	}
	return errors.New(text)
}

// milliseconds returns a wait as replies give it.
func milliseconds(wait int64) int64 {
	if wait == limiter.Never {
		return -1
	}
	return wait
}

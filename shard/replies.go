package shard

import (
	"errors"

	"github.com/sluicedb/sluice/protocol"
)

// ErrNoRoom answers a request whose reply is larger than its caller may be given.
var ErrNoRoom = errors.New("ERR the reply is too large for the node's memory for clients")

// roomAfter returns how many bytes of replies a caller may add to a buffer of this length.
func (b *Batch) roomAfter(length int) int {
	return max(b.replyMemory.Room(length), protocol.SmallReplyBytes)
}

// beginReplies prepares the buffer for consecutive replies to one caller, and returns where they will
// start.
func (b *Batch) beginReplies(caller *Caller) (start int) {
	reply := &b.context.Reply
	start = len(reply.Buffer)
	caller.Room = min(caller.Room, b.roomAfter(start))
	reply.Limit = start + max(1, caller.Room)
	b.context.Session = &caller.Session
	return start
}

// endReplies takes the replies since start off the caller's Room. It does nothing for a nil caller.
func (b *Batch) endReplies(caller *Caller, start int) {
	if caller != nil {
		caller.Room -= len(b.context.Reply.Buffer) - start
	}
}

// serve calls run to write the reply to one call, unless the call's session has ended.
func (b *Batch) serve(call *call, run func()) {
	if !call.caller.Ended {
		start := b.beginReplies(call.caller)
		run()
		b.keepReply(call, start)
		b.endReplies(call.caller, start)
	}
}

// keepReply gives a call what was written since start, if its caller has room for that.
func (b *Batch) keepReply(call *call, start int) {
	if reply := &b.context.Reply; reply.Overflowed() {
		reply.Buffer = reply.Buffer[:start]
		call.caller.Overflowed, call.caller.Ended = true, true
	} else {
		call.start, call.end = start, len(reply.Buffer)
	}
}

// Replies returns the replies of one caller's calls from first up to, but not
// including, end. They are valid until Reset. They stop at the first call that
// has none.
func (b *Batch) Replies(first, end int) []byte {
	if len(b.remote) > 0 {
		return b.mixedReplies(first, end)
	}
	buffer, mark := b.context.Reply.Buffer, len(b.gathered)
	var from, to int // a run of replies that already lie in order
	for i := first; i < end && b.calls[i].end != 0; i++ {
		call := &b.calls[i]
		if call.start != to {
			b.gathered, from = append(b.gathered, buffer[from:to]...), call.start
		}
		to = call.end
	}
	if len(b.gathered) == mark {
		return buffer[from:to]
	}
	b.gathered = append(b.gathered, buffer[from:to]...)
	return b.gathered[mark:]
}

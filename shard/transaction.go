package shard

import (
	"github.com/sluicedb/sluice/engine/keyspace"
)

// A limiter's transaction mostly arrives whole and is about one key, as in MULTI,
// INCR, EXPIRE, EXEC. A lane is atomic already, so on a lone node such a transaction
// takes one place in its key's lane, and nothing is queued or copied.

// maxLaneTransaction bounds the calls between MULTI and EXEC.
const maxLaneTransaction = 16

// enqueueTransaction puts the transaction that starts at the index multi into a lane, if it is of that
// kind. It returns the index of the EXEC, or 0 if the calls must run one by one.
func (b *Batch) enqueueTransaction(multi int) (exec int) {
	caller := b.calls[multi].caller
	if b.layout != nil || !b.context.StartsPlainTransaction(&caller.Session, b.calls[multi].spec) {
		return 0
	}
	var key []byte
	for i := multi + 1; i < len(b.calls) && i <= multi+1+maxLaneTransaction && b.calls[i].caller == caller; i++ {
		call := &b.calls[i]
		spec, err := b.context.Lookup(call.args)
		if err != nil {
			return 0
		}
		call.spec = spec
		if spec.IsExec() && i > multi+1 {
			call.queued = int32(i - multi - 1)
			b.enqueue(i, key)
			return i
		}
		if !spec.IsPlain(call.args) || i > multi+1 && string(call.args[1]) != string(key) {
			return 0
		}
		key = call.args[1]
	}
	return 0
}

// runTransaction writes the replies of all the calls of a transaction in a lane.
func (b *Batch) runTransaction(home *keyspace.Keyspace, probe keyspace.Probe, exec int) {
	c, last := &b.context, &b.calls[exec]
	multi := exec - 1 - int(last.queued)
	for i := multi; i < exec; i++ {
		call, start := &b.calls[i], len(c.Reply.Buffer)
		call.part = noPart
		if i == multi {
			c.Reply.OK()
		} else {
			c.Reply.Queued()
		}
		b.keepReply(call, start)
		if call.caller.Ended {
			return
		}
	}
	start := len(c.Reply.Buffer)
	c.Reply.Array(int(last.queued))
	for i := multi + 1; i < exec; i++ {
		c.RunAt(home, probe, b.calls[i].spec, b.calls[i].args)
	}
	b.keepReply(last, start)
}

package shard

import (
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/shard/spin"
)

// A lockSet is the shards that one call has locked, which is what makes the call atomic. The call sees
// the same time, now, in all of them.
type lockSet struct {
	batch   *Batch
	numbers []int
	now     time.Duration
}

// runLocked locks the shards that a call needs, and runs it. It reports false, with nothing run, if
// this node has stopped serving those shards, or if mayDefer is set and the first of them is busy.
func (b *Batch) runLocked(index int, request *command.Request, mayDefer bool) (ran bool) {
	call := &b.calls[index]
	p, h := &b.parts[call.part], &b.locked
	b.context.Shards.First, b.context.Shards.End = p.extent.First, p.extent.End
	var mayNeedMore bool
	h.numbers, mayNeedMore = b.context.AppendShards(h.numbers[:0], request)
	if len(h.numbers) == 0 {
		b.context.SetTime(b.now())
		b.runWithoutShards(call)
		return true
	}
	b.lookAhead(index)
	if first := &b.set.shards[h.numbers[0]].writer; !mayDefer {
		spin.Lock(first)
	} else if !first.TryLock() {
		return false
	}
	b.ranAlone++
	if b.lockAndRun(index, p, mayNeedMore) {
		return true
	}
	if p.elsewhere {
		return false
	}
	// The call needed a shard that was busy, so it runs again with all the group's shards.
	h.numbers = h.numbers[:0]
	for number := p.extent.First; number < p.extent.End; number++ {
		h.numbers = append(h.numbers, number)
	}
	spin.Lock(&b.set.shards[h.numbers[0]].writer)
	return b.lockAndRun(index, p, false)
}

// lockAndRun takes the shards in b.locked after the first, runs a call, and releases them all.
// It reports false if the part is now served elsewhere, or if the call needed more shards than it could get.
func (b *Batch) lockAndRun(index int, p *part, mayNeedMore bool) (ran bool) {
	call, h, shards := &b.calls[index], &b.locked, b.set.shards
	h.now, ran = 0, true
	for i, number := range h.numbers {
		held := &shards[number]
		if i > 0 {
			spin.Lock(&held.writer)
		}
		h.now = max(h.now, held.now)
		ran = ran && p.admits(held)
	}
	if ran {
		group := shards[h.numbers[0]].group
		h.now = max(h.now, group.clock())
		for _, number := range h.numbers {
			held := &shards[number]
			db := held.keyspace.DB(call.caller.DB)
			held.now = h.now
			db.KeepUp(held.expiryTime())
			b.prefetch(db, number, index)
		}
		b.context.SetTime(h.now)
		denied := b.context.Decisions.Denied
		b.enterGroup(group, p, h.numbers...)
		b.serve(call, func() {
			if mayNeedMore {
				ran = b.context.Attempt(call.spec, call.args, h.numbers, h)
			} else {
				b.context.Run(call.spec, call.args)
			}
		})
		if call.spec.Keys.First == 0 {
			// A script or a transaction needs a commit even if it has been denied, since it may have done more.
			denied = b.context.Decisions.Denied
		}
		b.leaveGroup(group, p, 1-(b.context.Decisions.Denied-denied))
	}
	for _, number := range h.numbers {
		shards[number].writer.Unlock()
	}
	return ran
}

// TryHold is part of command.ShardHolder. It adds a shard to the set if that needs no waiting.
func (h *lockSet) TryHold(number int) bool {
	wanted := &h.batch.set.shards[number]
	if !wanted.writer.TryLock() {
		return false
	}
	// Time stands still for the call, and must not run backwards for the shard.
	if wanted.now > h.now {
		wanted.writer.Unlock()
		return false
	}
	wanted.now, h.numbers = h.now, append(h.numbers, number)
	wanted.keyspace.SetRecorder(h.batch.context.Recorder)
	return true
}

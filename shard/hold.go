package shard

import (
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/shard/spin"
)

// A holding is the shards that one call has, which makes the call atomic. They are all at one time.
type holding struct {
	batch   *Batch
	numbers []int
	now     time.Duration
}

// runHolding runs a call with the shards that it needs. It reports false, and nothing
// has run, if this node has stopped serving them, or if the call may step aside and the first is busy.
func (b *Batch) runHolding(index int, request *command.Request, mayStepAside bool) (ran bool) {
	call := &b.calls[index]
	p, h := &b.parts[call.part], &b.held
	b.context.Shards.First, b.context.Shards.End = p.extent.First, p.extent.End
	var mayNeedMore bool
	if h.numbers, mayNeedMore = b.context.AppendShards(h.numbers[:0], request); len(h.numbers) == 0 {
		b.context.SetTime(b.now())
		b.runWithoutShards(call)
		return true
	}
	b.foresee(index)
	if first := &b.set.shards[h.numbers[0]].writer; !mayStepAside {
		spin.Lock(first)
	} else if !first.TryLock() {
		return false
	}
	if b.ranAlone++; b.lockAndRun(index, p, mayNeedMore) {
		return true
	}
	if p.elsewhere {
		return false
	}
	h.numbers = h.numbers[:0]
	for number := p.extent.First; number < p.extent.End; number++ {
		h.numbers = append(h.numbers, number)
	}
	spin.Lock(&b.set.shards[h.numbers[0]].writer)
	return b.lockAndRun(index, p, false)
}

// lockAndRun takes the shards in b.held after the first, runs a call, and releases them all.
// It reports false if the part is now served elsewhere, or if the call needed more shards than it could get.
func (b *Batch) lockAndRun(index int, p *part, mayNeedMore bool) (ran bool) {
	call, h, shards := &b.calls[index], &b.held, b.set.shards
	h.now, ran = 0, true
	for i, number := range h.numbers {
		held := &shards[number]
		if i > 0 {
			spin.Lock(&held.writer)
		}
		h.now, ran = max(h.now, held.now), ran && p.admits(held)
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
			// A script or a transaction is more than the denials in it.
			denied = b.context.Decisions.Denied
		}
		b.leaveGroup(group, p, 1-(b.context.Decisions.Denied-denied))
	}
	for _, number := range h.numbers {
		shards[number].writer.Unlock()
	}
	return ran
}

// TryHold makes a holding a command.ShardHolder.
func (h *holding) TryHold(number int) bool {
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

package shard

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/script"
)

// A script cannot be interrupted, but no one should wait for a whole pipeline of
// slow ones. So a batch runs slow scripts for one turn. Any script after that is
// put off, with the rest of its caller's calls, and the batch's other callers get
// their replies. Those who were put off take turns on goroutines of their own.

const (
	// A script counts as slow from this many steps, which is about half a millisecond.
	slowSteps = script.MaxSteps / 500
	// A turn ends once its slow scripts have taken this many.
	turnSteps = script.MaxSteps / 10
	// After a turn, the shards are left to others for about a quarter of its time.
	restPerStep = 2 * time.Nanosecond
)

// slowTurns lets one of the callers that were put off run at a time. If all of them
// queued for the shards, other calls and commits would wait behind the whole queue.
type slowTurns struct {
	taken     chan struct{}
	restUntil atomic.Pointer[time.Time]
}

func (t *slowTurns) begin() {
	t.taken <- struct{}{}
	if until := t.restUntil.Load(); until != nil {
		time.Sleep(time.Until(*until))
	}
}

func (t *slowTurns) end() { <-t.taken }

func (t *slowTurns) restAfter(steps int) {
	t.restUntil.Store(new(time.Now().Add(time.Duration(steps) * restPerStep)))
}

func (b *Batch) turnIsOver() bool { return b.scripts.slowSteps >= turnSteps }

// putOff is for a script that comes after the batch's turn.
func (b *Batch) putOff(index int, request *command.Request) {
	if b.isPinned() {
		// The node that sent the calls sends those that have not run again, each caller's by themselves.
		b.parts[b.layout.OfShard(b.pinned.First)].elsewhere = true
		b.route(index, request)
		return
	}
	b.holding = b.calls[index].caller
	b.holdBack(&b.calls[index])
}

// holdBack leaves a call for RunHeld.
func (b *Batch) holdBack(call *call) {
	call.part = heldPart
	b.heldCalls++
	if b.layout == nil {
		// A lone node reads its next input into the same buffers.
		call.args = slices.Clone(call.args)
		for i, arg := range call.args {
			call.args[i] = slices.Clone(arg)
		}
	}
}

// RunHeld runs the calls that another batch has held back, and puts their replies in c.
func (b *Batch) RunHeld(c *RemoteCalls) {
	for held, isSlow := c.Held, !c.Holds; len(held) > 0 && !c.Caller.Ended; b.Reset() {
		if isSlow {
			b.set.slowTurns.begin()
		}
		for ; len(held) > 0 && b.holding == nil && !b.turnIsOver(); held = held[1:] {
			b.Add(c.Caller, held[0])
			b.Execute()
		}
		if isSlow {
			b.set.slowTurns.end()
		}
		isSlow = b.turnIsOver()
		b.Run()
		for i := range b.Len() {
			c.HeldReplies = append(c.HeldReplies, slices.Clone(b.Replies(i, i+1)))
		}
	}
}

// runPutOff is a lone node's Router.Forward.
func (b *Batch) runPutOff(notify func()) {
	for i := range b.remote {
		c, own := &b.remote[i], b.set.NewBatch(b.context.Host, b.replyMemory.Account())
		go func() {
			own.RunHeld(c)
			c.Finish()
			notify()
		}()
	}
}

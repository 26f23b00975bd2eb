package shard

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/script"
)

// A script cannot be interrupted, but no client should wait for a whole pipeline of slow ones. So a
// batch has a budget for slow scripts. Once that is spent, any further script is postponed, with the
// rest of its caller's calls, and the batch's other callers get their replies. The postponed callers
// then run on goroutines of their own, one budget at a time.

const (
	// A script counts as slow from this many steps, which is about half a millisecond.
	slowSteps = script.MaxSteps / 500
	// slowBudgetSteps is how many steps the slow scripts of one batch may take together.
	slowBudgetSteps = script.MaxSteps / 10
	// Once a budget is spent, the shards are left to other calls for about a quarter of the time that it
	// took.
	restPerStep = 2 * time.Nanosecond
)

// A slowScriptGate lets one postponed caller run at a time. If all of them queued for the shards,
// other calls and commits would wait behind the whole queue.
type slowScriptGate struct {
	taken     chan struct{}
	restUntil atomic.Pointer[time.Time]
}

func (t *slowScriptGate) begin() {
	t.taken <- struct{}{}
	if until := t.restUntil.Load(); until != nil {
		time.Sleep(time.Until(*until))
	}
}

func (t *slowScriptGate) end() { <-t.taken }

func (t *slowScriptGate) restAfter(steps int) {
	t.restUntil.Store(new(time.Now().Add(time.Duration(steps) * restPerStep)))
}

func (b *Batch) slowBudgetIsSpent() bool { return b.scripts.slowSteps >= slowBudgetSteps }

// postpone holds back a script that comes after the batch's budget is spent, and its caller's later
// calls.
func (b *Batch) postpone(index int, request *command.Request) {
	if b.isPinned() {
		// The node that sent the calls sends those that have not run again, each caller's by themselves.
		b.parts[b.layout.OfShard(b.pinned.First)].elsewhere = true
		b.route(index, request)
		return
	}
	b.heldCaller = b.calls[index].caller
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
			b.set.slowScriptGate.begin()
		}
		for ; len(held) > 0 && b.heldCaller == nil && !b.slowBudgetIsSpent(); held = held[1:] {
			b.Add(c.Caller, held[0])
			b.Execute()
		}
		if isSlow {
			b.set.slowScriptGate.end()
		}
		isSlow = b.slowBudgetIsSpent()
		b.Run()
		for i := range b.Len() {
			c.HeldReplies = append(c.HeldReplies, slices.Clone(b.Replies(i, i+1)))
		}
	}
}

// runPostponed runs a lone node's held calls in the background. In a cluster, Router.Forward does
// that.
func (b *Batch) runPostponed(notify func()) {
	for i := range b.remote {
		c, own := &b.remote[i], b.set.NewBatch(b.context.Host, b.replyMemory.Account())
		go func() {
			own.RunHeld(c)
			c.Finish()
			notify()
		}()
	}
}

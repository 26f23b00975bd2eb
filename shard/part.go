package shard

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/shard/commit"
)

// A part is what a batch has done in one group, and the commit that it waits for.
type part struct {
	extent command.Extent
	// checked is set once the batch has asked whether this node serves the group. elsewhere is set once
	// the part's calls are forwarded, and stays set for the rest of the batch, so that no call overtakes
	// an earlier one.
	checked, elsewhere bool

	// log is the one that the calls ran under, if any have.
	log commit.Log
	// needsCommit is false while the calls have all been native denials, which changed nothing.
	needsCommit bool
	// callers counts the connections that the calls came from, of which last is the latest.
	callers int
	last    *Caller

	// lastPublished is the number of its latest publication in the messageQueue, or 0 if none is waiting.
	lastPublished uint64

	// events wait for the commit. It is nil unless the node keeps a decision log.
	events *event.Buffer

	// ticket is set from Commit until the outcome has been acted on.
	ticket *commit.Ticket
}

// admits reports whether the part's calls may run on a shard that the caller holds.
func (p *part) admits(held *shard) bool {
	g := held.group
	if p.elsewhere || g == nil || !g.serving || g.extent != p.extent || p.log != nil && p.log != g.log {
		p.elsewhere = true
		return false
	}
	p.log = g.log
	return true
}

// enterGroup prepares calls to run in a group, after the shards with these numbers have been locked.
func (b *Batch) enterGroup(g *Group, p *part, numbers ...int) {
	if b.eventLog != nil {
		b.collectEvents(p)
	}
	c := &b.context
	c.Shards.First, c.Shards.End = g.extent.First, g.extent.End
	c.Backups = &g.backups
	b.scripts.groupScripts = &g.scripts
	c.Recorder = nil
	if g.log != nil || g.backups.running() {
		c.Recorder = &b.recorder
	}
	for _, number := range numbers {
		b.set.shards[number].keyspace.SetRecorder(c.Recorder)
	}
}

// leaveGroup hands on the records and messages of the calls that have run, before their shards are
// unlocked. notDenied is how many of those calls were anything but native denials.
func (b *Batch) leaveGroup(g *Group, p *part, notDenied int) {
	records := b.recorder.Finish()
	p.needsCommit = p.needsCommit || notDenied > 0 || len(records) > 0
	if len(records) > 0 {
		g.append(records, b.context.Now)
	}
	if published := &b.context.Published; len(published.Messages) > 0 {
		b.set.published.add(p, published.Messages)
		*published = command.Published{}
	}
}

func (g *Group) append(records []byte, now int64) {
	if g.log != nil {
		g.log.Append(records, now)
	}
	if g.backups.running() {
		g.backups.append(records)
	}
}

// Run executes the batch, and returns when all its replies may leave.
func (b *Batch) Run() {
	b.Execute()
	if !b.Commit() {
		b.Wait()
	}
}

// Commit follows Execute, and reports whether all replies may leave at once.
// Otherwise Watch or Wait must follow.
func (b *Batch) Commit() (done bool) { return b.CommitThrough(commit.Log.Commit) }

// CommitThrough is Commit, but calls ask in place of the log's Commit method. On a lone node the batch
// has not changed by then, so if ask never returns, another goroutine may commit the batch.
func (b *Batch) CommitThrough(ask func(log commit.Log, callers int) *commit.Ticket) (done bool) {
	for i := range b.parts {
		switch p := &b.parts[i]; {
		case p.log == nil:
		case b.layout == nil:
			p.ticket = ask(p.log, b.countCallers())
		case p.needsCommit:
			// A cluster's denials need no commit, as they can only err towards denying.
			p.ticket = ask(p.log, p.callers)
		}
	}
	b.prepareForwarding()
	b.delayForwardedMessages()
	return b.Poll()
}

// countCallers returns how many connections the calls came from. The count needs to be exact only for
// a small batch, so a large one is sampled.
func (b *Batch) countCallers() (count int) {
	const maxWalked = 64
	var last *Caller
	for i, step := 0, 1+len(b.calls)/maxWalked; i < len(b.calls); i += step {
		if b.calls[i].caller != last {
			count, last = count+1, b.calls[i].caller
		}
	}
	return count
}

// Watch sends the forwarded calls on their way, and has notify called whenever
// Poll may have news. Any goroutine may make that call, even after Reset, so
// notify must do no more than signal the batch's owner.
func (b *Batch) Watch(notify func()) {
	for i := range b.parts {
		if ticket := b.parts[i].ticket; ticket != nil {
			ticket.Then(notify)
		}
	}
	if b.layout == nil {
		b.runPostponed(notify)
	} else if len(b.remote) > 0 {
		b.set.router.Forward(b.layout, b.remote, notify)
	}
}

// Wait is Watch for an owner that has nothing else to do.
func (b *Batch) Wait() {
	news := wakeup.NewSignal()
	b.Watch(news.Send)
	for !b.Poll() {
		<-news
	}
}

// Poll takes in the commits and answers that have arrived, and reports whether those were the last.
func (b *Batch) Poll() (done bool) {
	done = true
	for i := range b.parts {
		p := &b.parts[i]
		resolved, err := p.ticket.Outcome()
		done = done && resolved
		if resolved {
			p.ticket = nil
		}
		if resolved && p.lastPublished != 0 {
			b.releaseMessages(p, err)
		}
		if resolved && p.events != nil {
			b.releaseEvents(p, err)
		}
		if err != nil {
			b.replaceWithError(i, err)
		}
	}
	for i := range b.remote {
		r := &b.remote[i]
		r.seenAnswered = r.answered.Load()
		done = done && r.seenAnswered
	}
	return done
}

// Ready reports whether, as of the last Poll, the replies of one caller's calls
// from first up to, but not including, end may leave.
func (b *Batch) Ready(first, end int) bool {
	for i := first; i < end; i++ {
		switch call := &b.calls[i]; {
		case call.part >= 0 && b.parts[call.part].ticket != nil:
			return false
		case call.part < noPart && !b.remoteOf(call).seenAnswered:
			return false
		}
	}
	return true
}

// replaceWithError replaces the replies of a part whose commit has failed. On a lone node the reply to
// a read is kept, since no other node can have a later state.
func (b *Batch) replaceWithError(part int, failure error) {
	reply, places := &b.context.Reply, make(map[error][2]int)
	unsafe := fmt.Errorf("UNKNOWN the change may or may not last, because the disk has failed: %w", cause(failure))
	for i := range b.calls {
		call, err := &b.calls[i], unsafe
		if int(call.part) != part || call.end == 0 || b.layout == nil && !call.spec.MayWrite() {
			continue
		}
		if b.layout != nil {
			err = call.spec.Unconfirmed()
		}
		// A call from another node is counted there.
		if !b.isPinned() {
			b.set.counts.Undecided.Add(1)
		}
		if _, written := places[err]; !written {
			start := len(reply.Buffer)
			reply.Error(err.Error())
			places[err] = [2]int{start, len(reply.Buffer)}
		}
		call.start, call.end = places[err][0], places[err][1]
	}
}

package shard

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/catalog"
	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard/spin"
)

// A Caller is the sender of commands.
type Caller struct {
	command.Session
	// Room is how many more bytes of replies the caller may be given. The batch lowers it to what the
	// node's memory for clients can still grant. A reply that does not fit is dropped, which sets
	// Overflowed and ends the session.
	Room       int
	Overflowed bool
}

type call struct {
	caller *Caller
	spec   *command.Spec
	args   [][]byte
	// The reply's place in the batch's buffer. A call with no reply has an end of 0.
	start, end int
	// part is the index of the part that the call ran in, or one of the constants below.
	part int32
	// request is, for a forwarded call, its index in Batch.requests. For a held call it is the index of
	// its RemoteCalls, and start is its index in RemoteCalls.Held.
	request int32
	// queued is set on an EXEC in a lane, and counts the calls before it that it runs.
	queued int32
}

// The parts of calls that ran in no group of this node.
const (
	// noPart is for a call that needed no shard.
	noPart = -1 - iota
	// forwardedPart is for a call that has become a request to another node.
	forwardedPart
	// heldPart is for a call that is held back, behind a forwarded request or because the batch has spent
	// its budget for slow scripts.
	heldPart
)

// resembles reports whether two calls have the same caller, command name and number of arguments.
func (c *call) resembles(other *call) bool {
	return c.caller == other.caller && len(c.args) == len(other.args) && string(c.args[0]) == string(other.args[0])
}

// A lane holds the calls that wait for one shard, and their keys' probes.
type lane struct {
	calls  []int
	probes []keyspace.Probe
}

const (
	// A shard is held for this many calls at most, so that others get their turn.
	maxLane = 128

	// Buffers that grew past this many elements are not kept for the next batch.
	maxKept = 1 << 18
)

// A Batch runs the commands that one goroutine has read, from any number of
// callers. It is reused, and allocates nothing once it has warmed up.
//
// Calls with one key are gathered by shard, so two of them run in the order in
// which they were added only if they share a shard. Any other call that could
// tell runs after all that were added before it, and before all added after it.
//
// In a cluster, a call whose group this node does not lead is forwarded, and
// its reply takes its place among the others.
type Batch struct {
	set         *Set
	replyMemory memory.ReplyShare
	context     command.Context
	recorder    keyspace.Recorder
	scripts     batchScripts

	calls    []call
	ran      int
	lanes    []lane
	waiting  []int // the shards whose lanes have calls
	locked   lockSet
	gathered []byte
	// deferred has the calls that are to be tried again because their shard was busy. ranAlone counts the
	// calls that have locked shards for themselves, outside a lane.
	deferred []callRange
	ranAlone int
	// lookaheads has one element for each shard, and covers the calls before the index lookedAhead.
	lookaheads  []lookahead
	lookedAhead int
	// parts has one for each group. See part.go.
	parts []part
	// eventLog is nil unless the node keeps a decision log.
	eventLog   EventLog
	idleEvents []*event.Buffer
	forwarding
}

// NewBatch returns an empty batch, whose large replies are charged to account. With a nil account,
// only each caller's Room bounds them.
func (s *Set) NewBatch(host command.Host, account *memory.ClientAccount) *Batch {
	if account == nil {
		account = memory.NewClientAccount(math.MaxInt32)
	}
	b := &Batch{
		set:     s,
		context: command.Context{Environment: command.Environment{Host: host, Shards: s.keyspaces}},
		scripts: batchScripts{groupScripts: &groupScripts{scriptStore: &s.scripts}},
		lanes:   make([]lane, len(s.shards)),
	}
	catalog.Prepare(&b.context)
	copies := 1
	if s.router != nil {
		b.context.Cluster = s.router
		// A forwarded reply is held twice on each node: in its batch, and in its message.
		copies = 2
	}
	b.replyMemory = account.NewReplyShare(copies)
	b.context.Reply.MayGrow = b.replyMemory.Grow
	b.context.Scripts = &b.scripts
	b.locked.batch = b
	return b
}

// Add queues a call. The arguments must stay as they are until Reset. One
// caller's calls must be added in a row.
func (b *Batch) Add(caller *Caller, args [][]byte) {
	// Filling the call in place is much quicker than copying one in.
	b.calls = append(b.calls, call{})
	call := &b.calls[len(b.calls)-1]
	call.caller, call.args = caller, args
}

// Len returns the number of calls.
func (b *Batch) Len() int { return len(b.calls) }

// Execute runs the calls that have not yet run and that this node can run. Their
// replies may not leave before Commit allows it.
func (b *Batch) Execute() {
	if b.ran == len(b.calls) {
		return
	}
	if b.ran == 0 {
		b.begin()
	}
	b.readPolicies()
	unrun := len(b.requests) + b.heldCalls
	b.execute(callRange{first: b.ran, end: len(b.calls), ranAlone: -1})
	for next := 0; next < len(b.deferred); next++ { //nolint:intrange // it grows meanwhile
		b.execute(b.deferred[next])
	}
	b.deferred = Reuse(b.deferred)
	b.runLanes()
	b.freeWatches()
	if b.slowBudgetIsSpent() {
		b.set.slowScriptGate.restAfter(b.scripts.slowSteps)
	}
	b.set.activity.Add(1)
	b.set.counts.add(len(b.calls)-b.ran-(len(b.requests)+b.heldCalls-unrun), b.context.Decisions)
	b.ran, b.context.Decisions = len(b.calls), command.Decisions{}
}

// readPolicies fixes the policies that the next calls are routed and decided by.
func (b *Batch) readPolicies() {
	if host := b.context.Host; host != nil {
		b.context.Policies = host.Policies()
	}
}

// execute runs a range of calls, or puts them in lanes.
func (b *Batch) execute(s callRange) {
	// A pipeline mostly repeats one command. A call in a lane does not change its session, so the calls
	// that resemble it need not be admitted again. This holds only if the key is the first argument, since
	// otherwise they could differ in a subcommand. A restricted user's calls are each admitted, because
	// the answer depends on their keys. So are calls that may name a secret, which needs a second shard.
	var previous *call
	for i := s.first; i < s.end; i++ {
		call := &b.calls[i]
		if previous != nil && call.resembles(previous) {
			call.spec = previous.spec
			call.spec.NameSubjects(call.args)
			b.enqueue(i, call.args[1])
			continue
		}
		previous = nil
		if call.caller == b.heldCaller {
			b.holdBack(call)
			continue
		}
		var err error
		if call.spec, err = b.context.Admit(&call.caller.Session, call.args); err != nil {
			b.refuse(call, err)
			continue
		}
		if key, only := call.spec.OnlyKey(call.args); only && !b.context.NamesSecret(call.spec, call.args) {
			b.enqueue(i, key)
			if call.spec.Keys.First == 1 && !call.caller.IsRestricted() && !b.context.MayNameSecret(call.spec) {
				previous = call
			}
		} else if exec := b.enqueueTransaction(i); exec > 0 {
			i = exec
		} else if !b.runAlone(i, s.mayDefer(i, b.ranAlone)) {
			i = b.deferCalls(i, s.end) - 1
		}
	}
}

// begin prepares the batch for its first call.
func (b *Batch) begin() {
	lone := b.set.lone
	if lone == nil {
		b.beginInCluster()
		return
	}
	b.parts = append(b.parts[:0], part{extent: lone.extent})
	b.context.Unwritable = nil
	if lone.log != nil && lone.log.Err() != nil {
		b.context.Unwritable = fmt.Errorf("MISCONF not executed, because the disk has failed: %w", cause(lone.log.Err()))
	}
}

// cause returns a disk's error without the file's name, which clients should not see.
func cause(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}

// enqueue puts a call with one key into the lane of that key's shard, or forwards it.
func (b *Batch) enqueue(index int, key []byte) {
	number, probe := b.set.keyspaces.Locate(key)
	if b.layout != nil && !b.assign(index, b.layout.OfShard(number)) {
		b.forwardKeyed(index)
		return
	}
	lane := &b.lanes[number]
	if len(lane.calls) == 0 {
		b.waiting = append(b.waiting, number)
	}
	lane.calls, lane.probes = append(lane.calls, index), append(lane.probes, probe)
	if len(lane.calls) == maxLane {
		b.runLanes()
	}
}

// runLanes runs all the lanes that have calls. It takes idle shards first, and waits only when all
// that are left are busy.
func (b *Batch) runLanes() {
	for len(b.waiting) > 0 {
		var next int
		if !spin.Until(func() bool {
			next = slices.IndexFunc(b.waiting, func(number int) bool { return b.set.shards[number].writer.TryLock() })
			return next >= 0
		}) {
			next = 0
			b.set.shards[b.waiting[0]].writer.Lock()
		}
		number, last := b.waiting[next], len(b.waiting)-1
		b.waiting[next], b.waiting = b.waiting[last], b.waiting[:last]

		held, lane := &b.set.shards[number], &b.lanes[number]
		if p := &b.parts[b.calls[lane.calls[0]].part]; p.admits(held) {
			denied := b.context.Decisions.Denied
			b.enterGroup(held.group, p, number)
			b.runLane(held, lane)
			b.leaveGroup(held.group, p, len(lane.calls)-(b.context.Decisions.Denied-denied))
		} else {
			b.forwardLane(lane)
		}
		held.writer.Unlock()
		lane.calls, lane.probes = lane.calls[:0], lane.probes[:0]
	}
}

func (b *Batch) runLane(held *shard, lane *lane) {
	b.context.SetTime(held.tick())
	first := &b.calls[lane.calls[0]]
	db := held.keyspace.DB(first.caller.DB)
	if first.spec.Flags&command.OnSubject != 0 {
		b.probeSubjects(db, lane)
	}
	var serving *Caller
	var from int
	for i, index := range lane.calls {
		db.Prefetch(lane.probes, i)
		call := &b.calls[index]
		if call.caller != serving {
			b.endReplies(serving, from)
			serving, from = call.caller, b.beginReplies(call.caller)
		}
		switch start := len(b.context.Reply.Buffer); {
		case serving.Ended:
		case call.queued > 0:
			b.runTransaction(held.keyspace, lane.probes[i], index)
		default:
			b.context.RunAt(held.keyspace, lane.probes[i], call.spec, call.args)
			b.keepReply(call, start)
		}
	}
	b.endReplies(serving, from)
	b.context.SubjectsProbed = false
	db.KeepUp(held.expiryTime())
}

// runAlone runs a call that has no key or several, after the lanes. It reports false if the call is a
// script that has to be deferred.
func (b *Batch) runAlone(index int, mayDefer bool) bool {
	call := &b.calls[index]
	if call.spec.Flags&command.Local != 0 {
		b.runWithoutShards(call)
		return true
	}
	b.runLanes()
	if call.caller.Ended {
		return true
	}
	var request command.Request
	call.caller.Describe(&request, call.spec, call.args)
	switch {
	case b.slowBudgetIsSpent() && request.RunsScript():
		b.postpone(index, &request)
	case b.layout == nil:
		return b.runLocked(index, &request, mayDefer && request.RunsScript()) || b.parts[0].elsewhere
	default:
		b.route(index, &request)
	}
	return true
}

func (b *Batch) runWithoutShards(call *call) {
	call.part = noPart
	b.serve(call, func() { b.context.Run(call.spec, call.args) })
}

// now returns the time for a call that holds no shard.
func (b *Batch) now() time.Duration {
	if b.set.lone != nil {
		return b.set.lone.clock()
	}
	return b.set.router.Now()
}

// refuse answers a call with an error, without running it.
func (b *Batch) refuse(call *call, err error) {
	if errors.Is(err, b.context.Unwritable) {
		b.set.counts.Undecided.Add(1)
	}
	call.spec, call.part = nil, noPart
	b.serve(call, func() { b.context.Reply.Error(err.Error()) })
}

// freeWatches frees the watches that calls have ended.
func (b *Batch) freeWatches() {
	released := b.context.Released
	if len(released) == 0 {
		return
	}
	b.set.unwatch(released)
	b.noteRemoteWatches(released)
	b.context.Released = Reuse(released)
}

// Reset empties the batch, none of whose calls may still be waiting.
func (b *Batch) Reset() {
	clear(b.calls) // or they would keep callers and their requests alive
	clear(b.parts)
	b.calls, b.parts = Reuse(b.calls), b.parts[:0]
	b.ran, b.lookedAhead = 0, 0
	b.gathered = Reuse(b.gathered)
	b.context.Reply.Buffer = Reuse(b.context.Reply.Buffer)
	b.replyMemory.Release()
	b.scripts.reset()
	if b.set.router != nil || b.heldCalls > 0 {
		b.resetForwarding()
	}
}

// Reuse empties a buffer, and lets go of one that a rare large batch inflated.
func Reuse[Element any](buffer []Element) []Element {
	if cap(buffer) > maxKept {
		return nil
	}
	return buffer[:0]
}

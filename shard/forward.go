package shard

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/catalog"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/protocol"
	"github.com/sluicedb/sluice/shard/commit"
)

// A Router is a node's way to the rest of its cluster.
type Router interface {
	command.Cluster
	// Serves reports whether this node leads a group, and has lately heard from its majority.
	Serves(group command.Extent) bool
	// Now is the time for calls that need no shard.
	Now() time.Duration
	// Forward answers the callers' requests, which were routed by layout. It does
	// not block, and calls notify after it has called Finish on any of them.
	Forward(layout *command.Layout, callers []RemoteCalls, notify func())
}

// RemoteCalls are those of one caller's calls that this node cannot run. Until
// Finish, they and the caller belong to the Router.
type RemoteCalls struct {
	Caller   *Caller
	Requests []command.Request
	// Room is the most that the replies may come to.
	Room int
	// Holds is set if the last request has to be answered before the session can go on.
	Holds bool
	// Held are the calls after it, or else those that were postponed. They are for Batch.RunHeld.
	Held        [][][]byte
	HeldReplies [][]byte

	// After has the commits on this node that the last request must wait for, if it is a PUBLISH.
	After []*commit.Ticket

	// Pending is for the Router, to count the messages that are under way.
	Pending atomic.Int32

	replyMemory  *memory.ReplyShare
	charged      int
	answered     atomic.Bool
	seenAnswered bool
}

// Finish hands the calls back to their batch. Their replies are charged to the account of clients'
// memory until the batch is reset.
func (r *RemoteCalls) Finish() {
	for _, reply := range r.HeldReplies {
		r.charged += len(reply)
	}
	for i := range r.Requests {
		r.charged += len(r.Requests[i].Reply)
	}
	r.replyMemory.Add(r.charged)
	r.answered.Store(true)
}

// forwarding is the part of a Batch for the calls that it does not run itself.
type forwarding struct {
	// layout is nil on a lone node. It stays the same for a whole batch.
	layout *command.Layout
	// pinned is the one group that the calls may run in, if another node has sent them.
	pinned command.Extent

	requests []command.Request
	// disordered is set if the requests are not in the order of their calls.
	outOfOrder bool
	// holding is the caller whose further calls are held back, and holders are those who wait for a request.
	heldCaller *Caller
	holders    []*Caller
	heldCalls  int
	// remote has the requests by caller, and remoteIndex says in which each one is.
	remote      []RemoteCalls
	remoteIndex []int32
	// unwatched are ended watches that another node keeps.
	unwatched []command.Watch
}

// Pin restricts the batch to one group, for calls that another node has routed there. Those that
// cannot run in it are not forwarded again: see Ran.
func (b *Batch) Pin(group command.Extent) { b.pinned = group }

// PinnedTicket returns, after Commit, the one ticket that a pinned batch waits for. The owner must
// call Poll once that is resolved.
func (b *Batch) PinnedTicket() *commit.Ticket {
	if b.layout == nil {
		return nil
	}
	return b.parts[b.layout.OfShard(b.pinned.First)].ticket
}

// Ran is false for a call of a pinned batch that has surely not run.
func (b *Batch) Ran(index int) bool { return b.calls[index].part >= noPart }

func (b *Batch) isPinned() bool { return b.pinned != command.Extent{} }

func (b *Batch) beginInCluster() {
	b.layout = b.set.router.Layout()
	for _, extent := range b.layout.Groups {
		// The sender's idea of the group may be from before a split, or from after one.
		foreign := b.isPinned() && extent != b.pinned
		b.parts = append(b.parts, part{extent: extent, checked: foreign, elsewhere: foreign})
	}
}

// assign gives a call to a part, and reports whether that still runs on this node.
func (b *Batch) assign(index, group int) (here bool) {
	call, p := &b.calls[index], &b.parts[group]
	if !p.checked {
		p.checked, p.elsewhere = true, !b.set.router.Serves(p.extent)
	}
	call.part = int32(group)
	if call.caller != p.last && !p.elsewhere {
		p.callers, p.last = p.callers+1, call.caller
	}
	return !p.elsewhere
}

// route runs or forwards a call that has no key or several.
func (b *Batch) route(index int, request *command.Request) {
	call := &b.calls[index]
	group, err := b.layout.OfShard(b.pinned.First), error(nil)
	if !b.isPinned() {
		group, err = b.layout.Route(request)
	}
	switch {
	case err != nil:
	case group == command.NoGroup:
		b.context.SetTime(b.now())
		b.runWithoutShards(call)
	case group != command.Spread && b.assign(index, group) && b.runLocked(index, request, false):
	default:
		err = b.forward(index, request)
		if err == nil && (group == command.Spread || request.ChangesProfile()) {
			b.heldCaller, b.holders = call.caller, append(b.holders, call.caller)
		}
	}
	if err != nil {
		b.context.Session = &call.caller.Session
		b.context.Abandon(call.spec)
		b.refuse(call, err)
	}
}

func (b *Batch) forward(index int, request *command.Request) error {
	call := &b.calls[index]
	if !b.isPinned() {
		b.context.Session = &call.caller.Session
		if err := b.context.Detach(request); err != nil {
			return err
		}
	}
	call.part, call.request = forwardedPart, int32(len(b.requests))
	b.requests = append(b.requests, *request)
	return nil
}

// forwardKeyed forwards a call with one key. Such a call does not change its session, so its caller's
// later calls need not wait.
func (b *Batch) forwardKeyed(index int) {
	call := &b.calls[index]
	if call.caller.Ended {
		call.part = noPart
		return
	}
	_ = b.forward(index, &command.Request{Call: command.Call{Spec: call.spec, Args: call.args}}) // only WATCH and EXEC can fail
}

// forwardLane forwards the calls of a lane whose group this node stopped leading after they were
// queued.
func (b *Batch) forwardLane(lane *lane) {
	b.outOfOrder = true
	for _, index := range lane.calls {
		b.forwardKeyed(index)
	}
}

func (b *Batch) noteRemoteWatches(watches []command.Watch) {
	if b.layout == nil || b.isPinned() {
		return
	}
	for _, watch := range watches {
		if !b.set.router.Serves(b.layout.Groups[b.layout.OfShard(watch.Shard)]) {
			b.unwatched = append(b.unwatched, watch)
		}
	}
}

// prepareForwarding sorts the requests by caller.
func (b *Batch) prepareForwarding() {
	if len(b.requests)+b.heldCalls == 0 || b.isPinned() {
		return
	}
	if b.outOfOrder {
		b.reorderRequests()
	}
	room := b.roomAfter(len(b.context.Reply.Buffer))
	var current *RemoteCalls
	for i := range b.calls {
		call := &b.calls[i]
		if call.part >= noPart {
			continue
		}
		if current == nil || current.Caller != call.caller {
			next := len(b.remoteIndex)
			b.remote = append(b.remote, RemoteCalls{
				Caller: call.caller, Requests: b.requests[next:next], Room: min(call.caller.Room, room),
				Holds: slices.Contains(b.holders, call.caller), replyMemory: &b.replyMemory,
			})
			current = &b.remote[len(b.remote)-1]
		}
		if index := int32(len(b.remote) - 1); call.part == heldPart {
			call.request, call.start = index, len(current.Held)
			current.Held = append(current.Held, call.args)
		} else {
			current.Requests = current.Requests[:len(current.Requests)+1]
			b.remoteIndex = append(b.remoteIndex, index)
		}
	}
}

func (b *Batch) reorderRequests() {
	ordered := make([]command.Request, 0, len(b.requests))
	for i := range b.calls {
		if call := &b.calls[i]; call.part == forwardedPart {
			ordered = append(ordered, b.requests[call.request])
			call.request = int32(len(ordered) - 1)
		}
	}
	b.requests = ordered
}

func (b *Batch) remoteOf(call *call) *RemoteCalls {
	if call.part == heldPart {
		return &b.remote[call.request]
	}
	return &b.remote[b.remoteIndex[call.request]]
}

// mixedReplies is Replies for a batch with forwarded calls.
func (b *Batch) mixedReplies(first, end int) []byte {
	w := protocol.Writer{Buffer: b.gathered}
	mark := len(b.gathered)
	for i, more := first, true; i < end && more; i++ {
		switch call := &b.calls[i]; call.part {
		case forwardedPart:
			request := &b.requests[call.request]
			if len(request.Reply) == 0 || request.Reply[0] == '-' {
				b.set.counts.addFailed(request)
			}
			more = writeAnswer(&w, call.caller, request)
		case heldPart:
			replies := b.remoteOf(call).HeldReplies
			if more = call.start < len(replies) && len(replies[call.start]) > 0; more {
				w.Buffer = append(w.Buffer, replies[call.start]...)
			}
		default:
			w.Buffer, more = append(w.Buffer, b.context.Reply.Buffer[call.start:call.end]...), call.end != 0
		}
	}
	b.gathered = w.Buffer
	return b.gathered[mark:]
}

// writeAnswer writes the reply to a forwarded request. If the caller has no room for it, writeAnswer
// ends the session and reports false.
func writeAnswer(w *protocol.Writer, caller *Caller, r *command.Request) (fits bool) {
	caller.Room -= len(r.Reply)
	switch {
	case caller.Room < 0 || r.Err == ErrNoRoom: //nolint:errorlint // it is never wrapped, and this runs for every call
		caller.Overflowed, caller.Ended = true, true
		return false
	case r.Err != nil:
		w.Error(r.Err.Error())
	default:
		w.Buffer = append(w.Buffer, r.Reply...)
	}
	return true
}

func (b *Batch) resetForwarding() {
	for i := range b.remote {
		b.replyMemory.Add(-b.remote[i].charged)
	}
	if len(b.unwatched) > 0 {
		// Only now is it sure that the WATCH which made them has run.
		b.set.router.Release(catalog.Table.Unwatch(b.unwatched))
	}
	clear(b.requests)
	clear(b.remote)
	b.forwarding = forwarding{requests: Reuse(b.requests), remote: Reuse(b.remote), remoteIndex: Reuse(b.remoteIndex)}
}

// RunSpread answers a request that is spread over groups, in a session that no one else is using.
func (b *Batch) RunSpread(session *command.Session, request *command.Request, room int) {
	c := &b.context
	c.Session, c.Reply.Limit = session, max(1, room)
	b.readPolicies()
	c.SetTime(b.now())
	if c.RunSpread(request); c.Reply.Overflowed() {
		request.Err = ErrNoRoom
	} else {
		request.Reply = slices.Clone(c.Reply.Buffer)
	}
	b.Reset()
}

// AdoptProfile follows a request that held its caller. See command.Context.AdoptProfile.
func (b *Batch) AdoptProfile(caller *Caller, request *command.Request) {
	b.context.Session, b.context.Reply.Limit = &caller.Session, 0
	b.context.AdoptProfile(request)
}

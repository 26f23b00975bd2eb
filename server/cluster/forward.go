package cluster

import (
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/shard"
)

const (
	// A request waits this long for its group to have a leader, which covers a failover.
	leaderWait   = 2 * time.Second
	longestPause = 20 * time.Millisecond
	// A group counts as down for this long after a request found no leader.
	outageMemory = 500 * time.Millisecond

	// partRoom bounds the reply to a request that Sluice makes itself.
	partRoom = 128 << 20
)

// Forward is part of shard.Router. It makes one attempt for all the callers
// together, which nearly always answers them. A caller who needs more gets a
// goroutine of its own, so it keeps no one else waiting.
func (r *Router) Forward(layout *command.Layout, callers []shard.RemoteCalls, notify func()) {
	messages := make([]*message, len(layout.Groups))
	for i := range callers {
		c := &callers[i]
		c.Pending.Store(1) // so that it is not finished while its requests are still being sent
		for j := range c.Requests {
			// The batch has routed it under this layout already.
			if group, _ := layout.Route(&c.Requests[j]); group >= 0 {
				m := messageFor(messages, layout, group)
				isFirst := len(m.callers) == 0 || m.callers[len(m.callers)-1] != c
				if isFirst {
					m.callers = append(m.callers, c)
					c.Pending.Add(1)
				}
				m.add(&c.Requests[j], c.Room, isFirst)
			}
		}
	}
	for i := range callers {
		r.release(&callers[i], notify)
	}
	for _, m := range messages {
		if m == nil {
			continue
		}
		m.done = func() {
			for _, c := range m.callers {
				r.release(c, notify)
			}
			notify()
		}
		r.send(m)
	}
}

func messageFor(messages []*message, layout *command.Layout, group int) *message {
	if messages[group] == nil {
		messages[group] = newMessage(layout.Groups[group])
	}
	return messages[group]
}

// release notes that one of the messages which a caller waits for has been answered. After the last,
// the caller is finished, or gets a goroutine for what is still unanswered.
func (r *Router) release(c *shard.RemoteCalls, notify func()) {
	switch {
	case c.Pending.Add(-1) > 0:
	case !c.Holds && len(c.Held) == 0 && firstUnanswered(c.Requests) < 0:
		c.Finish()
	default:
		go func() {
			r.resume(c)
			c.Finish()
			notify()
		}()
	}
}

func firstUnanswered(requests []command.Request) int {
	for i := range requests {
		if !requests[i].Answered() {
			return i
		}
	}
	return -1
}

// resume answers what is left of a caller's requests, and then runs the calls that were held behind them.
func (r *Router) resume(c *shard.RemoteCalls) {
	last := len(c.Requests)
	if c.Holds {
		last--
	}
	r.settle(c.Requests[:last], c.Room, nil)
	for _, ticket := range c.After {
		_ = ticket.Wait() // the calls of a commit that fails get errors of their own
	}
	r.settle(c.Requests[last:], c.Room, &c.Caller.Session)

	batch := r.takeBatch()
	defer r.returnBatch(batch)
	if c.Holds {
		batch.AdoptProfile(c.Caller, &c.Requests[last])
	}
	batch.RunHeld(c)
}

// Run is part of command.Cluster.
func (r *Router) Run(requests []command.Request) { r.settle(requests, partRoom, nil) }

// Release is part of command.Cluster. What it cannot free, the leader frees after a while.
func (r *Router) Release(requests []command.Request) {
	if len(requests) > 0 {
		go r.attempt(requests, partRoom)
	}
}

// settle retries one caller's requests until each has its reply or its error. A request that is spread
// over groups runs in the given session, or in a copy of the caller's if that is nil.
func (r *Router) settle(requests []command.Request, room int, session *command.Session) {
	pause, giveUp := time.Millisecond, time.Now().Add(leaderWait)
	for next := firstUnanswered(requests); next >= 0; next = firstUnanswered(requests) {
		requests = requests[next:]
		sent := r.attempt(requests, room)
		if len(sent) == 0 && !requests[0].Answered() {
			r.spread(&requests[0], room, session)
		}
		// A leader that puts slow scripts off answers a few at a time.
		if requests[0].Answered() {
			giveUp = time.Now().Add(leaderWait)
		}
		waits := false
		for _, m := range sent {
			waits = r.keepsWaiting(m, giveUp) || waits
		}
		if waits {
			r.node.Refresh()
			time.Sleep(pause)
			pause = min(2*pause, longestPause)
		}
	}
}

// attempt sends the unanswered requests that come before the first spread one, and waits for the answers.
func (r *Router) attempt(requests []command.Request, room int) (sent []*message) {
	layout := r.Layout()
	messages := make([]*message, len(layout.Groups))
	for i := range requests {
		request := &requests[i]
		if request.Answered() {
			continue
		}
		// A split may have parted keys that were in one group when the call came.
		group, err := layout.Route(request)
		if request.Err = err; err != nil {
			continue
		}
		if group == command.Spread {
			break
		}
		m := messageFor(messages, layout, group)
		m.add(request, room, len(m.requests) == 0)
	}
	sent = slices.DeleteFunc(messages, func(m *message) bool { return m == nil })
	var answers sync.WaitGroup
	answers.Add(len(sent))
	for _, m := range sent {
		m.done = answers.Done
		r.send(m)
	}
	answers.Wait()
	return sent
}

// keepsWaiting reports whether a message's unanswered requests should be tried again, and otherwise
// fails them. Once one request has waited in vain, the next ones are tried only once, or a pipeline
// would take leaderWait for each of its steps.
func (r *Router) keepsWaiting(m *message, giveUp time.Time) bool {
	gaveUp, now := &r.gaveUp[m.group.Group], time.Now()
	if !slices.ContainsFunc(m.requests, func(r *command.Request) bool { return !r.Answered() }) {
		gaveUp.Store(nil)
		return false
	}
	if last := gaveUp.Load(); now.Before(giveUp) && (last == nil || now.Sub(*last) > outageMemory) {
		return true
	}
	gaveUp.Store(&now)
	cause := command.ErrNotRun
	if !r.node.HasMajority() {
		cause = command.ErrNoMajority
	}
	for _, request := range m.requests {
		if !request.Answered() {
			request.Err = cause
		}
	}
	return false
}

func (r *Router) spread(request *command.Request, room int, session *command.Session) {
	if session == nil {
		session = new(command.Session)
		session.Attach(request)
	}
	batch := r.takeBatch()
	defer r.returnBatch(batch)
	batch.RunSpread(session, request, room)
}

// send calls the message's done once its requests are answered, or surely have not run.
func (r *Router) send(m *message) {
	switch leader := r.node.Leader(m.group.Group); {
	case r.Serves(m.group):
		r.runHere(m)
	case leader == "" || leader == r.node.ID():
		m.done()
	default:
		for !r.connTo(leader).enqueue(m) { //nolint:revive // a connection that refuses has been replaced
		}
	}
}

// runHere is for requests that waited for a leader, and found that this node is it.
func (r *Router) runHere(m *message) {
	arrived, err := r.run(m.body())
	if err != nil {
		m.fail()
		return
	}
	arrived.ticket.Then(func() {
		// The log's own goroutine may be calling, and has better things to do.
		go func() { m.receive(r.answer(nil, arrived)) }()
	})
}

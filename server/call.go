package server

import (
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/command/ratelimit"
	"github.com/sluicedb/sluice/shard"
)

// Call runs commands for another front end, such as the console, with the handlers
// and routing of RESP. It appends their RESP2 replies, in order, once they are safe
// to show. The commands must need no connection, as MULTI, WATCH and CLIENT do.
func (s *Server) Call(replies []byte, user *access.User, calls ...[][]byte) []byte {
	e := newErrand(user, false, calls)
	defer e.recycle()
	e.replies = replies
	s.runParty(e)
	return e.replies
}

// An Outcome is what came of one call of Decide.
type Outcome struct {
	Decisions []ratelimit.Decision
	// Limits has each limit's part of a decision under a policy.
	Limits []ratelimit.LimitDecision
	// Reply is anything else that the command replied: an error or another reply in RESP2, or a document.
	Reply []byte
}

// Decide is Call for commands that are quick and mostly reply decisions. It reuses
// the memory of outcomes, and returns one for each call. The calls of requests
// that arrived together share one batch, and one commit.
func (s *Server) Decide(outcomes []Outcome, user *access.User, calls ...[][]byte) []Outcome {
	e := newErrand(user, true, calls)
	defer e.recycle()
	e.outcomes = slices.Grow(outcomes[:0], len(calls))[:len(calls)]
	switch cluster := s.config.Cluster; {
	case cluster != nil && len(cluster.Layout().Groups) > 1:
		// A party would make all wait for the slowest group.
		s.runParty(e)
	case s.meeting.join(e):
		<-e.done
	default:
		// Every request that is ready to run gets its turn to join. None is waited for.
		runtime.Gosched()
		s.meeting.leave(e)
		s.runParty(e)
		for _, follower := range e.party[1:] {
			follower.done <- struct{}{}
		}
	}
	return e.outcomes
}

// An errand is one use of Call, which fills its replies, or of Decide, which fills its outcomes.
type errand struct {
	caller   shard.Caller
	calls    [][][]byte
	replies  []byte
	outcomes []Outcome
	// party is this errand, and then any that have joined it.
	party []*errand
	done  chan struct{}
}

var idleErrands = sync.Pool{New: func() any { return &errand{done: make(chan struct{}, 1)} }}

func newErrand(user *access.User, typed bool, calls [][][]byte) *errand {
	e, _ := idleErrands.Get().(*errand)
	e.caller.Assume(command.Profile{User: user, Typed: typed})
	e.caller.Room, e.caller.Ended, e.caller.Overflowed = math.MaxInt32, false, false
	e.calls, e.party = append(e.calls[:0], calls...), append(e.party[:0], e)
	return e
}

func (e *errand) recycle() {
	e.replies, e.outcomes = nil, nil
	clear(e.calls)
	idleErrands.Put(e)
}

func (s *Server) runParty(leader *errand) {
	w := newWorker(s)
	for _, e := range leader.party {
		for _, args := range e.calls {
			w.batch.Add(&e.caller, args)
		}
	}
	w.run()
	first := 0
	for _, e := range leader.party {
		e.collect(w.batch, first)
		first += len(e.calls)
	}
	w.batch.Reset()
	s.idleWorkers.Put(w)
}

func (e *errand) collect(batch *shard.Batch, first int) {
	if !e.caller.Typed {
		e.replies = append(e.replies, batch.Replies(first, first+len(e.calls))...)
		return
	}
	for i := range e.outcomes {
		outcome, reply := &e.outcomes[i], batch.Replies(first+i, first+i+1)
		outcome.Decisions = ratelimit.AppendDecisions(outcome.Decisions[:0], reply)
		outcome.Limits, reply = ratelimit.AppendLimitDecisions(outcome.Limits[:0], ratelimit.AfterDecisions(reply, len(outcome.Decisions)))
		outcome.Reply = append(outcome.Reply[:0], reply...)
	}
}

// maxParty keeps a batch short, and leaves other cores something to do.
const maxParty = 64

// A meeting is where errands form parties.
type meeting struct {
	mutex sync.Mutex
	// leader's party may still be joined.
	leader *errand
}

// join adds e to the party that is forming, or else has it lead the next and reports false.
func (m *meeting) join(e *errand) (joined bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.leader == nil || len(m.leader.party) == maxParty {
		m.leader = e
		return false
	}
	m.leader.party = append(m.leader.party, e)
	return true
}

// leave closes a leader's party.
func (m *meeting) leave(leader *errand) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.leader == leader {
		m.leader = nil
	}
}

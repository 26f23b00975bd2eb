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
	sub := newSubmission(user, false, calls)
	defer sub.recycle()
	sub.replies = replies
	s.runTogether(sub)
	return sub.replies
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
	sub := newSubmission(user, true, calls)
	defer sub.recycle()
	sub.outcomes = slices.Grow(outcomes[:0], len(calls))[:len(calls)]
	switch cluster := s.config.Cluster; {
	case cluster != nil && len(cluster.Layout().Groups) > 1:
		// In a shared batch, every request would wait for the slowest group.
		s.runTogether(sub)
	case s.batcher.join(sub):
		<-sub.done
	default:
		// Yielding lets the requests that are ready to run join this batch, without waiting for any.
		runtime.Gosched()
		s.batcher.seal(sub)
		s.runTogether(sub)
		for _, follower := range sub.batchMembers[1:] {
			follower.done <- struct{}{}
		}
	}
	return sub.outcomes
}

// A submission is the calls of one use of Call or Decide. Call has its replies filled in, and Decide
// its outcomes.
type submission struct {
	caller   shard.Caller
	calls    [][][]byte
	replies  []byte
	outcomes []Outcome
	// batchMembers is this submission, followed by any that have joined the batch which it leads.
	batchMembers []*submission
	// done tells a submission that has joined another's batch that its outcomes are ready.
	done chan struct{}
}

var idleSubmissions = sync.Pool{New: func() any { return &submission{done: make(chan struct{}, 1)} }}

func newSubmission(user *access.User, typed bool, calls [][][]byte) *submission {
	sub, _ := idleSubmissions.Get().(*submission)
	sub.caller.Assume(command.Profile{User: user, Typed: typed})
	sub.caller.Room, sub.caller.Ended, sub.caller.Overflowed = math.MaxInt32, false, false
	sub.calls = append(sub.calls[:0], calls...)
	sub.batchMembers = append(sub.batchMembers[:0], sub)
	return sub
}

func (sub *submission) recycle() {
	sub.replies, sub.outcomes = nil, nil
	clear(sub.calls)
	idleSubmissions.Put(sub)
}

// runTogether runs a submission and those that have joined it as one batch.
func (s *Server) runTogether(leader *submission) {
	w := newWorker(s)
	for _, sub := range leader.batchMembers {
		for _, args := range sub.calls {
			w.batch.Add(&sub.caller, args)
		}
	}
	w.run()
	first := 0
	for _, sub := range leader.batchMembers {
		sub.collect(w.batch, first)
		first += len(sub.calls)
	}
	w.batch.Reset()
	s.idleWorkers.Put(w)
}

func (sub *submission) collect(batch *shard.Batch, first int) {
	if !sub.caller.Typed {
		sub.replies = append(sub.replies, batch.Replies(first, first+len(sub.calls))...)
		return
	}
	for i := range sub.outcomes {
		outcome, reply := &sub.outcomes[i], batch.Replies(first+i, first+i+1)
		outcome.Decisions = ratelimit.AppendDecisions(outcome.Decisions[:0], reply)
		outcome.Limits, reply = ratelimit.AppendLimitDecisions(outcome.Limits[:0], ratelimit.AfterDecisions(reply, len(outcome.Decisions)))
		outcome.Reply = append(outcome.Reply[:0], reply...)
	}
}

// maxBatchMembers keeps a batch short, and leaves work for the other cores.
const maxBatchMembers = 64

// A batcher gathers submissions that arrive together into one batch. The first becomes the leader,
// which runs the batch for all of them.
type batcher struct {
	mutex sync.Mutex
	// leader is the submission whose batch can still be joined, or nil.
	leader *submission
}

// join adds a submission to the batch that is being gathered. If there is none or it is full, the
// submission becomes the leader of the next, and join reports false.
func (b *batcher) join(sub *submission) (joined bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.leader == nil || len(b.leader.batchMembers) == maxBatchMembers {
		b.leader = sub
		return false
	}
	b.leader.batchMembers = append(b.leader.batchMembers, sub)
	return true
}

// seal lets no more submissions join a leader's batch.
func (b *batcher) seal(leader *submission) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.leader == leader {
		b.leader = nil
	}
}

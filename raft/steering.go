package raft

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/internal/wakeup"
)

// startSteering has the node watch its peers and move its groups, until the result is called.
func (n *Node) startSteering(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { n.steer(ctx, &running) })
	running.Go(func() { n.keepPeerProgress(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// steer does all the node's frequent chores in one loop, so that an idle node seldom wakes.
func (n *Node) steer(ctx context.Context, running *sync.WaitGroup) {
	defer n.peers.follow(ctx, nil, running)
	defer n.readiness.Store(nil)
	var known *roster
	var history [2]map[int]uint64
	var acting atomic.Bool
	for patience := settleTime; ctx.Err() == nil; {
		if roster := n.roster.Load(); roster != known {
			if known = roster; roster.wasRemoved(n.ID()) {
				n.noteRemoval()
			}
			n.peers.follow(ctx, roster.Members, running)
		}
		n.peers.poll()
		n.leaderChecks.Send()
		for _, hosted := range n.host.Load().hosted() {
			hosted.Upkeep()
		}

		// The situation must be from after the last actions have ended.
		isIdle := !acting.Load()
		s := n.freshSituation()
		s.leaderIndexes, s.leastUptime = history[0], patience
		history[0], history[1] = history[1], s.leadersProgress()
		if n.judgeReadiness(s); isIdle {
			actions, contacts := s.actions(), s.contacts(n.identity.get().Contacts)
			if len(actions) > 0 || !slices.Equal(contacts, n.identity.get().Contacts) {
				acting.Store(true)
				running.Go(func() {
					defer acting.Store(false)
					n.keepContacts(contacts)
					for _, step := range actions {
						n.take(ctx, step)
					}
				})
			}
		}

		select {
		case <-ctx.Done():
		case <-n.rebalance:
			patience = 0
		case <-time.After(wakeup.UntilNext(pollInterval)):
			patience = settleTime
		}
	}
}

// freshSituation is situation, but first renews this node's own report.
func (n *Node) freshSituation() situation {
	n.peers.noteOwnReport(n.report())
	s := n.situation()
	n.learnFromEnds(s)
	if !n.hasRoster.Load() && s.rosterIsCurrent() {
		n.hasRoster.Store(true)
	}
	return s
}

func (n *Node) judgeReadiness(s situation) {
	last := readiness{cause: errStarting}
	if stored := n.readiness.Load(); stored != nil {
		last = *stored
	}
	next := last.next(s, time.Now())
	switch n.readiness.Store(&next); {
	case next.cause == nil && last.cause != nil:
		n.log.Info("the node is ready")
	case next.cause != nil && last.cause == nil, errors.Is(next.cause, ErrNoMajority) && !errors.Is(last.cause, ErrNoMajority) && s.view[s.self].upFor > peerTimeout:
		n.log.Warn("the node is not ready", "cause", next.cause)
	}
}

// contacts returns the other members' addresses, or the present ones if the roster may be out of date.
func (s situation) contacts(present []string) (addresses []string) {
	if !s.rosterIsCurrent() {
		return present
	}
	for _, member := range s.roster.staying() {
		if member.ID != s.self {
			addresses = append(addresses, member.Address)
		}
	}
	return addresses
}

// keepContacts keeps the addresses where damage to the log cannot reach them.
func (n *Node) keepContacts(addresses []string) {
	if !slices.Equal(addresses, n.identity.get().Contacts) {
		_ = n.identity.update(func(i *identity) { i.Contacts = addresses }) // the next pass tries again
	}
}

func (n *Node) take(ctx context.Context, step action) {
	log := n.log.With("group", groupName(step.group), "node", step.member)
	if err := n.perform(ctx, step); err == nil {
		log.Info(string(step.kind))
	} else if ctx.Err() == nil {
		log.Warn(string(step.kind)+" failed, and will be tried again", "error", err)
	}
}

func (n *Node) perform(ctx context.Context, step action) error {
	h := n.host.Load()
	hosted, g := h.replica(step.group), h.group(step.group)
	if g == nil {
		return errors.New("the replica has been closed")
	}
	member, _ := n.roster.Load().member(step.member)
	switch step.kind {
	case splitGroup:
		return hosted.Split(ctx, step.split.Group, step.split.First)
	case addLearner, promoteLearner:
		return g.Add(member.peer(), step.kind == promoteLearner)
	case removeLearner, removeVoter:
		return g.Remove(step.member)
	case dropReplica:
		return h.drop(hosted)
	case forgetMember:
		return n.changeRoster(ctx, Change{Forget: step.member})
	case handOverToSpread, handOverToLeave, handOverToStop, handOverToBeReached:
	}
	// A group serves no one during a handover, and the view still has a node that has just died or begun to stop.
	if running, stopping := n.peers.answers(ctx, step.member); !running || stopping {
		return errors.New("the node is down, or stopping")
	}
	if step.group == rosterNumber {
		return g.HandOver(member.peer())
	}
	return hosted.HandOver(ctx, member.peer())
}

// StepAside hands all that the node leads to other nodes. It returns once it has
// led nothing for a moment, in which the others stop sending calls here, and a
// handover that was on its way here arrives and is passed on.
func (n *Node) StepAside(ctx context.Context) {
	n.stopping.Store(true)
	const patience, moment = 3 * time.Second, pollInterval + 50*time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for led := time.Now(); ctx.Err() == nil && time.Since(led) < moment; wait(ctx, time.After(leastPollGap)) {
		handOversToStop := n.freshSituation().handOversToStop()
		var handovers sync.WaitGroup
		for _, step := range handOversToStop {
			handovers.Go(func() { _ = n.perform(ctx, step) }) // the next turn tries again
		}
		if handovers.Wait(); len(handOversToStop) > 0 {
			led = time.Now()
		}
	}
}

package raft

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// readinessGrace keeps a node ready through a failover, or a moment's lag. The loss
// of one node would otherwise take the others out of their load balancer too.
const readinessGrace = 2 * time.Second

var errStarting = errors.New("the node has yet to catch up with its cluster")

// ErrNoMajority means that this node hears from too few of the others.
var ErrNoMajority = errors.New("this node reaches no majority of its cluster; if the other nodes are lost for good, see sluice cluster recover")

// whyNotReady returns why a rolling update must not count on this node, or nil.
//
// A node that has been ready is not waiting for further replicas to move to it,
// since all nodes may be given some at once. And it passes over a group that has
// no leader while another has one: all nodes miss the same groups, so one lost
// group would otherwise take the whole cluster out of service.
func (s situation) whyNotReady(wasReady bool) error {
	led := 0
	for number := range s.placement {
		leader, about := s.view.leader(number)
		if leader == "" {
			continue
		}
		led++
		isVoter := slices.Contains(about.Voters, s.self)
		switch {
		case isVoter && !s.view.isConnected(s.self, about.Voters):
			return fmt.Errorf("the other nodes of group %d cannot call this one", number)
		case isVoter && !s.keepsUp(s.self, number), !isVoter && !wasReady && hasMember(s.wanted(number), s.self):
			return fmt.Errorf("the replica of group %d has yet to catch up", number)
		}
	}
	switch {
	case led == 0 && !s.hasMajority():
		return ErrNoMajority
	case led == 0:
		return errors.New("no group has a leader")
	case !wasReady && (!s.rosterIsCurrent() || !hasMember(s.roster.Members, s.self)):
		return errStarting
	}
	return nil
}

// A readiness is what a node makes of its situations so far.
type readiness struct {
	lastReady time.Time
	// cause is nil while the node is ready.
	cause error
}

func (r readiness) next(s situation, now time.Time) readiness {
	cause := s.whyNotReady(!r.lastReady.IsZero())
	switch {
	case cause == nil:
		return readiness{lastReady: now}
	case now.Sub(r.lastReady) < readinessGrace:
		return r
	}
	return readiness{r.lastReady, cause}
}

// Ready returns nil if the node's replicas have caught up and its peers reach it, and otherwise why not.
func (n *Node) Ready() error {
	judged := n.readiness.Load()
	switch {
	case n.DiskErr() != nil:
		return errors.New("the disk has failed or does not answer")
	case judged == nil || !n.ready.Load():
		return errStarting
	}
	return judged.cause
}

// HasMajority reports whether the node hears from most members of its cluster.
func (n *Node) HasMajority() bool {
	return situation{roster: n.roster.Load(), view: n.peers.view()}.hasMajority()
}

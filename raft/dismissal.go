package raft

import (
	"context"
	"errors"
	"time"
)

// Members that were thought lost may come back after their cluster has been recovered, and two of them
// are a majority of the old cluster. They are refused if they call the new one, but they know only the
// survivor's old address. So all nodes of the new cluster call theirs too, and tell them to stop.

// A FormerCluster is one that the present cluster was recovered from.
type FormerCluster struct {
	ID string
	// Survivor is the ID that the recovered node had in it.
	Survivor string
	// Addresses are the peer addresses of its other members.
	Addresses []string
}

// Dismiss ends this node if it is a member of a cluster that has been recovered without it.
func (g joinService) Dismiss(former FormerCluster, _ *NodeInfo) error {
	n := g.node
	if former.ID != n.identity.get().Cluster {
		return nil
	}
	// A node that is starting has yet to hear from its peers. Start weighs the dismissal once it has, and
	// before any client is served.
	n.dismissal.Store(&former)
	if !n.started.Load() || !n.ready.Load() {
		return errors.New("the node is starting")
	}
	n.weighDismissal()
	return nil
}

// weighDismissal ends the node if it has been dismissed, unless its own cluster is evidently still in use.
func (n *Node) weighDismissal() {
	former := n.dismissal.Swap(nil)
	if former == nil {
		return
	}
	// If the survivor is still here, or the cluster has gone on without it, then someone has recovered
	// a copy of its folder. That must not stop a cluster that is serving.
	isHere := n.peers.view()[former.Survivor].up
	if !isHere {
		isHere, _ = n.peers.answers(n.ended, former.Survivor)
	}
	if isHere || n.roster.Load().wasRemoved(former.Survivor) {
		n.log.Warn("a copy of a member's folder has been recovered as another cluster", "member", former.Survivor)
		return
	}
	n.noteRemoval()
}

// dismiss calls the address of a former member until some node answers there, or ctx is done.
func (n *Node) dismiss(ctx context.Context, former FormerCluster, address string) {
	for ; ctx.Err() == nil; wait(ctx, time.After(pollInterval)) {
		if _, err := callAsNonMember(ctx, n, address, "Dismiss", former); err == nil {
			return
		}
	}
}

package cluster

import (
	"cmp"
	"context"
	"net"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft/peer"
	"github.com/sluicedb/sluice/server/pubsub"
)

// Broker returns the node's broker, which relays messages to the others.
func (r *Router) Broker() *pubsub.Broker { return r.broker }

// Peers is part of pubsub.Cluster.
func (r *Router) Peers() []string { return r.node.Peers() }

// DialBroker is part of pubsub.Cluster.
func (r *Router) DialBroker(ctx context.Context, id string) (net.Conn, error) {
	return r.node.Dial(ctx, peer.Broker, id)
}

// Announce tells this node's Sentinel clients of each new leader, and the other
// nodes of this one's subscribers, until ctx is done.
func (r *Router) Announce(ctx context.Context, sentinelName string) {
	var master command.ClusterNode
	for {
		// The leader's ID is much cheaper to find than the topology.
		if id := r.node.Leader(0); id != "" && id != master.ID {
			master = r.announceMaster(sentinelName, master)
		}
		select {
		case <-ctx.Done():
			return
		case <-r.node.LeaderChecks():
		}
		r.broker.Upkeep()
	}
}

// announceMaster returns the last master that this node has known.
func (r *Router) announceMaster(sentinelName string, former command.ClusterNode) command.ClusterNode {
	topology := r.Topology()
	master := topology.Master()
	if master.ID == "" || master.ID == former.ID {
		return former
	}
	// Even the first is announced, as a client may have been told of one that came and went between two looks.
	for _, message := range topology.FailoverMessages(sentinelName, cmp.Or(former, master)) {
		r.broker.PublishHere(message.Channel, message.Payload)
	}
	return master
}

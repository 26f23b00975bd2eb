package cluster

import (
	"context"
	"net"
	"time"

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

// Announce keeps the other nodes told of this one's subscribers, until ctx is done.
func (r *Router) Announce(ctx context.Context) {
	const interval = 200 * time.Millisecond
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		r.broker.Upkeep()
	}
}

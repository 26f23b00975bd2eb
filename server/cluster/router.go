// Package cluster takes the calls that a node cannot run to the leaders of their groups.
//
// A batch runs what it can, and hands the rest to the Router as requests. Those
// for one group travel as one message, which the leader runs as one batch. A
// request is sent again only when it surely has not run, so no call is charged twice.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft"
	"github.com/sluicedb/sluice/server/pubsub"
	"github.com/sluicedb/sluice/shard"
)

// A Router is a node's way into its cluster. It is a shard.Router, and safe for concurrent use.
type Router struct {
	node   *raft.Node
	broker *pubsub.Broker
	scans  *scans
	// newBatch is set, and then hosted closed, once the node's server has started.
	newBatch    func() *shard.Batch
	hosted      chan struct{}
	idleBatches sync.Pool

	// conns are by the IDs of the nodes that they lead to.
	connsMutex sync.Mutex
	conns      map[string]*peerConn
	// gaveUp has, for each group, when a request last found no leader, unless one has found it since.
	gaveUp [command.MaxShards]atomic.Pointer[time.Time]
}

// Start makes this process a node of a cluster, as raft.Start does.
func Start(ctx context.Context, config raft.Config) (*Router, error) {
	r := &Router{hosted: make(chan struct{}), conns: make(map[string]*peerConn)}
	r.broker, r.scans = pubsub.NewBroker(r), newScans(time.Now)
	config.ServeBroker = r.broker.Serve
	var err error
	r.node, err = raft.Start(ctx, config, func(conn net.Conn) {
		select {
		case <-r.hosted:
			r.serve(conn)
		case <-ctx.Done():
			_ = conn.Close()
		}
	})
	if err != nil {
		return nil, err
	}
	r.node.Shards().SetRouter(r)
	return r, nil
}

// SetBatches gives the router its way to make batches. It serves no other node before.
func (r *Router) SetBatches(newBatch func() *shard.Batch) {
	r.newBatch = newBatch
	close(r.hosted)
}

func (r *Router) takeBatch() *shard.Batch {
	if batch, idle := r.idleBatches.Get().(*shard.Batch); idle {
		return batch
	}
	return r.newBatch()
}

func (r *Router) returnBatch(batch *shard.Batch) {
	batch.Reset()
	r.idleBatches.Put(batch)
}

// Node returns the node's part in the cluster.
func (r *Router) Node() *raft.Node { return r.node }

// Layout is part of command.Cluster.
func (r *Router) Layout() *command.Layout { return r.node.Layout() }

// Topology is part of command.Cluster.
func (r *Router) Topology() command.Topology { return r.node.Topology() }

// Serves is part of shard.Router.
func (r *Router) Serves(group command.Extent) bool {
	hosted := r.node.Replica(group.Group)
	return hosted != nil && hosted.Serves(group)
}

// Now is part of shard.Router.
func (r *Router) Now() time.Duration { return r.node.Now() }

// RemoveNode is part of command.Cluster.
func (r *Router) RemoveNode(name string) error {
	return rosterError(r.node.Remove(context.Background(), name))
}

// Split is part of command.Cluster.
func (r *Router) Split(group int) (int, error) {
	added, err := r.node.Split(context.Background(), group)
	return added, rosterError(err)
}

func rosterError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNoQuorum):
		return fmt.Errorf("UNKNOWN the change may or may not be made: %w", err)
	}
	return fmt.Errorf("ERR %w", err)
}

// Rebalance is part of command.Cluster.
func (r *Router) Rebalance() { r.order(raft.Rebalance) }

// ForgetEvaluatedScripts is part of command.Cluster.
func (r *Router) ForgetEvaluatedScripts() { r.order(raft.ForgetEvaluatedScripts) }

func (r *Router) order(order raft.Order) {
	ctx, cancel := context.WithTimeout(context.Background(), answerWait)
	defer cancel()
	r.node.Order(ctx, order)
}

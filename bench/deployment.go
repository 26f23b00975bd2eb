//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicedb/sluice/bench/load"
	"github.com/sluicedb/sluice/bench/process"
	engine "github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/protocol"
)

const (
	clusterSize = 3
	settleLimit = time.Minute
	settlePoll  = 100 * time.Millisecond
)

// A routing says which node gets a call.
type routing int

const (
	// toLeader sends each call to its group's leader, as a Redis Cluster client does.
	toLeader routing = iota
	// toAnyNode spreads calls as a load balancer does, so two calls in three are forwarded.
	toAnyNode
	// toFollower sends all calls to one follower of a cluster of one group, so all are forwarded.
	toFollower
)

// A deployment is a contender whose server runs as a Sluice cluster, or as a Redis primary with
// replicas, unless alone is set.
type deployment struct {
	contender
	routing routing
	alone   bool
	// connections is how many call the deployment, if not the usual number.
	connections int
}

func (d deployment) String() string {
	return d.contender.String() + [...]string{toAnyNode: ", to any node", toFollower: ", to a follower"}[d.routing]
}

func (d deployment) isCluster() bool { return d.server.program != redisProgram && !d.alone }

// startDeployment returns once the deployment is ready for load. The caller stops the rig.
func (l *lab) startDeployment(ctx context.Context, d deployment) (rig, error) {
	if d.alone {
		return l.start(ctx, d.contender, unpinned)
	}
	path, err := l.locate(ctx, d.server.program)
	if err != nil {
		return rig{}, err
	}
	addrs, err := process.FreeAddrs(2 * clusterSize)
	if err != nil {
		return rig{}, err
	}
	// A founder waits for the others before it answers.
	nodes, errs := make([]*process.Server, clusterSize), make([]error, clusterSize)
	err = l.launch(unpinned, func() error {
		var starting sync.WaitGroup
		for i := range nodes {
			starting.Go(func() { nodes[i], errs[i] = process.Start(ctx, addrs[i], path, d.args(i, addrs)) })
		}
		starting.Wait()
		return errors.Join(errs...)
	})
	nodes = slices.DeleteFunc(nodes, func(node *process.Server) bool { return node == nil })
	if len(nodes) == 0 {
		return rig{}, err
	}
	r := rig{Server: nodes[0], Generator: load.Generator{Addr: addrs[0]}, others: nodes[1:]}
	if err == nil && d.isCluster() {
		err = await(ctx, "the leaders are spread", r.settled)
	} else if err == nil {
		err = await(ctx, "the replicas are in sync", r.replicated)
	}
	if err == nil {
		err = d.call.loadScripts(r.Server)
	}
	if err != nil {
		return rig{}, errors.Join(err, r.Stop())
	}
	return r, nil
}

// args returns one node's flags. addrs has the nodes' RESP addresses, and then their peer
// addresses.
func (d deployment) args(node int, addrs []netip.AddrPort) []string {
	args := d.server.args(addrs[node])
	switch {
	case d.isCluster():
		var peers []string
		for i, addr := range addrs[clusterSize:] {
			peers = append(peers, fmt.Sprintf("n%d=%s", i, addr))
		}
		return append(args, "--node", fmt.Sprint("n", node), "--peers", strings.Join(peers, ","))
	case node == 0:
		return append(args, "--repl-diskless-sync-delay", "0")
	}
	return append(args, "--replicaof", addrs[0].Addr().String(), fmt.Sprint(addrs[0].Port()))
}

func await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, settleLimit, errors.New("gave up waiting until "+what))
	defer cancel()
	for {
		if done, err := done(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(settlePoll):
		}
	}
}

func (r rig) replicated() (bool, error) {
	info, err := r.Do("INFO", "replication")
	return strings.Count(info, "state=online") == len(r.others), err
}

func (r rig) settled() (bool, error) {
	if _, err := r.Do("CLUSTER", "REBALANCE"); err != nil {
		return false, err
	}
	topology, err := r.topology()
	return !slices.ContainsFunc(topology.Nodes, func(n engine.ClusterNode) bool { return !n.Up }) &&
		!slices.ContainsFunc(topology.Shards, func(s engine.ClusterShard) bool { return !s.Settled() }), err
}

func (r rig) topology() (topology engine.Topology, err error) {
	text, err := r.Do("CLUSTER", "STATUS")
	if err != nil {
		return topology, err
	}
	return topology, json.Unmarshal([]byte(text), &topology)
}

// leaders returns the leader of each shard.
func (r rig) leaders() (leaders []*process.Server, err error) {
	topology, err := r.topology()
	if err != nil {
		return nil, err
	}
	byID := make(map[string]*process.Server)
	for _, node := range topology.Nodes {
		for _, server := range r.nodes() {
			if server.Addr.String() == node.Address {
				byID[node.ID] = server
			}
		}
	}
	for _, shard := range topology.Shards {
		leaders = append(leaders, byID[shard.Leader])
		if byID[shard.Leader] == nil {
			return nil, fmt.Errorf("shard %d has no leader", shard.Number)
		}
	}
	return leaders, nil
}

// trafficFor returns the traffic that reaches a deployment's nodes as its routing says.
func (r rig) trafficFor(d deployment, keys, pipeline int) ([]load.Traffic, error) {
	switch {
	case d.call.Barrier != "":
		return append(d.spreadOver([]*process.Server{r.Server}, keys, pipeline), waitTraffic(d.call, keys)), nil
	case !d.isCluster():
		return d.spreadOver([]*process.Server{r.Server}, keys, pipeline), nil
	case d.routing == toAnyNode:
		return d.spreadOver(r.nodes(), keys, pipeline), nil
	}
	leaders, err := r.leaders()
	if err != nil {
		return nil, err
	}
	if d.routing == toFollower {
		followers := slices.DeleteFunc(r.nodes(), func(node *process.Server) bool { return node == leaders[0] })
		return d.spreadOver(followers[:1], keys, pipeline), nil
	}
	keysOf := make(map[*process.Server][]uint32)
	for key := range uint32(keys) {
		leader := leaders[protocol.ShardOf([]byte(load.KeyName(key)), len(leaders))]
		keysOf[leader] = append(keysOf[leader], key)
	}
	nodes := slices.DeleteFunc(r.nodes(), func(node *process.Server) bool { return keysOf[node] == nil })
	traffic := d.spreadOver(nodes, keys, pipeline)
	if len(nodes) > 1 {
		for i, node := range nodes {
			traffic[i].Keys = load.RandomOf(keysOf[node])
		}
	}
	return traffic, nil
}

// waitTraffic is one connection that uses WAIT, which keeps Redis asking its replicas for their
// offsets. For WAITAOF it asks only once, and a replica answers before it has synced. So once all
// connections were waiting, they would stall until the replica's next report, which comes once a
// second.
func waitTraffic(c call, keys int) load.Traffic {
	c.Barrier, c.BarrierReply = "WAIT 1 0", load.Admission{Prefix: ":", Lines: 1}
	return load.Traffic{Call: c.Call, Keys: load.RandomKeys(keys), Connections: 1, Pipeline: 1, Outlasts: true}
}

// spreadOver shares the connections out among nodes.
func (d deployment) spreadOver(nodes []*process.Server, keys, pipeline int) (traffic []load.Traffic) {
	for i, node := range nodes {
		traffic = append(traffic, load.Traffic{
			Call: d.call.Call, Keys: load.RandomKeys(keys), Pipeline: pipeline, Addr: node.Addr,
			Connections: (cmp.Or(d.connections, connections) + i) / len(nodes),
		})
	}
	return traffic
}

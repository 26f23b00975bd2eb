package harness

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/protocol"
)

// SteadyLeaders is the election timeout of a Cluster's nodes, unless a test gives another. With the
// default timeout, a busy machine can delay a leader for long enough to have it replaced in mid-test.
// A leader that is killed is still replaced at once.
const SteadyLeaders = "--election-timeout=1s"

// A Cluster is Sluice processes on loopback, named a, b, c and so on.
type Cluster struct {
	Nodes []*Node
	// Setup has the flags and variables that all nodes share. Each also gets its own name, addresses and folder.
	Setup Options
	// Login is the command that the harness sends before it asks for the status, if the nodes need a password.
	Login []string
	t     testing.TB
}

// NewCluster founds a cluster of count nodes with flags, and waits until its leaders are where
// they will stay.
func NewCluster(t testing.TB, count int, flags ...string) *Cluster {
	t.Helper()
	c := PlanCluster(t, count, Options{Args: flags})
	c.Start()
	c.SpreadLeaders()
	return c
}

// PlanCluster returns a cluster that has not started, so that its nodes' options may still change.
func PlanCluster(t testing.TB, count int, setup Options) *Cluster {
	t.Helper()
	c := &Cluster{Setup: setup, t: t}
	var peers []string
	for range count {
		n := c.addNode()
		peers = append(peers, n.Name+"="+n.PeerAddress)
	}
	for _, n := range c.Nodes {
		n.Options.Args = append(n.Options.Args, "--peers", strings.Join(peers, ","))
	}
	return c
}

// addNode gives the cluster one more node, which has not started.
func (c *Cluster) addNode() *Node {
	n := &Node{Name: string(rune('a' + len(c.Nodes))), PeerAddress: LastingAddress(c.t), t: c.t}
	n.Options = Options{
		Args: slices.Concat([]string{"serve", "--node", n.Name, "--listen", LastingAddress(c.t), SteadyLeaders}, c.Setup.Args),
		Env:  slices.Clone(c.Setup.Env), Dir: QuickFolder(c.t),
	}
	c.Nodes = append(c.Nodes, n)
	return n
}

// Start starts the nodes that are not running, all at once, and waits until the cluster has settled.
func (c *Cluster) Start() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Running() {
			n.Launch()
		}
	}
	for _, n := range c.Nodes {
		n.AwaitServing()
	}
	c.AwaitSettled()
}

// Join starts one more node, and waits until it serves. Its replicas may still be on their way.
func (c *Cluster) Join(flags ...string) *Node {
	c.t.Helper()
	member, n := c.Running()[0], c.addNode()
	n.Options.Args = slices.Concat(n.Options.Args, []string{"--peer-listen", n.PeerAddress, "--join", member.PeerAddress}, flags)
	n.Start()
	return n
}

// Running returns the nodes that have started and have not exited.
func (c *Cluster) Running() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Running() })
}

// Status returns the cluster as a node sees it.
func (c *Cluster) Status(n *Node) (topology command.Topology) {
	c.t.Helper()
	reply := c.ask(n, "CLUSTER", "STATUS")
	require.NoError(c.t, json.Unmarshal([]byte(reply.Text), &topology), "CLUSTER STATUS gave %v", reply)
	return topology
}

func (c *Cluster) ask(n *Node, args ...string) Reply {
	c.t.Helper()
	client := n.Dial(c.t)
	defer client.Close()
	if c.Login != nil {
		client.Do(c.Login...)
	}
	return client.Do(args...)
}

// AwaitLeaders waits until the running nodes agree on a running leader for each group, and returns
// the leaders in the order of their slots. It asks every running node, so none may be frozen.
func (c *Cluster) AwaitLeaders() (leaders []*Node) {
	c.t.Helper()
	Eventually(c.t, "the nodes agree on all leaders", func() bool {
		running := c.Running()
		leaders = c.leadersSeenBy(running[0])
		return !slices.Contains(leaders, nil) &&
			!slices.ContainsFunc(running[1:], func(n *Node) bool { return !slices.Equal(leaders, c.leadersSeenBy(n)) })
	})
	return leaders
}

// leadersSeenBy returns the leader of each group as one node sees it, or nil where that is no running node.
func (c *Cluster) leadersSeenBy(observer *Node) []*Node {
	topology, running := c.Status(observer), make(map[string]*Node)
	for _, member := range topology.Nodes {
		for _, n := range c.Running() {
			if n.Name == member.Name && n.Address == member.Address {
				running[member.ID] = n
			}
		}
	}
	leaders := make([]*Node, len(topology.Groups()))
	for i, group := range topology.Groups() {
		// A node learns the leader's name a moment before it gets the leader's report of the replicas.
		if len(group.Replicas) > 0 {
			leaders[i] = running[group.Leader]
		}
	}
	return leaders
}

// AwaitSettled waits until each group has a leader, and its replicas are where they belong.
func (c *Cluster) AwaitSettled() {
	c.t.Helper()
	c.AwaitLeaders()
	Eventually(c.t, "no shard is moving", func() bool {
		return !slices.ContainsFunc(c.Status(c.Running()[0]).Shards, func(s command.ClusterShard) bool { return s.Moving })
	})
	c.AwaitLeaders()
}

// SpreadLeaders moves the leaders to where they will stay while no node comes or goes.
func (c *Cluster) SpreadLeaders() {
	c.t.Helper()
	Eventually(c.t, "the leaders are spread", func() bool {
		for _, n := range c.Running() {
			topology := c.Status(n)
			unsettled := slices.ContainsFunc(topology.Shards, func(s command.ClusterShard) bool { return !s.Settled() })
			seenUp := slices.DeleteFunc(topology.Nodes, func(n command.ClusterNode) bool { return !n.Up })
			if unsettled || len(seenUp) != len(c.Running()) {
				c.ask(n, "CLUSTER", "REBALANCE")
				time.Sleep(50 * time.Millisecond)
				return false
			}
		}
		return true
	})
}

// Leader returns the node that leads a group, given by its place in the order of the slots.
func (c *Cluster) Leader(group int) *Node {
	c.t.Helper()
	return c.AwaitLeaders()[group]
}

// Follower returns a running node that does not lead that group.
func (c *Cluster) Follower(group int) *Node {
	c.t.Helper()
	leader, running := c.Leader(group), c.Running()
	return running[slices.IndexFunc(running, func(n *Node) bool { return n != leader })]
}

// Addresses returns the RESP addresses of the running nodes.
func (c *Cluster) Addresses() (addresses []string) {
	for _, n := range c.Running() {
		addresses = append(addresses, n.Address)
	}
	return addresses
}

// KeyOn returns a key that starts with prefix, and that lies on the given shard if the slots are
// divided among that many shards.
func KeyOn(shard, shards int, prefix string) string {
	for i := 0; ; i++ {
		if key := prefix + ":" + strconv.Itoa(i); protocol.ShardOf([]byte(key), shards) == shard {
			return key
		}
	}
}

package harness

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"syscall"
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
	// Setup is what each node is started with, beside its own name, addresses and folder.
	Setup Options
	// Login is the command that a connection needs before it may ask for the status, if any.
	Login []string
	t     testing.TB
}

// A Node keeps its addresses and its data through restarts. Process is its latest run.
type Node struct {
	*Process
	Name, PeerAddress string
	// Options are those of its next Start.
	Options Options
	t       testing.TB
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
		n := c.plan()
		peers = append(peers, n.Name+"="+n.PeerAddress)
	}
	for _, n := range c.Nodes {
		n.Options.Args = append(n.Options.Args, "--peers", strings.Join(peers, ","))
	}
	return c
}

func (c *Cluster) plan() *Node {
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

// Join starts one more node, and waits until it serves, but not for its replicas.
func (c *Cluster) Join(flags ...string) *Node {
	c.t.Helper()
	member, n := c.Running()[0], c.plan()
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

// AwaitLeaders waits until the running nodes agree on a running leader for
// each group, and returns these in the order of their slots. No node may be paused.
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
	for i, shard := range topology.Groups() {
		// The leader's report, which has the replicas, comes a moment after its name.
		if len(shard.Replicas) > 0 {
			leaders[i] = running[shard.Leader]
		}
	}
	return leaders
}

// AwaitSettled waits until each shard has a leader, and its replicas where they belong.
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
			if slices.ContainsFunc(topology.Shards, func(s command.ClusterShard) bool { return !s.Settled() }) ||
				len(slices.DeleteFunc(topology.Nodes, func(n command.ClusterNode) bool { return !n.Up })) != len(c.Running()) {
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

// KeyOn returns a key with a prefix that lies on one of so many shards.
func KeyOn(shard, shards int, prefix string) string {
	for i := 0; ; i++ {
		if key := prefix + ":" + strconv.Itoa(i); protocol.ShardOf([]byte(key), shards) == shard {
			return key
		}
	}
}

// Running reports whether the node has started and has not exited.
func (n *Node) Running() bool { return n.Process != nil && !n.Exited() }

// Start starts a node that is not running, and waits until it serves.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.AwaitServing()
}

// Launch is Start without the wait.
func (n *Node) Launch() {
	n.t.Helper()
	n.Process = Start(n.t, Binary(n.t), n.Options)
}

// AwaitServing waits until the node takes clients.
func (n *Node) AwaitServing() {
	n.t.Helper()
	match := n.AwaitLog(`msg=serving address=(\S+)\s`)
	require.NotNil(n.t, match, "node %s exited before it served", n.Name)
	n.Address = match[1]
}

// Stop ends the node in good order. Kill ends it as a crash would.
func (n *Node) Stop() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	require.Zero(n.t, n.Wait(), "the exit code of node %s", n.Name)
}

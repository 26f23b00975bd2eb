package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/protocol"
)

// A Cluster is a node's cluster, as commands see it. Only spread handlers may
// call the methods after Layout, which wait for other nodes.
type Cluster interface {
	Topology() Topology
	Scans() Scans
	// Release sends requests whose answers no one waits for.
	Release(requests []Request)
	Layout() *Layout

	// Run answers requests. Those for one group run in order.
	Run(requests []Request)
	RemoveNode(name string) error
	// Split returns the number of the new group.
	Split(group int) (int, error)
	// These go to all nodes that are up.
	Rebalance()
	ForgetEvaluatedScripts()
}

// Mode returns the kind of server that INFO and HELLO name. Some clients take
// "cluster" to mean that a call's keys must share a slot, and with one group they need not.
func Mode(cluster Cluster) string {
	if cluster == nil || len(cluster.Layout().Groups) == 1 {
		return "standalone"
	}
	return "cluster"
}

var clusterCommands = []*Spec{
	{Name: "cluster", Arity: -2, Summary: "Describes and changes the cluster.", subcommands: []*Spec{
		{Name: "cluster|info", Arity: 2, openTo: anyone, run: withTopology(clusterInfo), Summary: "Returns the cluster's state."},
		{Name: "cluster|slots", Arity: 2, openTo: anyone, run: readingMap(clusterSlots), Summary: "Returns the leader of each run of slots."},
		{Name: "cluster|shards", Arity: 2, openTo: anyone, run: readingMap(clusterShards), Summary: "Returns the slots of each leader."},
		{Name: "cluster|nodes", Arity: 2, openTo: anyone, run: unlessProbing(readingMap(clusterNodes)), Summary: "Returns a line for each node."},
		{Name: "cluster|myid", Arity: 2, openTo: anyone, run: withTopology(clusterMyID), Summary: "Returns this node's ID."},
		{Name: "cluster|keyslot", Syntax: "key", Arity: 3, openTo: anyone, run: clusterKeySlot, Summary: "Returns a key's slot."},
		{Name: "cluster|status", Arity: 2, openTo: anyone, run: withTopology(clusterStatus), Summary: "Returns nodes, shards, leaders and lag, as JSON."},
		order("remove", "name", 3, removeNode, "Starts to move a node's replicas away, and then drops it."),
		order("rebalance", "", 2, rebalance, "Spreads the leaders now."),
		order("split", "group", 3, splitGroup, "Starts to make half of a group's shards a new group, and returns its number."),
	}},
	{Name: "readonly", Arity: 1, openTo: anyone, run: acceptInCluster, Summary: "Has no effect: all reads go to the leader."},
	{Name: "readwrite", Arity: 1, openTo: anyone, run: acceptInCluster, Summary: "Has no effect."},
	{Name: "wait", Syntax: "numreplicas timeout", Arity: 3, openTo: anyone, run: wait, Summary: "Returns how many other nodes are sure to have every acknowledged write."},
}

// Clients tell a lone node by these words.
func noCluster(*Context) error { return errors.New("ERR This instance has cluster support disabled") }

func inCluster(run func(*Context) error) func(*Context) error {
	return func(c *Context) error {
		if c.Cluster == nil {
			return noCluster(c)
		}
		return run(c)
	}
}

func withTopology(reply func(*Context, Topology)) func(*Context) error {
	return inCluster(func(c *Context) error {
		reply(c, c.Cluster.Topology())
		return nil
	})
}

func unlessProbing(run func(*Context) error) func(*Context) error {
	return inCluster(func(c *Context) error {
		if err := c.Session.probe.checkNodes(c.Cluster); err != nil {
			return err
		}
		return run(c)
	})
}

func acceptInCluster(c *Context) error {
	if c.Cluster == nil {
		return noCluster(c)
	}
	c.Reply.OK()
	return nil
}

func clusterKeySlot(c *Context) error {
	if c.Cluster == nil {
		return noCluster(c)
	}
	c.Reply.Int(int64(protocol.Slot(c.args[2])))
	return nil
}

func clusterMyID(c *Context, t Topology) { c.Reply.String(t.self().redisID()) }

func clusterStatus(c *Context, t Topology) {
	text, _ := json.Marshal(t) // it has only strings, numbers and booleans
	c.Reply.Bulk(text)
}

func clusterInfo(c *Context, t Topology) {
	state, led, epoch := "ok", 0, uint64(0)
	for _, shard := range t.Groups() {
		if epoch += shard.Term; shard.Leader == "" {
			state = "fail"
		} else {
			led += shard.LastSlot - shard.FirstSlot + 1
		}
	}
	c.Reply.Text(fmt.Sprintf("cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%d\r\ncluster_slots_pfail:0\r\n"+
		"cluster_slots_fail:%d\r\ncluster_known_nodes:%d\r\ncluster_size:%d\r\ncluster_current_epoch:%d\r\ncluster_my_epoch:%[7]d\r\n",
		state, protocol.Slots, led, protocol.Slots-led, len(t.Nodes), len(t.leaders()), epoch))
}

func clusterSlots(c *Context, t Topology) {
	ownerOf := make(map[int]ClusterNode)
	for _, owner := range t.owners() {
		for _, group := range owner.shards {
			ownerOf[group.Group] = owner.ClusterNode
		}
	}
	groups := slices.DeleteFunc(t.Groups(), func(g ClusterShard) bool { return ownerOf[g.Group].ID == "" })
	c.Reply.Array(len(groups))
	for _, shard := range groups {
		nodes := append([]ClusterNode{ownerOf[shard.Group]}, t.standbys(shard)...)
		c.Reply.Array(2 + len(nodes))
		c.Reply.Int(int64(shard.FirstSlot))
		c.Reply.Int(int64(shard.LastSlot))
		for _, node := range nodes {
			host, port := node.hostPort()
			c.Reply.Array(4)
			c.Reply.String(host)
			c.Reply.Int(port)
			c.Reply.String(node.redisID())
			c.Reply.Map(0)
		}
	}
}

func clusterShards(c *Context, t Topology) {
	leaders := t.leaders()
	c.Reply.Array(len(leaders))
	for _, leader := range leaders {
		c.Reply.Map(2)
		c.Reply.String("slots")
		c.Reply.Array(2 * len(leader.shards))
		for _, shard := range leader.shards {
			c.Reply.Int(int64(shard.FirstSlot))
			c.Reply.Int(int64(shard.LastSlot))
		}
		standbys := t.standbys(leader.shards...)
		c.Reply.String("nodes")
		c.Reply.Array(1 + len(standbys))
		c.replyShardNode(leader.ClusterNode, "master")
		for _, node := range standbys {
			c.replyShardNode(node, "replica")
		}
	}
}

func (c *Context) replyShardNode(node ClusterNode, role string) {
	host, port := node.hostPort()
	c.Reply.Map(7)
	c.replyStrings("id", node.redisID(), "port")
	c.Reply.Int(port)
	c.replyStrings("ip", host, "endpoint", host, "role", role, "replication-offset")
	c.Reply.Int(0)
	c.replyStrings("health", "online")
}

func clusterNodes(c *Context, t Topology) {
	var text strings.Builder
	for _, owner := range t.owners() {
		flags, primary, link := "master", "-", "connected"
		if leader, follows := t.primaryOf(owner); follows {
			flags, primary = "slave", leader.redisID()
		}
		switch {
		case owner.Self:
			flags = "myself," + flags
		case owner.Address == "":
			flags, link = flags+",fail,noaddr", "disconnected"
		case !owner.Up:
			flags, link = flags+",fail", "disconnected"
		}
		host, port := owner.hostPort()
		_, peerPort, _ := net.SplitHostPort(owner.PeerAddress)
		fmt.Fprintf(&text, "%s %s:%d@%s %s %s 0 0 0 %s", owner.redisID(), host, port, peerPort, flags, primary, link)
		for _, shard := range owner.shards {
			fmt.Fprintf(&text, " %d-%d", shard.FirstSlot, shard.LastSlot)
		}
		text.WriteString("\n")
	}
	c.Reply.Text(text.String())
}

func wait(c *Context) error {
	for _, arg := range c.args[1:] {
		if _, err := parseInt(arg); err != nil {
			return err
		}
	}
	var others int
	if c.Cluster != nil {
		if t := c.Cluster.Topology(); !t.AckLeader {
			others = len(t.Nodes) / 2
			for _, shard := range t.Shards {
				others = min(others, len(shard.Replicas)/2)
			}
		}
	}
	c.Reply.Int(int64(others))
	return nil
}

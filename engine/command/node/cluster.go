package node

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/protocol"
)

var clusterCommands = []*command.Spec{
	{Name: "cluster", Arity: -2, Summary: "Describes and changes the cluster.", Subcommands: []*command.Spec{
		{Name: "cluster|info", Arity: 2, OpenTo: command.Anyone, Run: withTopology(clusterInfo), Summary: "Returns the cluster's state."},
		{Name: "cluster|slots", Arity: 2, OpenTo: command.Anyone, Run: withTopology(clusterSlots), Summary: "Returns the leader of each run of slots."},
		{Name: "cluster|shards", Arity: 2, OpenTo: command.Anyone, Run: withTopology(clusterShards), Summary: "Returns the slots of each leader."},
		{Name: "cluster|nodes", Arity: 2, OpenTo: command.Anyone, Run: unlessProbing(withTopology(clusterNodes)), Summary: "Returns a line for each node."},
		{Name: "cluster|myid", Arity: 2, OpenTo: command.Anyone, Run: withTopology(clusterMyID), Summary: "Returns this node's ID."},
		{Name: "cluster|keyslot", Syntax: "key", Arity: 3, OpenTo: command.Anyone, Run: clusterKeySlot, Summary: "Returns a key's slot."},
		{Name: "cluster|status", Arity: 2, OpenTo: command.Anyone, Run: withTopology(clusterStatus), Summary: "Returns nodes, shards, leaders and lag, as JSON."},
		adminSubcommand("remove", "name", 3, removeNode, "Starts to move a node's replicas away, and then drops it."),
		adminSubcommand("rebalance", "", 2, rebalance, "Spreads the leaders now."),
		adminSubcommand("split", "group", 3, splitGroup, "Starts to make half of a group's shards a new group, and returns its number."),
	}},
	{Name: "readonly", Arity: 1, OpenTo: command.Anyone, Run: acceptInCluster, Summary: "Has no effect: all reads go to the leader."},
	{Name: "readwrite", Arity: 1, OpenTo: command.Anyone, Run: acceptInCluster, Summary: "Has no effect."},
	{Name: "wait", Syntax: "numreplicas timeout", Arity: 3, OpenTo: command.Anyone, Run: wait, Summary: "Returns how many other nodes are sure to have every acknowledged write."},
}

func withTopology(reply func(*command.Context, command.Topology)) func(*command.Context) error {
	return command.InCluster(func(c *command.Context) error {
		reply(c, c.Cluster.Topology())
		return nil
	})
}

func unlessProbing(run func(*command.Context) error) func(*command.Context) error {
	return command.InCluster(func(c *command.Context) error {
		if err := c.Session.Handshake.CheckNodes(c.Cluster); err != nil {
			return err
		}
		return run(c)
	})
}

func acceptInCluster(c *command.Context) error {
	if c.Cluster == nil {
		return command.RefuseWithoutCluster(c)
	}
	c.Reply.OK()
	return nil
}

func clusterKeySlot(c *command.Context) error {
	if c.Cluster == nil {
		return command.RefuseWithoutCluster(c)
	}
	c.Reply.Int(int64(protocol.Slot(c.Args[2])))
	return nil
}

func clusterMyID(c *command.Context, t command.Topology) { c.Reply.String(redisID(t.Self())) }

func clusterStatus(c *command.Context, t command.Topology) {
	text, _ := json.Marshal(t) // it has only strings, numbers and booleans
	c.Reply.Bulk(text)
}

func clusterInfo(c *command.Context, t command.Topology) {
	state, led, epoch := "ok", 0, uint64(0)
	for _, shard := range t.Groups() {
		epoch += shard.Term
		if shard.Leader == "" {
			state = "fail"
		} else {
			led += shard.LastSlot - shard.FirstSlot + 1
		}
	}
	c.Reply.Text(fmt.Sprintf("cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%d\r\ncluster_slots_pfail:0\r\n"+
		"cluster_slots_fail:%d\r\ncluster_known_nodes:%d\r\ncluster_size:%d\r\ncluster_current_epoch:%d\r\ncluster_my_epoch:%[7]d\r\n",
		state, protocol.Slots, led, protocol.Slots-led, len(t.Nodes), len(t.SlotLeaders()), epoch))
}

func clusterSlots(c *command.Context, t command.Topology) {
	ownerOf := make(map[int]command.ClusterNode)
	for _, owner := range t.SlotOwners() {
		for _, group := range owner.Groups {
			ownerOf[group.Group] = owner.ClusterNode
		}
	}
	groups := slices.DeleteFunc(t.Groups(), func(g command.ClusterShard) bool { return ownerOf[g.Group].ID == "" })
	c.Reply.Array(len(groups))
	for _, shard := range groups {
		nodes := append([]command.ClusterNode{ownerOf[shard.Group]}, t.Standbys(shard)...)
		c.Reply.Array(2 + len(nodes))
		c.Reply.Int(int64(shard.FirstSlot))
		c.Reply.Int(int64(shard.LastSlot))
		for _, node := range nodes {
			host, port := node.HostPort()
			c.Reply.Array(4)
			c.Reply.String(host)
			c.Reply.Int(port)
			c.Reply.String(redisID(node))
			c.Reply.Map(0)
		}
	}
}

func clusterShards(c *command.Context, t command.Topology) {
	leaders := t.SlotLeaders()
	c.Reply.Array(len(leaders))
	for _, leader := range leaders {
		c.Reply.Map(2)
		c.Reply.String("slots")
		c.Reply.Array(2 * len(leader.Groups))
		for _, shard := range leader.Groups {
			c.Reply.Int(int64(shard.FirstSlot))
			c.Reply.Int(int64(shard.LastSlot))
		}
		standbys := t.Standbys(leader.Groups...)
		c.Reply.String("nodes")
		c.Reply.Array(1 + len(standbys))
		replyShardNode(c, leader.ClusterNode, "master")
		for _, node := range standbys {
			replyShardNode(c, node, "replica")
		}
	}
}

func replyShardNode(c *command.Context, node command.ClusterNode, role string) {
	host, port := node.HostPort()
	c.Reply.Map(7)
	c.ReplyStrings("id", redisID(node), "port")
	c.Reply.Int(port)
	c.ReplyStrings("ip", host, "endpoint", host, "role", role, "replication-offset")
	c.Reply.Int(0)
	c.ReplyStrings("health", "online")
}

func clusterNodes(c *command.Context, t command.Topology) {
	var text strings.Builder
	for _, owner := range t.SlotOwners() {
		flags, primary, link := "master", "-", "connected"
		if leader, follows := t.PrimaryOf(owner); follows {
			flags, primary = "slave", redisID(leader)
		}
		switch {
		case owner.Self:
			flags = "myself," + flags
		case owner.Address == "":
			flags, link = flags+",fail,noaddr", "disconnected"
		case !owner.Up:
			flags, link = flags+",fail", "disconnected"
		}
		host, port := owner.HostPort()
		_, peerPort, _ := net.SplitHostPort(owner.PeerAddress)
		fmt.Fprintf(&text, "%s %s:%d@%s %s %s 0 0 0 %s", redisID(owner.ClusterNode), host, port, peerPort, flags, primary, link)
		for _, shard := range owner.Groups {
			fmt.Fprintf(&text, " %d-%d", shard.FirstSlot, shard.LastSlot)
		}
		text.WriteString("\n")
	}
	c.Reply.Text(text.String())
}

func wait(c *command.Context) error {
	for _, arg := range c.Args[1:] {
		if _, err := command.ParseInt(arg); err != nil {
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

// redisID has the form that Redis's clients expect.
func redisID(n command.ClusterNode) string { return fmt.Sprintf("%x", sha1.Sum([]byte(n.ID))) }

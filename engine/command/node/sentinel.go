package node

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluicedb/sluice/engine/command"
)

// Every node of a cluster is also a sentinel, which watches one master: the leader
// of the first group. All other nodes are its replicas, and each other's fellow
// sentinels. That serves clients with several groups too, since any node forwards any call.

var sentinelCommands = []*command.Spec{
	{Name: "sentinel", Arity: -2, Summary: "Tells a Sentinel client where the leader is.", Subcommands: []*command.Spec{
		{Name: "sentinel|get-master-addr-by-name", Syntax: "name", Arity: 3, Flags: command.NoScript, OpenTo: command.Anyone, Run: masterAddress, Summary: "Returns the leader's host and port."},
		{Name: "sentinel|masters", Arity: 2, Flags: command.NoScript, OpenTo: command.Anyone, Run: listMasters, Summary: "Describes the leader, in a list of one."},
		{Name: "sentinel|master", Syntax: "name", Arity: 3, Flags: command.NoScript, OpenTo: command.Anyone, Run: ofMaster(replyMaster), Summary: "Describes the leader."},
		{Name: "sentinel|replicas", Syntax: "name", Arity: 3, Flags: command.NoScript, OpenTo: command.Anyone, Run: ofMaster(replyReplicas), Summary: "Describes all nodes but the leader."},
		{Name: "sentinel|slaves", Syntax: "name", Arity: 3, Flags: command.NoScript, OpenTo: command.Anyone, Run: ofMaster(replyReplicas), Summary: "Is the older name of REPLICAS."},
		{Name: "sentinel|sentinels", Syntax: "name", Arity: 3, Flags: command.NoScript, OpenTo: command.Anyone, Run: ofMaster(replySentinels), Summary: "Describes all nodes but this one."},
	}},
	{Name: "role", Arity: 1, Flags: command.NoScript, OpenTo: command.Anyone, Run: role, Summary: "Tells whether this node is the leader, or else which one is."},
}

var errNoSentinel = errors.New("ERR SENTINEL needs a cluster: a lone node has no failover to follow, so connect to it as to a single Redis")

func masterAddress(c *command.Context) error {
	if c.Cluster == nil {
		return errNoSentinel
	}
	// A node that knows no leader may be cut off, and the client should ask the next one.
	if master := c.Cluster.Topology().Master(); master.ID == "" || string(c.Args[2]) != c.Host.SentinelName() {
		c.Reply.NullArray()
	} else {
		c.Reply.Array(2)
		c.ReplyStrings(master.HostPortText())
	}
	return nil
}

func listMasters(c *command.Context) error {
	if c.Cluster == nil {
		return errNoSentinel
	}
	if err := c.Session.Handshake.CheckMasters(); err != nil {
		return err
	}
	c.Reply.Array(1)
	replyMaster(c, c.Cluster.Topology())
	return nil
}

// ofMaster returns the handler of a subcommand whose argument is the master's name.
func ofMaster(reply func(*command.Context, command.Topology)) func(*command.Context) error {
	return func(c *command.Context) error {
		if c.Cluster == nil {
			return errNoSentinel
		}
		if name := c.Host.SentinelName(); string(c.Args[2]) != name {
			return fmt.Errorf("ERR No such master with that name; this node's --sentinel-name is '%s'", name)
		}
		reply(c, c.Cluster.Topology())
		return nil
	}
}

func replyMaster(c *command.Context, t command.Topology) {
	master := t.Master()
	replyInstance(c, master, c.Host.SentinelName(), "master",
		"config-epoch", strconv.FormatUint(t.Shards[0].Term, 10),
		"num-slaves", strconv.Itoa(len(t.NodesBeside(master))),
		"num-other-sentinels", strconv.Itoa(len(t.NodesBeside(t.Self()))),
		"quorum", strconv.Itoa(len(t.Shards[0].Replicas)/2+1))
}

func replyReplicas(c *command.Context, t command.Topology) {
	master := t.Master()
	host, port := master.HostPortText()
	replicas, link := t.NodesBeside(master), "ok"
	if master.ID == "" {
		link = "err"
	}
	c.Reply.Array(len(replicas))
	for _, node := range replicas {
		replyInstance(c, node, node.Address, "slave", "master-host", host, "master-port", port, "master-link-status", link)
	}
}

func replySentinels(c *command.Context, t command.Topology) {
	others := t.NodesBeside(t.Self())
	c.Reply.Array(len(others))
	for _, node := range others {
		replyInstance(c, node, redisID(node), "sentinel")
	}
}

// replyInstance describes a node in one of its roles. more has further fields, each before its value.
func replyInstance(c *command.Context, node command.ClusterNode, name, role string, more ...string) {
	host, port := node.HostPortText()
	flags := role
	if !node.Up {
		flags = "s_down," + role + ",disconnected"
	}
	fields := append([]string{"name", name, "ip", host, "port", port, "runid", redisID(node), "flags", flags}, more...)
	c.Reply.Map(len(fields) / 2)
	c.ReplyStrings(fields...)
}

// role answers ROLE. It gives every replication offset as 0, since no replica ever answers from an
// older state.
func role(c *command.Context) error {
	var replicas []command.ClusterNode
	if c.Cluster != nil {
		t := c.Cluster.Topology()
		master := t.Master()
		if !master.Self {
			replyReplicaRole(c, master)
			return nil
		}
		replicas = slices.DeleteFunc(t.NodesBeside(master), func(n command.ClusterNode) bool { return !n.Up })
	}
	c.Reply.Array(3)
	c.Reply.String("master")
	c.Reply.Int(0)
	c.Reply.Array(len(replicas))
	for _, node := range replicas {
		c.Reply.Array(3)
		c.ReplyStrings(node.HostPortText())
		c.Reply.String("0")
	}
	return nil
}

func replyReplicaRole(c *command.Context, master command.ClusterNode) {
	host, port := master.HostPort()
	state := "connected"
	if master.ID == "" {
		state = "connect"
	}
	c.Reply.Array(5)
	c.ReplyStrings("slave", host)
	c.Reply.Int(port)
	c.Reply.String(state)
	c.Reply.Int(0)
}

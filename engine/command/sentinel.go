package command

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Every node of a cluster is also a sentinel, which watches one master: the leader
// of the first group. All other nodes are its replicas, and each other's fellow
// sentinels. That serves clients with several groups too, since any node forwards any call.

var sentinelCommands = []*Spec{
	{Name: "sentinel", Arity: -2, Summary: "Tells a Sentinel client where the leader is.", subcommands: []*Spec{
		{Name: "sentinel|get-master-addr-by-name", Syntax: "name", Arity: 3, Flags: NoScript, openTo: anyone, run: masterAddress, Summary: "Returns the leader's host and port."},
		{Name: "sentinel|masters", Arity: 2, Flags: NoScript, openTo: anyone, run: listMasters, Summary: "Describes the leader, in a list of one."},
		{Name: "sentinel|master", Syntax: "name", Arity: 3, Flags: NoScript, openTo: anyone, run: ofMaster(replyMaster), Summary: "Describes the leader."},
		{Name: "sentinel|replicas", Syntax: "name", Arity: 3, Flags: NoScript, openTo: anyone, run: ofMaster(replyReplicas), Summary: "Describes all nodes but the leader."},
		{Name: "sentinel|slaves", Syntax: "name", Arity: 3, Flags: NoScript, openTo: anyone, run: ofMaster(replyReplicas), Summary: "Is the older name of REPLICAS."},
		{Name: "sentinel|sentinels", Syntax: "name", Arity: 3, Flags: NoScript, openTo: anyone, run: ofMaster(replySentinels), Summary: "Describes all nodes but this one."},
	}},
	{Name: "role", Arity: 1, Flags: NoScript, openTo: anyone, run: role, Summary: "Tells whether this node is the leader, or else which one is."},
}

// The channels on which a node announces a new leader. No client may publish on
// them, for it could send all Sentinel clients to an address of its choice.
const (
	switchMasterChannel = "+switch-master"
	newReplicaChannel   = "+slave"
)

func isSentinelChannel(name []byte) bool {
	return string(name) == switchMasterChannel || string(name) == newReplicaChannel
}

// sentinelTopics are what Sentinel clients subscribe to. All but the first two are events that never come.
var sentinelTopics = []string{switchMasterChannel, newReplicaChannel, "switch-master", "+slave-reconf-done", "+sentinel", "[-+]sdown", "[-+]odown"}

// followsFailovers reports whether a call subscribes to nothing else, which any user may do.
func (s *Spec) followsFailovers(args [][]byte) bool {
	return s.Flags&whileSubscribed != 0 && s.Channels.First != 0 &&
		!slices.ContainsFunc(args[s.Channels.First:], func(name []byte) bool { return !slices.Contains(sentinelTopics, string(name)) })
}

var errNoSentinel = errors.New("ERR SENTINEL needs a cluster: a lone node has no failover to follow, so connect to it as to a single Redis")

// Master returns the leader of the first group, or the zero node if none is known.
func (t Topology) Master() ClusterNode {
	for _, node := range t.Nodes {
		if node.ID == t.Shards[0].Leader && node.Address != "" {
			return node
		}
	}
	return ClusterNode{}
}

// nodesBeside returns the members that clients can be sent to, but for one.
func (t Topology) nodesBeside(except ClusterNode) []ClusterNode {
	return slices.DeleteFunc(slices.Clone(t.Nodes), func(n ClusterNode) bool { return n.ID == except.ID || n.Address == "" || n.Leaving })
}

// FailoverMessages returns what a sentinel publishes once the master is no longer
// the former one. Most clients listen for the first, but node-redis only for the others.
func (t Topology) FailoverMessages(name string, former ClusterNode) []Message {
	master := t.Master()
	messages := []Message{{Channel: switchMasterChannel, Payload: fmt.Sprintf("%s %s %s", name, former.spacedAddress(), master.spacedAddress())}}
	for _, node := range t.nodesBeside(master) {
		payload := fmt.Sprintf("slave %s %s @ %s %s", node.Address, node.spacedAddress(), name, master.spacedAddress())
		messages = append(messages, Message{Channel: newReplicaChannel, Payload: payload})
	}
	return messages
}

func (n ClusterNode) hostPortText() (host, port string) {
	host, number := n.hostPort()
	return host, strconv.FormatInt(number, 10)
}

func (n ClusterNode) spacedAddress() string {
	host, port := n.hostPortText()
	return host + " " + port
}

func masterAddress(c *Context) error {
	if c.Cluster == nil {
		return errNoSentinel
	}
	// A node that knows no leader may be cut off, and the client should ask the next one.
	if master := c.Cluster.Topology().Master(); master.ID == "" || string(c.args[2]) != c.Host.SentinelName() {
		c.Reply.NullArray()
	} else {
		c.Reply.Array(2)
		c.replyStrings(master.hostPortText())
	}
	return nil
}

func listMasters(c *Context) error {
	if c.Cluster == nil {
		return errNoSentinel
	}
	if err := c.Session.probe.checkMasters(); err != nil {
		return err
	}
	c.Reply.Array(1)
	replyMaster(c, c.Cluster.Topology())
	return nil
}

// ofMaster returns the handler of a subcommand whose argument is the master's name.
func ofMaster(reply func(*Context, Topology)) func(*Context) error {
	return func(c *Context) error {
		if c.Cluster == nil {
			return errNoSentinel
		}
		if name := c.Host.SentinelName(); string(c.args[2]) != name {
			return fmt.Errorf("ERR No such master with that name; this node's --sentinel-name is '%s'", name)
		}
		reply(c, c.Cluster.Topology())
		return nil
	}
}

func replyMaster(c *Context, t Topology) {
	master := t.Master()
	c.replyInstance(master, c.Host.SentinelName(), "master",
		"config-epoch", strconv.FormatUint(t.Shards[0].Term, 10),
		"num-slaves", strconv.Itoa(len(t.nodesBeside(master))),
		"num-other-sentinels", strconv.Itoa(len(t.nodesBeside(t.self()))),
		"quorum", strconv.Itoa(len(t.Shards[0].Replicas)/2+1))
}

func replyReplicas(c *Context, t Topology) {
	master := t.Master()
	host, port := master.hostPortText()
	replicas, link := t.nodesBeside(master), "ok"
	if master.ID == "" {
		link = "err"
	}
	c.Reply.Array(len(replicas))
	for _, node := range replicas {
		c.replyInstance(node, node.Address, "slave", "master-host", host, "master-port", port, "master-link-status", link)
	}
}

func replySentinels(c *Context, t Topology) {
	others := t.nodesBeside(t.self())
	c.Reply.Array(len(others))
	for _, node := range others {
		c.replyInstance(node, node.redisID(), "sentinel")
	}
}

// replyInstance describes a node in one of its roles. more has further fields, each before its value.
func (c *Context) replyInstance(node ClusterNode, name, role string, more ...string) {
	host, port := node.hostPortText()
	flags := role
	if !node.Up {
		flags = "s_down," + role + ",disconnected"
	}
	fields := append([]string{"name", name, "ip", host, "port", port, "runid", node.redisID(), "flags", flags}, more...)
	c.Reply.Map(len(fields) / 2)
	c.replyStrings(fields...)
}

// role gives every offset as 0, since no replica ever answers from an older state.
func role(c *Context) error {
	var replicas []ClusterNode
	if c.Cluster != nil {
		t := c.Cluster.Topology()
		master := t.Master()
		if !master.Self {
			c.replyReplicaRole(master)
			return nil
		}
		replicas = slices.DeleteFunc(t.nodesBeside(master), func(n ClusterNode) bool { return !n.Up })
	}
	c.Reply.Array(3)
	c.Reply.String("master")
	c.Reply.Int(0)
	c.Reply.Array(len(replicas))
	for _, node := range replicas {
		c.Reply.Array(3)
		c.replyStrings(node.hostPortText())
		c.Reply.String("0")
	}
	return nil
}

func (c *Context) replyReplicaRole(master ClusterNode) {
	host, port := master.hostPort()
	state := "connected"
	if master.ID == "" {
		state = "connect"
	}
	c.Reply.Array(5)
	c.replyStrings("slave", host)
	c.Reply.Int(port)
	c.Reply.String(state)
	c.Reply.Int(0)
}

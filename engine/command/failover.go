package command

import (
	"fmt"
	"slices"
	"strconv"
)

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

// followsFailovers reports whether a call subscribes only to Sentinel's topics, which any user may do.
func (s *Spec) followsFailovers(args [][]byte) bool {
	return s.Flags&WhileSubscribed != 0 && s.Channels.First != 0 &&
		!slices.ContainsFunc(args[s.Channels.First:], func(name []byte) bool { return !slices.Contains(sentinelTopics, string(name)) })
}

// Master returns the leader of the first group, or the zero node if none is known.
func (t Topology) Master() ClusterNode {
	for _, node := range t.Nodes {
		if node.ID == t.Shards[0].Leader && node.Address != "" {
			return node
		}
	}
	return ClusterNode{}
}

// NodesBeside returns the members that clients can be sent to, but for one.
func (t Topology) NodesBeside(except ClusterNode) []ClusterNode {
	return slices.DeleteFunc(slices.Clone(t.Nodes), func(n ClusterNode) bool { return n.ID == except.ID || n.Address == "" || n.Leaving })
}

// FailoverMessages returns what a sentinel publishes once the master is no longer
// the former one. Most clients listen for the first, but node-redis only for the others.
func (t Topology) FailoverMessages(name string, former ClusterNode) []Message {
	master := t.Master()
	messages := []Message{{Channel: switchMasterChannel, Payload: fmt.Sprintf("%s %s %s", name, former.spacedAddress(), master.spacedAddress())}}
	for _, node := range t.NodesBeside(master) {
		payload := fmt.Sprintf("slave %s %s @ %s %s", node.Address, node.spacedAddress(), name, master.spacedAddress())
		messages = append(messages, Message{Channel: newReplicaChannel, Payload: payload})
	}
	return messages
}

// HostPortText is HostPort with the port as text.
func (n ClusterNode) HostPortText() (host, port string) {
	host, number := n.HostPort()
	return host, strconv.FormatInt(number, 10)
}

func (n ClusterNode) spacedAddress() string {
	host, port := n.HostPortText()
	return host + " " + port
}

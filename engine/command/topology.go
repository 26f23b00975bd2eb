package command

import (
	"net"
	"slices"
	"strconv"
)

// A Topology is a cluster as one node sees it.
type Topology struct {
	ID string `json:"id"`
	// AckLeader is set if replies do not wait for a majority.
	AckLeader bool           `json:"ack_leader"`
	Nodes     []ClusterNode  `json:"nodes"`
	Shards    []ClusterShard `json:"shards"`
}

// A ClusterNode is a member of a cluster.
type ClusterNode struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Address is where clients reach the node, or "" if it has not been heard from.
	Address     string `json:"address"`
	PeerAddress string `json:"peer_address"`
	Self        bool   `json:"self"`
	Up          bool   `json:"up"`
	Leaving     bool   `json:"leaving"`
	// Policies is the digest of the node's policies, or "" if it has none.
	Policies string `json:"policies"`
	// DiskFailure says why the node's replicas take no part, if they do not.
	DiskFailure string `json:"disk_failure,omitempty"`
	// Allowed and Denied are the decisions that the node has made since it started, as of a time on its own clock.
	Allowed         int64 `json:"allowed"`
	Denied          int64 `json:"denied"`
	CountedAtMillis int64 `json:"counted_at_ms"`
}

// A ClusterShard is a run of slots, and the nodes that keep it. All but its slots
// and its keys are the same for the shards of one group.
type ClusterShard struct {
	Number    int `json:"number"`
	Group     int `json:"group"`
	FirstSlot int `json:"first_slot"`
	LastSlot  int `json:"last_slot"`
	// Leader is a node's ID, or "".
	Leader string `json:"leader"`
	// Preferred is the node that will lead once the leaders are spread.
	Preferred string           `json:"preferred"`
	Term      uint64           `json:"term"`
	Keys      int              `json:"keys"`
	Replicas  []ClusterReplica `json:"replicas"`
	// Moving is set while the replicas are not where they belong.
	Moving bool `json:"moving"`
	// ClockOffsetMillis is how far the leader's wall clock is ahead of the shard's.
	ClockOffsetMillis int64 `json:"clock_offset_ms"`
}

// Settled reports whether the shard's replicas and its leader are where they belong.
func (s ClusterShard) Settled() bool { return !s.Moving && s.Leader != "" && s.Leader == s.Preferred }

// Groups returns each group as one shard, with the slots and keys of all that it has.
func (t Topology) Groups() (groups []ClusterShard) {
	for _, shard := range t.Shards {
		if last := len(groups) - 1; last >= 0 && groups[last].Group == shard.Group {
			groups[last].LastSlot = shard.LastSlot
			groups[last].Keys += shard.Keys
		} else {
			groups = append(groups, shard)
		}
	}
	return groups
}

// A ClusterReplica is one node's copy of a shard.
type ClusterReplica struct {
	Node  string `json:"node"`
	Voter bool   `json:"voter"`
	// Lag is in entries of the log, and is about 100 ms old.
	Lag uint64 `json:"lag"`
}

// HostPort splits the address that clients connect to.
func (n ClusterNode) HostPort() (host string, port int64) {
	host, digits, _ := net.SplitHostPort(n.Address)
	port, _ = strconv.ParseInt(digits, 10, 32)
	return host, port
}

// Self returns this node, or the zero node if it is not a member.
func (t Topology) Self() ClusterNode {
	if i := slices.IndexFunc(t.Nodes, func(n ClusterNode) bool { return n.Self }); i >= 0 {
		return t.Nodes[i]
	}
	return ClusterNode{}
}

func (n ClusterNode) holds(shard ClusterShard) bool {
	return slices.ContainsFunc(shard.Replicas, func(r ClusterReplica) bool { return r.Node == n.ID })
}

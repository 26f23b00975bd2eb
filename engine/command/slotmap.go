package command

import "slices"

// A SlotOwner is a node and the groups that clients should send to it.
type SlotOwner struct {
	ClusterNode
	Groups []ClusterShard
}

// fallbackOwner returns the node that is named for groups that have no leader, since
// clients give up on a map with holes. That is this node, which will forward their
// calls after the election, unless it has no majority. Then it is one of the nodes
// that this one cannot reach, for those may well be serving.
func (t Topology) fallbackOwner() ClusterNode {
	down := slices.DeleteFunc(slices.Clone(t.Nodes), func(n ClusterNode) bool { return n.Up })
	if 2*len(down) < len(t.Nodes) {
		return t.Self()
	}
	if i := slices.IndexFunc(down, func(n ClusterNode) bool { return n.Address != "" }); i >= 0 {
		return down[i]
	}
	return ClusterNode{}
}

// SlotOwners returns every node with the groups that clients should send to it.
func (t Topology) SlotOwners() (owners []SlotOwner) {
	standIn := t.fallbackOwner()
	for _, node := range t.Nodes {
		owner := SlotOwner{ClusterNode: node}
		for _, shard := range t.Groups() {
			if shard.Leader == node.ID || shard.Leader == "" && node.ID == standIn.ID {
				owner.Groups = append(owner.Groups, shard)
			}
		}
		owners = append(owners, owner)
	}
	return owners
}

// SlotLeaders returns the SlotOwners that have at least one group.
func (t Topology) SlotLeaders() []SlotOwner {
	return slices.DeleteFunc(t.SlotOwners(), func(owner SlotOwner) bool { return len(owner.Groups) == 0 })
}

// PrimaryOf returns the leader of a group that a node follows, if it leads none itself.
func (t Topology) PrimaryOf(node SlotOwner) (primary ClusterNode, follows bool) {
	for _, leader := range t.SlotLeaders() {
		if len(node.Groups) == 0 && slices.ContainsFunc(leader.Groups, node.holds) {
			return leader.ClusterNode, true
		}
	}
	return ClusterNode{}, false
}

// Standbys returns the nodes that lead nothing but hold one of these shards. A
// client must know of them to find its way after a failover. Nodes that lead
// some shard are never listed as replicas, since clients give a node one role.
func (t Topology) Standbys(shards ...ClusterShard) (nodes []ClusterNode) {
	for _, node := range t.SlotOwners() {
		if len(node.Groups) == 0 && node.Up && !node.Leaving && slices.ContainsFunc(shards, node.holds) {
			nodes = append(nodes, node.ClusterNode)
		}
	}
	return nodes
}

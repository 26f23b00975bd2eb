package raft

import (
	"slices"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/protocol"
)

// Topology returns the cluster as this node has last heard of it.
func (n *Node) Topology() command.Topology {
	p := n.plan(nil)
	topology := command.Topology{ID: n.identity.get().Cluster, AckLeader: n.config.AckLeader}
	for _, member := range p.roster.Members {
		seen := p.view[member.ID]
		topology.Nodes = append(topology.Nodes, command.ClusterNode{
			ID: member.ID, Name: member.Name, Address: seen.Advertise, PeerAddress: member.Address,
			Self: member.ID == n.ID(), Up: seen.up, Leaving: member.Leaving, Policies: seen.Policies, DiskFailure: seen.DiskFailure,
		})
	}
	preferred := p.preferredLeaders(0)
	for _, extent := range n.Layout().Groups {
		about, keys := p.describe(extent)
		if extent.Group < len(preferred) {
			about.Preferred = preferred[extent.Group]
		}
		for number := extent.First; number < extent.End; number++ {
			about.Number, about.Keys = number, 0
			about.FirstSlot, about.LastSlot = protocol.SlotsOf(number, n.shards.Len())
			if i := number - extent.First; i < len(keys) {
				about.Keys = keys[i]
			}
			topology.Shards = append(topology.Shards, about)
		}
	}
	return topology
}

// describe returns what all the shards of a group have in common, and the count of each one's keys.
func (p plan) describe(extent command.Extent) (about command.ClusterShard, keys []int) {
	about.Group = extent.Group
	if leader := p.node.Leader(extent.Group); p.view[leader].isSound() {
		about.Leader = leader
	}
	_, led := p.view.leader(extent.Group)
	about.Term, about.ClockOffsetMillis = led.Term, led.ClockOffset.Milliseconds()
	for _, id := range slices.Concat(led.Voters, led.Learners) {
		applied := p.view[id].Groups[extent.Group].Applied
		about.Replicas = append(about.Replicas, command.ClusterReplica{
			Node: id, Voter: slices.Contains(led.Voters, id), Lag: led.Applied - min(applied, led.Applied),
		})
	}
	wanted := p.wanted(extent.Group)
	misplaced := len(led.Learners) > 0 || len(led.Voters) != len(wanted) || slices.ContainsFunc(wanted, func(m Member) bool { return !led.has(m.ID) })
	splitting := slices.ContainsFunc(p.roster.Splits, func(s Split) bool { return extent.First < s.First && s.First < extent.End })
	about.Moving = led.Leading && misplaced || splitting
	return about, led.Keys
}

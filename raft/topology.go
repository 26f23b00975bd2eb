package raft

import (
	"slices"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/protocol"
)

// Topology returns the cluster as this node has last heard of it. Clients may ask for it very often, so
// the node renews its own report for them no more often than it would ask a peer for one.
func (n *Node) Topology() command.Topology {
	if n.peers.ownReportAge() >= leastPollGap {
		n.peers.noteOwnReport(n.report())
	}
	s := n.situation()
	topology := command.Topology{ID: n.identity.get().Cluster, AckLeader: n.config.AckLeader}
	for _, member := range s.roster.Members {
		seen := s.view[member.ID]
		topology.Nodes = append(topology.Nodes, command.ClusterNode{
			ID: member.ID, Name: member.Name, Address: seen.Advertise, PeerAddress: member.Address,
			Self: member.ID == n.ID(), Up: seen.up, Leaving: member.Leaving, Policies: seen.Policies, DiskFailure: seen.DiskFailure,
			Allowed: seen.Allowed, Denied: seen.Denied, CountedAtMillis: seen.Wall.Milliseconds(),
		})
	}
	preferred := s.preferredLeaders()
	for _, extent := range n.Layout().Groups {
		about, keys := s.describe(extent, n.Leader(extent.Group))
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
func (s situation) describe(extent command.Extent, leader string) (about command.ClusterShard, keys []int) {
	about.Group = extent.Group
	if s.view[leader].isHealthy() {
		about.Leader = leader
	}
	_, led := s.view.leader(extent.Group)
	about.Term, about.ClockOffsetMillis = led.Term, led.ClockOffset.Milliseconds()
	for _, id := range slices.Concat(led.Voters, led.Learners) {
		applied := s.view[id].Groups[extent.Group].Applied
		about.Replicas = append(about.Replicas, command.ClusterReplica{
			Node: id, Voter: slices.Contains(led.Voters, id), Lag: led.Applied - min(applied, led.Applied),
		})
	}
	wanted := s.wanted(extent.Group)
	misplaced := len(led.Learners) > 0 || len(led.Voters) != len(wanted) || slices.ContainsFunc(wanted, func(m Member) bool { return !led.has(m.ID) })
	_, splitting := s.roster.splitWithin(extent.First, extent.End)
	about.Moving = led.Leading && misplaced || splitting
	return about, led.Keys
}

package raft

import (
	"slices"
	"time"
)

// A situation is all that a node goes by when it steers its groups or judges its
// readiness. Its methods are pure: they read no clock, and change nothing.
type situation struct {
	self   string
	roster *roster
	view   view
	// placement has the members that should hold each group, by its number.
	placement [][]Member
	// leaderIndexes has the last index of each group's leader a poll or two ago. A member
	// that has applied that much is keeping up.
	leaderIndexes map[int]uint64
	// leastUptime is how long a member must have been up to be given a group to lead.
	leastUptime time.Duration
}

// situation returns the node's present situation, without leaderIndexes, which only steer keeps.
func (n *Node) situation() situation {
	roster := n.roster.Load()
	return situation{self: n.ID(), roster: roster, view: n.peers.view(), placement: n.placementOf(roster)}
}

// A placedRoster is a roster with the placement that follows from it.
type placedRoster struct {
	roster    *roster
	placement [][]Member
}

// placementOf works out a roster's placement once. Callers share the result, and must not change it.
func (n *Node) placementOf(r *roster) [][]Member {
	placed := n.placed.Load()
	if placed == nil || placed.roster != r {
		spec := n.identity.get().clusterSpec
		placed = &placedRoster{r, place(spec.Groups+len(r.Splits), r.staying(), spec.Replicas)}
		n.placed.Store(placed)
	}
	return placed.placement
}

// own returns this node's reports on its groups, of which there are none while its disk has failed.
func (s situation) own() map[int]GroupReport { return s.view[s.self].Groups }

// leadersProgress returns the last index of each group's leader, which a later situation takes as its
// leaderIndexes.
func (s situation) leadersProgress() map[int]uint64 {
	progress := make(map[int]uint64)
	for number := range s.own() {
		if leader, about := s.view.leader(number); leader != "" {
			progress[number] = about.Last
		}
	}
	return progress
}

// rosterIsCurrent is false on a node that has yet to catch up after a start,
// and which would otherwise undo moves that it has not heard of.
func (s situation) rosterIsCurrent() bool {
	for _, seen := range s.view {
		if seen.up && seen.RosterIndex > s.roster.Index {
			return false
		}
	}
	leader, about := s.view.leader(rosterNumber)
	own, hosted := s.own()[rosterNumber]
	return leader != "" && hosted && own.Applied >= about.Last && about.Applied == about.Last
}

func (s situation) wanted(number int) []Member {
	// A node can hear of a group before it has the roster that made it.
	if number >= len(s.placement) {
		return nil
	}
	return s.placement[number]
}

func hasMember(members []Member, id string) bool {
	return slices.ContainsFunc(members, func(m Member) bool { return m.ID == id })
}

func (s situation) keepsUp(id string, number int) bool {
	seen := s.view[id]
	target, known := s.leaderIndexes[number]
	about, hosts := seen.Groups[number]
	return seen.isHealthy() && !seen.Stopping && known && hosts && about.Applied >= target
}

// hasMajority reports whether this node hears from most members.
func (s situation) hasMajority() bool {
	return isMajority(s.roster.Members, func(m Member) bool { return s.view[m.ID].up })
}

// isHealthyWithout reports whether every group has a leader, and a majority that is not of this name.
func (s situation) isHealthyWithout(name string) bool {
	for number := rosterNumber; number < len(s.placement); number++ {
		leader, about := s.view.leader(number)
		if leader == "" || !isMajority(about.Voters, func(id string) bool {
			member, _ := s.roster.member(id)
			return member.Name != name && s.view[id].isHealthy()
		}) {
			return false
		}
	}
	return true
}

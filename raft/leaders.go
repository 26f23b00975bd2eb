package raft

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A node gets leaders only once it has been up this long, so that one that
// keeps failing does not keep taking groups down with it.
const settleTime = 3 * time.Second

// preferredLeaders spreads the groups over the members that have settled, and can be called.
func (s situation) preferredLeaders() []string {
	candidates, present := make([][]string, len(s.placement)), make([]string, len(s.placement))
	for number := range candidates {
		var about GroupReport
		present[number], about = s.view.leader(number)
		for _, member := range s.wanted(number) {
			seen := s.view[member.ID]
			if seen.isHealthy() && !seen.Stopping && seen.upFor >= s.leastUptime && s.view.isConnected(member.ID, about.Voters) {
				candidates[number] = append(candidates[number], member.ID)
			}
		}
	}
	return chooseLeaders(candidates, present)
}

// canLead reports whether a member could take over a group that this node leads.
func (s situation) canLead(id string, number int) bool {
	voters := s.own()[number].Voters
	isFollower := id != s.self && !s.view[id].Groups[number].Candidate
	return isFollower && slices.Contains(voters, id) && s.keepsUp(id, number) && s.view.isConnected(id, voters)
}

// spread hands a group to its preferred leader. Nodes that disagree on who has
// settled, or on who is up, would pass groups back and forth, so then it does not.
func (s situation) spread(number int, preferred string) *action {
	for _, seen := range s.view {
		if seen.isHealthy() && seen.upFor < s.leastUptime {
			return nil
		}
	}
	if !s.canLead(preferred, number) || !slices.Equal(s.view[preferred].Reaches, s.view[s.self].Reaches) {
		return nil
	}
	return &action{kind: handOverToSpread, group: number, member: preferred}
}

// handOversToBeReached hands over the groups whose other voters cannot call this node, as when a
// firewall has closed its peer port. It can still commit, so no one would replace
// it, but no other node could send it calls.
func (s situation) handOversToBeReached() (actions []action) {
	for _, number := range slices.Sorted(maps.Keys(s.own())) {
		own := s.own()[number]
		if !own.Leading || s.view.isConnected(s.self, own.Voters) {
			continue
		}
		if successor := slices.IndexFunc(own.Voters, func(id string) bool { return s.canLead(id, number) }); successor >= 0 {
			actions = append(actions, action{kind: handOverToBeReached, group: number, member: own.Voters[successor]})
		}
	}
	return actions
}

// handOversToStop hands over all that a node leads, before it stops.
func (s situation) handOversToStop() (actions []action) {
	preferred := s.preferredLeaders()
	for _, number := range slices.Sorted(maps.Keys(s.own())) {
		own := s.own()[number]
		successors := slices.DeleteFunc(slices.Clone(own.Voters), func(id string) bool {
			return id == s.self || !s.view[id].isHealthy() || s.view[id].Stopping || s.view[id].Groups[number].Candidate
		})
		if !own.Leading || len(successors) == 0 {
			continue
		}
		// A voter that is still catching up would hold the group up meanwhile.
		applied := func(id string) uint64 { return s.view[id].Groups[number].Applied }
		successor := slices.MaxFunc(successors, func(a, b string) int { return cmp.Compare(applied(a), applied(b)) })
		if number != rosterNumber && number < len(preferred) && slices.Contains(successors, preferred[number]) && s.view[preferred[number]].upFor > settleTime {
			successor = preferred[number]
		}
		actions = append(actions, action{kind: handOverToStop, group: number, member: successor})
	}
	return actions
}

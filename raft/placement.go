package raft

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// place returns the members that should hold each group. It starts from rendezvous
// hashing, under which a member that comes or goes changes only the groups that it
// ranks high for. That is uneven over few groups, so it then moves replicas from
// the fullest member to the emptiest, until no two differ by more than one.
// It hashes names, so a node that replaces another takes over just its groups.
func place(groups int, members []Member, replicas int) [][]Member {
	members = slices.SortedFunc(slices.Values(members), func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	score := func(m Member, group int) uint64 { return xxhash.Sum64String(m.Name + "/" + strconv.Itoa(group)) }
	placement, load := make([][]Member, groups), make(map[string]int)
	for group := range placement {
		ranked := slices.SortedFunc(slices.Values(members), func(a, b Member) int { return cmp.Compare(score(b, group), score(a, group)) })
		placement[group] = ranked[:min(replicas, len(ranked))]
		for _, member := range placement[group] {
			load[member.ID]++
		}
	}
	byLoad := func(a, b Member) int { return load[a.ID] - load[b.ID] }
	for len(members) > 0 {
		fullest, emptiest := slices.MaxFunc(members, byLoad), slices.MinFunc(members, byLoad)
		if load[fullest.ID]-load[emptiest.ID] <= 1 {
			break
		}
		// The fullest has more groups, so it has one that the emptiest lacks.
		best := -1
		for group, holders := range placement {
			movable := slices.Contains(holders, fullest) && !slices.Contains(holders, emptiest)
			if movable && (best < 0 || score(emptiest, group) > score(emptiest, best)) {
				best = group
			}
		}
		placement[best][slices.Index(placement[best], fullest)] = emptiest
		load[fullest.ID]--
		load[emptiest.ID]++
	}
	return placement
}

// chooseLeaders returns the present leaders if they are spread as well as any
// could be, since every handover pauses a group. Otherwise it spreads them anew.
func chooseLeaders(candidates [][]string, present []string) []string {
	ideal := spreadLeaders(candidates)
	for group, leader := range present {
		if !slices.Contains(candidates[group], leader) {
			return ideal
		}
	}
	if slices.Equal(loads(present), loads(ideal)) {
		return present
	}
	return ideal
}

// loads returns how many groups each leader has, in ascending order.
func loads(leaders []string) []int {
	led := make(map[string]int)
	for _, leader := range leaders {
		led[leader]++
	}
	return slices.Sorted(maps.Values(led))
}

// spreadLeaders chooses each group's leader among its candidates, so that no
// member leads more than it must. A group with no candidates gets "".
func spreadLeaders(candidates [][]string) []string {
	leaders, led := make([]string, len(candidates)), make(map[string][]int)
	full := make(map[string]bool)
	// assign finds a group a leader with room, and if need be makes room by
	// seating one of a candidate's other groups elsewhere.
	var assign func(group, room int) bool
	assign = func(group, room int) bool {
		for _, id := range candidates[group] {
			if len(led[id]) < room {
				leaders[group], led[id] = id, append(led[id], group)
				return true
			}
		}
		for _, id := range candidates[group] {
			if full[id] {
				continue
			}
			full[id] = true
			for i, other := range led[id] {
				if assign(other, room) {
					leaders[group], led[id][i] = id, group
					return true
				}
			}
		}
		return false
	}
	for room := 1; room <= len(candidates); room++ {
		clear(full)
		for group := range candidates {
			if leaders[group] == "" && assign(group, room) {
				clear(full)
			}
		}
	}
	return leaders
}

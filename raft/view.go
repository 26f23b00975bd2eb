package raft

import (
	"slices"
	"time"
)

// A view is what a node has heard from the members, by their IDs.
type view map[string]memberState

type memberState struct {
	Report
	up bool
	// upFor is how long the member has been answering without a break.
	upFor time.Duration
}

// isHealthy reports whether the member can take part in groups.
func (s memberState) isHealthy() bool { return s.up && s.DiskFailure == "" }

func (v view) hasAllUp() bool {
	for _, seen := range v {
		if !seen.up {
			return false
		}
	}
	return true
}

// leader returns who leads a group in the latest term that anyone reports.
func (v view) leader(number int) (id string, report GroupReport) {
	for candidate, seen := range v {
		if about := seen.Groups[number]; seen.up && about.Leading && about.Term > report.Term {
			id, report = candidate, about
		}
	}
	return id, report
}

// relays returns the fewest members through which one can connect to another without
// their direct link, in order. It returns none if there is no such way.
func (v view) relays(from, to string) []string {
	paths := map[string][]string{from: nil}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		for _, next := range v[at].Reaches {
			if next == to && at != from {
				return paths[at]
			}
			if _, visited := paths[next]; !visited && next != to && v[next].up {
				paths[next], queue = append(slices.Clip(paths[at]), next), append(queue, next)
			}
		}
	}
	return nil
}

// connects reports whether one member can open connections to another, on any route.
func (v view) connects(from, to string) bool {
	return from == to || v[from].up && (slices.Contains(v[from].Reaches, to) || len(v.relays(from, to)) > 0)
}

// isConnected reports whether a majority of these voters can call a member, and be
// called by it. A leader needs the second to commit, and the first to be sent calls.
func (v view) isConnected(id string, voters []string) bool {
	return isMajority(voters, func(voter string) bool { return v[voter].isHealthy() && v.connects(id, voter) && v.connects(voter, id) })
}

func isMajority[Voter any](voters []Voter, counts func(Voter) bool) bool {
	count := 0
	for _, voter := range voters {
		if counts(voter) {
			count++
		}
	}
	return 2*count > len(voters)
}

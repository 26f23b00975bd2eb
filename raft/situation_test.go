package raft

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const lastIndex = 9

func membersOf(ids string) (members []Member) {
	for id := range strings.SplitSeq(ids, "") {
		members = append(members, Member{ID: id, Name: id})
	}
	return members
}

// calm returns the situation of node a when it leads group 0 and the roster, and nothing needs to be
// done. Each letter of members and voters is a member's ID.
func calm(members, voters string) situation {
	s := situation{
		self: "a", roster: &roster{Members: membersOf(members)}, view: make(view), placement: [][]Member{membersOf(voters)},
		leaderIndexes: map[int]uint64{rosterNumber: lastIndex, 0: lastIndex}, leastUptime: settleTime,
	}
	for _, member := range s.roster.Members {
		groups := make(map[int]GroupReport)
		for number, ids := range map[int]string{rosterNumber: members, 0: voters} {
			if strings.Contains(ids, member.ID) {
				leads := member.ID == "a"
				groups[number] = GroupReport{Leading: leads, Serving: leads, Term: 1, Last: lastIndex, Applied: lastIndex, Voters: strings.Split(ids, ""), End: 4}
			}
		}
		s.view[member.ID] = memberState{Report{Groups: groups, Reaches: strings.Split(members, "")}, true, time.Hour}
	}
	return s
}

func (s situation) change(id string, change func(*memberState)) {
	seen := s.view[id]
	change(&seen)
	s.view[id] = seen
}

func (s situation) changeGroup(id string, change func(*GroupReport)) {
	about := s.view[id].Groups[0]
	change(&about)
	s.view[id].Groups[0] = about
}

func (s situation) cut(from, to string) {
	s.change(from, func(seen *memberState) {
		seen.Reaches = slices.DeleteFunc(slices.Clone(seen.Reaches), func(id string) bool { return id == to })
	})
}

func (s situation) lose(id string) { s.change(id, func(seen *memberState) { seen.up = false }) }

func TestAReplicaMovesInSteps(t *testing.T) {
	s := calm("abcd", "abc")
	assert.Empty(t, s.actions())

	s.placement[0] = membersOf("abd")
	assert.Equal(t, []action{{kind: addLearner, member: "d"}}, s.actions())
	s.changeGroup("a", func(g *GroupReport) { g.Learners = []string{"d"} })
	s.changeGroup("d", func(g *GroupReport) { g.Applied = lastIndex - 1 })
	assert.Empty(t, s.actions(), "the learner has yet to catch up")
	s.changeGroup("d", func(g *GroupReport) { g.Applied = lastIndex })
	assert.Equal(t, []action{{kind: promoteLearner, member: "d"}}, s.actions())
	s.changeGroup("a", func(g *GroupReport) { g.Learners, g.Voters = nil, strings.Split("abcd", "") })
	assert.Equal(t, []action{{kind: removeVoter, member: "c"}}, s.actions())

	s.lose("b")
	s.lose("d")
	assert.Empty(t, s.actions(), "the group would have no majority without c")
}

func TestALeaderHandsOverBeforeItLeaves(t *testing.T) {
	s := calm("abcd", "abcd")
	s.placement[0] = membersOf("bcd")
	s.changeGroup("b", func(g *GroupReport) { g.Applied = 0 })
	assert.Equal(t, []action{{kind: handOverToLeave, member: "c"}}, s.actions())
}

func TestALeaderThatStopsPassesOverACandidate(t *testing.T) {
	for candidate, other := range map[string]string{"b": "c", "c": "b"} {
		s := calm("abc", "abc")
		s.changeGroup(candidate, func(g *GroupReport) { g.Candidate = true })
		assert.Contains(t, s.handOversToStop(), action{kind: handOverToStop, member: other})
	}
}

func TestNothingMovesByAnOldRoster(t *testing.T) {
	s := calm("abcd", "abc")
	s.placement[0] = membersOf("abd")
	s.change("b", func(seen *memberState) { seen.RosterIndex = 1 })
	assert.Empty(t, s.actions())
}

func TestAnOrderedSplitIsMade(t *testing.T) {
	s := calm("abc", "abc")
	s.roster.Splits = []Split{{Group: 1, First: 2}}
	assert.Equal(t, []action{{kind: splitGroup, member: "a", split: s.roster.Splits[0]}}, s.actions())
	s.changeGroup("a", func(g *GroupReport) { g.End = 2 })
	assert.Empty(t, s.actions())
}

func TestALeaderMovesOnlyIfNoRouteLeadsToIt(t *testing.T) {
	s := calm("abc", "abc")
	s.cut("b", "a")
	assert.Empty(t, s.actions(), "c can relay")
	s.cut("c", "a")
	assert.Equal(t, []action{{kind: handOverToBeReached, group: rosterNumber, member: "b"}, {kind: handOverToBeReached, member: "b"}}, s.actions())
}

func TestRelaysTakeTheShortestWayAroundALink(t *testing.T) {
	s := calm("abcd", "abc")
	assert.Equal(t, []string{"b"}, s.view.relays("a", "d"))
	s.cut("a", "c")
	s.cut("b", "d")
	assert.Equal(t, []string{"b", "c"}, s.view.relays("a", "d"))
	s.lose("c")
	assert.Empty(t, s.view.relays("a", "d"))
}

func TestReadiness(t *testing.T) {
	for name, test := range map[string]struct {
		change              func(situation)
		ifNotReady, ifReady string
	}{
		"all is well":         {func(situation) {}, "", ""},
		"another node is out": {func(s situation) { s.lose("c") }, "", ""},
		"it lags":             {func(s situation) { s.changeGroup("b", func(g *GroupReport) { g.Applied-- }) }, "catch up", "catch up"},
		"no peer can call it": {func(s situation) { s.cut("a", "b"); s.cut("c", "b") }, "cannot call", "cannot call"},
		"it has no majority":  {func(s situation) { s.lose("a"); s.lose("c") }, "cluster recover", "cluster recover"},
		"a replica is on its way to it": {func(s situation) {
			s.changeGroup("a", func(g *GroupReport) { g.Voters = []string{"a", "c"} })
		}, "catch up", ""},
	} {
		s := calm("abc", "abc")
		s.self = "b"
		test.change(s)
		for wasReady, want := range map[bool]string{false: test.ifNotReady, true: test.ifReady} {
			if want == "" {
				assert.NoError(t, s.whyNotReady(wasReady), name)
			} else {
				assert.ErrorContains(t, s.whyNotReady(wasReady), want, name)
			}
		}
	}
}

func TestReadinessOutlastsAFailover(t *testing.T) {
	s, began := calm("abc", "abc"), time.Now()
	s.self = "b"
	ready := readiness{}.next(s, began)
	s.lose("a")
	assert.NoError(t, ready.next(s, began.Add(readinessGrace/2)).cause)
	assert.Error(t, ready.next(s, began.Add(readinessGrace)).cause)
}

package raft

import (
	"maps"
	"slices"
)

// An action is one step that a node takes towards the placement.
type action struct {
	kind  actionKind
	group int
	// member is the one that is added, removed, forgotten or made the leader.
	member string
	// split is set for splitGroup.
	split Split
}

// An actionKind is also what the log says of the action.
type actionKind string

const (
	splitGroup     actionKind = "splitting the group"
	addLearner     actionKind = "adding a learner"
	promoteLearner actionKind = "giving a learner its vote"
	removeLearner  actionKind = "removing a learner"
	removeVoter    actionKind = "removing a voter"
	dropReplica    actionKind = "dropping a replica that has moved"
	forgetMember   actionKind = "forgetting a member that has left"

	handOverToSpread    actionKind = "handing over a group to spread the leaders"
	handOverToLeave     actionKind = "handing over a group that this node leaves"
	handOverToStop      actionKind = "handing over a group because this node stops"
	handOverToBeReached actionKind = "handing over a group because its other nodes cannot call this one"
)

// actions returns what the node should do now, with at most one step for each group.
func (s situation) actions() (actions []action) {
	// A leader that cannot be called hands over even if the roster is not current, since that fault
	// may be the reason.
	if urgent := s.handOversToBeReached(); len(urgent) > 0 || s.view[s.self].Stopping || !s.rosterIsCurrent() {
		return urgent
	}
	// Replicas move for one group at a time, which bounds the copying that a node's clients have to share it with.
	moving, preferred := false, s.preferredLeaders()
	for _, number := range slices.Sorted(maps.Keys(s.own())) {
		var step *action
		switch own := s.own()[number]; {
		case number == rosterNumber:
			step = s.steerRoster()
		case !own.Leading:
			step = s.drop(number)
		case own.Serving && number < len(s.placement):
			// A group that has just been split off has no snapshot to give a newcomer yet.
			if step = s.split(number); step == nil && !moving && !own.LacksSnapshot {
				step, moving = s.changeMembers(number, s.wanted(number))
			}
			if step == nil {
				step = s.spread(number, preferred[number])
			}
		}
		if step != nil {
			actions = append(actions, *step)
		}
	}
	return actions
}

// split returns the action that makes a group's next split, if one is pending.
func (s situation) split(number int) *action {
	own := s.own()[number]
	split, pending := s.roster.splitWithin(own.First, own.End)
	if !pending || own.ChangingMembers {
		return nil
	}
	return &action{kind: splitGroup, group: number, member: s.self, split: split}
}

// changeMembers returns the next step towards a group having just the wanted voters,
// and reports whether a move is under way. A newcomer gets its vote only when it
// has caught up, and only then does another member lose its own.
func (s situation) changeMembers(number int, wanted []Member) (step *action, moving bool) {
	own := s.own()[number]
	isWanted := func(id string) bool { return hasMember(wanted, id) }
	take := func(kind actionKind, id string) (*action, bool) {
		return &action{kind: kind, group: number, member: id}, true
	}
	for _, id := range own.Learners {
		if !isWanted(id) {
			return take(removeLearner, id)
		}
	}
	complete := true
	for _, member := range wanted {
		switch {
		case slices.Contains(own.Voters, member.ID):
			continue
		case !s.view[member.ID].isHealthy():
		case !slices.Contains(own.Learners, member.ID):
			return take(addLearner, member.ID)
		case s.keepsUp(member.ID, number):
			return take(promoteLearner, member.ID)
		default:
			return nil, true
		}
		complete = false
	}
	surplus := slices.DeleteFunc(slices.Clone(own.Voters), isWanted)
	if !complete || len(surplus) == 0 {
		return nil, false
	}
	// Members that are down go first, since that can only help the majority.
	isHealthy := func(id string) bool { return s.view[id].isHealthy() }
	leaver := surplus[max(0, slices.IndexFunc(surplus, func(id string) bool { return !isHealthy(id) }))]
	if !isMajority(slices.DeleteFunc(slices.Clone(own.Voters), func(id string) bool { return id == leaver }), isHealthy) {
		return nil, false
	}
	if leaver != s.self {
		return take(removeVoter, leaver)
	}
	if successor := slices.IndexFunc(wanted, func(m Member) bool { return s.canLead(m.ID, number) }); successor >= 0 {
		return take(handOverToLeave, wanted[successor].ID)
	}
	return nil, false
}

// drop returns the action that deletes this node's replica of a group, if the group has removed it.
func (s situation) drop(number int) *action {
	leader, about := s.view.leader(number)
	if leader == "" || about.has(s.self) || about.ChangingMembers || !s.own()[number].Abandoned || hasMember(s.wanted(number), s.self) {
		return nil
	}
	return &action{kind: dropReplica, group: number, member: s.self}
}

// steerRoster keeps all members in the roster's group, and forgets one that is
// leaving once no group counts on it.
func (s situation) steerRoster() *action {
	own := s.own()[rosterNumber]
	if !own.Leading {
		return nil
	}
	hasLeft := func(m Member) bool { return m.Leaving && s.drained(m.ID) }
	if step, moving := s.changeMembers(rosterNumber, slices.DeleteFunc(slices.Clone(s.roster.Members), hasLeft)); moving {
		return step
	}
	for _, member := range s.roster.Members {
		if hasLeft(member) && !own.has(member.ID) {
			return &action{kind: forgetMember, group: rosterNumber, member: member.ID}
		}
	}
	return nil
}

func (s situation) drained(id string) bool {
	for number := range s.placement {
		leader, about := s.view.leader(number)
		if leader == "" || about.has(id) || about.ChangingMembers || s.view[leader].RosterIndex < s.roster.Index {
			return false
		}
	}
	return true
}

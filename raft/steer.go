package raft

import (
	"context"
	"slices"
	"time"

	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/replica"
)

const (
	steerInterval = 200 * time.Millisecond
	// A replica that has heard from no leader for this long is not needed as a voter.
	abandonTime = 3 * time.Second
)

// A plan is what one pass of steer works from.
type plan struct {
	node *Node
	// host is nil while the disk has failed.
	host   *host
	roster *roster
	view   view
	// placement has the members that should hold each group, by its number.
	placement [][]Member
	// earlier has each led group's last index a pass or two ago. A member that
	// has applied that much is keeping up.
	earlier map[int]uint64
}

// steer moves the groups that this node leads towards the placement, until ctx is done.
func (n *Node) steer(ctx context.Context) {
	ticker := time.NewTicker(steerInterval)
	defer ticker.Stop()
	var history [2]map[int]uint64
	for {
		patience := settleTime
		select {
		case <-ctx.Done():
			return
		case <-n.rebalance:
			patience = 0
		case <-ticker.C:
		}
		p := n.plan(history[0])
		history[0], history[1] = history[1], make(map[int]uint64)
		for number, report := range p.view[n.ID()].Groups {
			history[1][number] = report.Last
		}
		if !n.stopping.Load() && p.rosterIsCurrent() {
			n.hasRoster.Store(true)
			p.noteContacts()
			p.splitGroups(ctx)
			p.moveReplicas(ctx)
			p.moveLeaders(ctx, patience)
			p.dropReplicas()
			p.steerRoster(ctx)
		}
	}
}

func (n *Node) plan(earlier map[int]uint64) plan {
	roster, made := n.roster.Load(), n.identity.get().charter
	placement := place(made.Groups+len(roster.Splits), roster.staying(), made.Replicas)
	return plan{n, n.host.Load(), roster, n.peers.view(), placement, earlier}
}

// noteContacts keeps the other members' addresses where damage to the log cannot reach them.
func (p plan) noteContacts() {
	var contacts []string
	for _, member := range p.roster.staying() {
		if member.ID != p.node.ID() {
			contacts = append(contacts, member.Address)
		}
	}
	if !slices.Equal(contacts, p.node.identity.get().Contacts) {
		_ = p.node.identity.update(func(i *identity) { i.Contacts = contacts }) // the next pass tries again
	}
}

// led returns the replicas that this node leads, among the groups that the roster has.
func (p plan) led() []*replica.Replica {
	return slices.DeleteFunc(p.host.hosted(), func(r *replica.Replica) bool { return !r.Leads() || r.Extent().Group >= len(p.placement) })
}

// splitGroups carries out the splits that have been ordered, oldest first.
func (p plan) splitGroups(ctx context.Context) {
	for _, hosted := range p.led() {
		for _, split := range p.roster.Splits {
			if extent := hosted.Extent(); extent.First < split.First && split.First < extent.End && !hosted.Reshaping() {
				p.logStep("splitting the group", extent.Group, p.node.ID(), hosted.Split(ctx, split.Group, split.First))
				break
			}
		}
	}
}

// rosterIsCurrent is false on a node that has yet to catch up after a start,
// and which would otherwise undo moves that it has not heard of.
func (p plan) rosterIsCurrent() bool {
	for _, seen := range p.view {
		if seen.up && seen.RosterIndex > p.roster.Index {
			return false
		}
	}
	leader, about := p.view.leader(rosterNumber)
	return leader != "" && p.host != nil && p.host.roster.AppliedIndex() >= about.Last && about.Applied == about.Last
}

func (p plan) wanted(number int) []Member {
	// A node can hear of a group before it has the roster that made it.
	if number >= len(p.placement) {
		return nil
	}
	return p.placement[number]
}

func (p plan) keepsUp(id string, number int) bool {
	seen := p.view[id]
	target, known := p.earlier[number]
	about, hosts := seen.Groups[number]
	return seen.isSound() && !seen.Stopping && known && hosts && about.Applied >= target
}

// moveReplicas works on one group at a time, which bounds the copying that a
// node's clients have to share it with.
func (p plan) moveReplicas(ctx context.Context) {
	for _, hosted := range p.led() {
		number := hosted.Extent().Group
		// A group that has just been split off has no snapshot to give a newcomer yet.
		if lacksSnapshot(hosted) {
			continue
		}
		if p.reshape(number, hosted.Group, p.wanted(number), func(to group.Peer) error { return hosted.HandOver(ctx, to) }) {
			return
		}
	}
}

// reshape takes one step towards a group having just the wanted voters, and
// reports whether a move is under way. A newcomer gets its vote only when it
// has caught up, and only then does another member lose its own.
func (p plan) reshape(number int, g *group.Group, wanted []Member, handOver func(group.Peer) error) (moving bool) {
	voters, learners := g.Members()
	isWanted := func(id string) bool { return slices.ContainsFunc(wanted, func(m Member) bool { return m.ID == id }) }
	step := func(what, id string, err error) bool {
		p.logStep(what, number, id, err)
		return true
	}
	for _, id := range learners {
		if !isWanted(id) {
			return step("removing a learner", id, g.Remove(id))
		}
	}
	complete := true
	for _, member := range wanted {
		switch {
		case slices.Contains(voters, member.ID):
			continue
		case !p.view[member.ID].isSound():
		case !slices.Contains(learners, member.ID):
			return step("adding a learner", member.ID, g.Add(member.peer(), false))
		case p.keepsUp(member.ID, number):
			return step("giving a learner its vote", member.ID, g.Add(member.peer(), true))
		default:
			return true
		}
		complete = false
	}
	// Members that are down go first, since that can only help the majority.
	surplus := slices.DeleteFunc(slices.Clone(voters), isWanted)
	if !complete || len(surplus) == 0 {
		return false
	}
	id := surplus[max(0, slices.IndexFunc(surplus, func(id string) bool { return !p.view[id].isSound() }))]
	if !p.majorityWithout(id, voters) {
		return false
	}
	if id != p.node.ID() {
		return step("removing a voter", id, g.Remove(id))
	}
	if heir := slices.IndexFunc(wanted, func(m Member) bool { return p.keepsUp(m.ID, number) }); heir >= 0 {
		return step("handing over a group that this node leaves", wanted[heir].ID, handOver(wanted[heir].peer()))
	}
	return false
}

func (p plan) logStep(what string, number int, id string, err error) {
	log := p.node.log.With("group", groupName(number), "node", id)
	if err != nil {
		log.Warn(what+" failed, and will be tried again", "error", err)
	} else {
		log.Info(what)
	}
}

func (p plan) majorityWithout(leaver string, voters []string) bool {
	up := 0
	for _, id := range voters {
		if id != leaver && p.view[id].isSound() {
			up++
		}
	}
	return 2*up > len(voters)-1
}

func (p plan) dropReplicas() {
	self := p.node.ID()
	abandoned := func(r *replica.Replica) bool { return r.SilentFor() > abandonTime }
	for _, hosted := range p.host.hosted() {
		number := hosted.Extent().Group
		leader, about := p.view.leader(number)
		if leader == "" || about.has(self) || about.Reshaping || !abandoned(hosted) {
			continue
		}
		if !slices.ContainsFunc(p.wanted(number), func(m Member) bool { return m.ID == self }) {
			if err := p.host.drop(hosted, abandoned); err != nil {
				p.node.log.Error("cannot drop a replica", "group", number, "error", err)
			}
		}
	}
}

// steerRoster keeps all members in the roster's group, and forgets one that is
// leaving once no group counts on it.
func (p plan) steerRoster(ctx context.Context) {
	g := p.host.roster.Group
	if !g.IsLeader() {
		return
	}
	wanted := slices.DeleteFunc(slices.Clone(p.roster.Members), func(m Member) bool { return m.Leaving && p.drained(m.ID) })
	if p.reshape(rosterNumber, g, wanted, g.HandOver) {
		return
	}
	for _, member := range p.roster.Members {
		if member.Leaving && p.drained(member.ID) && !reportOn(g).has(member.ID) {
			p.logStep("forgetting a member that has left", rosterNumber, member.ID, p.node.changeRoster(ctx, Change{Forget: member.ID}))
			return
		}
	}
}

func (p plan) drained(id string) bool {
	for number := range p.placement {
		leader, about := p.view.leader(number)
		if leader == "" || about.has(id) || about.Reshaping || p.view[leader].RosterIndex < p.roster.Index {
			return false
		}
	}
	return true
}

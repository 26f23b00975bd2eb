package raft

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/raft/group"
)

// A node gets leaders only once it has been up this long, so that one that
// keeps failing does not keep taking groups down with it.
const settleTime = 3 * time.Second

// preferredLeaders spreads the groups over the members that have been up for patience.
func (p plan) preferredLeaders(patience time.Duration) []string {
	candidates, present := make([][]string, len(p.placement)), make([]string, len(p.placement))
	for number := range candidates {
		present[number], _ = p.view.leader(number)
		for _, member := range p.wanted(number) {
			if seen := p.view[member.ID]; seen.isSound() && !seen.Stopping && seen.upFor >= patience {
				candidates[number] = append(candidates[number], member.ID)
			}
		}
	}
	return chooseLeaders(candidates, present)
}

func (p plan) moveLeaders(ctx context.Context, patience time.Duration) {
	// Nodes that disagree on who has settled would pass groups back and forth.
	for _, seen := range p.view {
		if seen.isSound() && seen.upFor < patience {
			return
		}
	}
	for number, id := range p.preferredLeaders(patience) {
		hosted := p.host.replica(number)
		if hosted == nil || !hosted.Leads() || id == p.node.ID() || !p.keepsUp(id, number) || !p.agreesOnPeers(id) {
			continue
		}
		heir, _ := p.roster.member(id)
		if voters, _ := hosted.Members(); slices.Contains(voters, id) && p.isWilling(ctx, heir) {
			p.logStep("handing over a group to spread the leaders", number, id, hosted.HandOver(ctx, heir.peer()))
		}
	}
}

// isWilling asks afresh. A group serves no one during a handover, and the view
// still has a node that has just died or begun to stop.
func (p plan) isWilling(ctx context.Context, heir Member) bool {
	running, stopping := p.node.peers.answers(ctx, heir)
	return running && !stopping
}

// agreesOnPeers is false across a partial partition, where two nodes would
// each work out that the other should lead.
func (p plan) agreesOnPeers(id string) bool {
	return slices.Equal(p.view[id].Reaches, p.view[p.node.ID()].Reaches)
}

// StepAside hands all that the node leads to other nodes. It returns once it has
// led nothing for a moment, in which the others stop sending calls here, and a
// handover that was on its way here arrives and is passed on.
func (n *Node) StepAside(ctx context.Context) {
	n.stopping.Store(true)
	const patience, moment = 3 * time.Second, 2 * pollInterval
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for led := time.Now(); ctx.Err() == nil; wait(ctx, time.After(moment/10)) {
		if n.plan(nil).handOverAll(ctx) {
			led = time.Now()
		} else if time.Since(led) > moment {
			return
		}
	}
}

// handOverAll reports whether there was anything to hand over, and anyone to take it.
func (p plan) handOverAll(ctx context.Context) (tried bool) {
	var handovers sync.WaitGroup
	defer handovers.Wait()
	preferred := p.preferredLeaders(0)
	offer := func(number int, g *group.Group, first string, handOver func(group.Peer) error) {
		voters, _ := g.Members()
		voters = slices.DeleteFunc(voters, func(id string) bool { return id == p.node.ID() || !p.view[id].isSound() || p.view[id].Stopping })
		if !g.IsLeader() || len(voters) == 0 {
			return
		}
		// A voter that is still catching up would hold the group up meanwhile.
		applied := func(id string) uint64 { return p.view[id].Groups[number].Applied }
		best := slices.MaxFunc(voters, func(a, b string) int { return int(applied(a)) - int(applied(b)) })
		if slices.Contains(voters, first) && p.view[first].upFor > settleTime {
			best = first
		}
		heir, _ := p.roster.member(best)
		tried = true
		handovers.Go(func() { _ = handOver(heir.peer()) })
	}
	if p.host != nil {
		offer(rosterNumber, p.host.roster.Group, "", p.host.roster.HandOver)
	}
	for _, hosted := range p.host.hosted() {
		number, first := hosted.Extent().Group, ""
		if number < len(preferred) {
			first = preferred[number]
		}
		offer(number, hosted.Group, first, func(to group.Peer) error { return hosted.HandOver(ctx, to) })
	}
	return tried
}

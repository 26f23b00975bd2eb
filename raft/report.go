package raft

import (
	"slices"
	"time"

	"github.com/sluicedb/sluice/raft/group"
)

// A Report is what a node says of itself.
type Report struct {
	Advertise string
	Stopping  bool
	Policies  string
	// DiskFailure says why the node's replicas take no part, if they do not.
	DiskFailure string
	// CallerRemoved is how a node that is no longer in any group learns of it.
	CallerRemoved bool
	// Groups has the roster too.
	Groups      map[int]GroupReport
	RosterIndex uint64
	// Reaches lists the members that answer this one, in order.
	Reaches []string
}

// A GroupReport is what a node says of its member of a group.
type GroupReport struct {
	Leading bool
	Term    uint64
	// Last and Applied are indexes in the log.
	Last, Applied    uint64
	Voters, Learners []string
	// Reshaping is set until the latest change of members is committed.
	Reshaping bool
	First     int
	// Keys has the count of each of the group's shards.
	Keys              []int
	Time, ClockOffset time.Duration
}

func (r GroupReport) has(id string) bool {
	return slices.Contains(r.Voters, id) || slices.Contains(r.Learners, id)
}

func reportOn(g *group.Group) GroupReport {
	report := GroupReport{Leading: g.IsLeader(), Term: g.Term(), Last: g.LastIndex(), Applied: g.AppliedIndex()}
	report.Voters, report.Learners = g.Members()
	report.Reshaping = report.Leading && g.Reshaping()
	return report
}

func (n *Node) report() Report {
	report := Report{
		Advertise: n.config.Advertise, Stopping: n.stopping.Load(), RosterIndex: n.roster.Load().Index,
		Policies: n.config.PolicyDigest(), Groups: make(map[int]GroupReport),
	}
	if err := n.DiskErr(); err != nil {
		report.DiskFailure = err.Error()
	}
	for id, seen := range n.peers.view() {
		if seen.up {
			report.Reaches = append(report.Reaches, id)
		}
	}
	slices.Sort(report.Reaches)
	h := n.host.Load()
	if h != nil {
		report.Groups[rosterNumber] = reportOn(h.roster.Group)
	}
	for _, hosted := range h.hosted() {
		about, extent := reportOn(hosted.Group), hosted.Extent()
		about.First, about.Time, about.ClockOffset = extent.First, hosted.Time(), hosted.ClockOffset()
		for number := extent.First; number < extent.End && about.Leading; number++ {
			about.Keys = append(about.Keys, n.shards.KeysIn(number))
		}
		report.Groups[extent.Group] = about
	}
	return report
}

// learnFrom takes from a report the groups that exist, and their times.
func (n *Node) learnFrom(report *Report) {
	for number, about := range report.Groups {
		if number == rosterNumber {
			continue
		}
		n.learnGroup(number, about.First)
		if hosted := n.Replica(number); hosted != nil {
			hosted.LearnTime(about.Time)
		}
	}
}

// A view is what a node has heard from the members, by their IDs.
type view map[string]sighting

type sighting struct {
	Report
	up bool
	// upFor is how long the member has been answering without a break.
	upFor time.Duration
}

// isSound reports whether the member can take part in groups.
func (s sighting) isSound() bool { return s.up && s.DiskFailure == "" }

// leader returns who leads a group in the latest term that anyone reports.
func (v view) leader(number int) (id string, report GroupReport) {
	for candidate, seen := range v {
		if about := seen.Groups[number]; seen.up && about.Leading && about.Term > report.Term {
			id, report = candidate, about
		}
	}
	return id, report
}

// Leader returns the node that probably leads a group, or "".
func (n *Node) Leader(number int) string {
	var member *group.Group
	if h := n.host.Load(); h != nil && number == rosterNumber {
		member = h.roster.Group
	} else if hosted := h.replica(number); hosted != nil {
		member = hosted.Group
	}
	// A replica that its group has left behind hears nothing more.
	if member != nil && member.LeaderID() != "" {
		return member.LeaderID()
	}
	id, _ := n.peers.view().leader(number)
	return id
}

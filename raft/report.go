package raft

import (
	"slices"
	"time"

	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/peer"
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
	// Progress is that of the node's log, and CallerProgress the furthest that it has seen of the caller's.
	Progress, CallerProgress peer.Progress
	// Groups has the roster too.
	Groups      map[int]GroupReport
	RosterIndex uint64
	// Reaches lists the members that answer this one directly, in order.
	Reaches []string
	// Allowed and Denied count the decisions that it has made since it started.
	Allowed, Denied int64
	// Wall is what its wall clock reads.
	Wall time.Duration
}

// A GroupReport is what a node says of its member of a group.
type GroupReport struct {
	Leading bool
	// Candidate is set while the member cannot take over from a leader. See group.Group.IsCandidate.
	Candidate bool
	Term      uint64
	// Last and Applied are indexes in the log.
	Last, Applied    uint64
	Voters, Learners []string
	// ChangingMembers is set until the latest change of members is committed.
	ChangingMembers bool
	// The rest is not about the roster. Serving is set while a leader lets calls run.
	Serving bool
	// LacksSnapshot is set from a split until the new group's first snapshot.
	LacksSnapshot bool
	// Abandoned is set if the replica has heard from no leader for long.
	Abandoned  bool
	First, End int
	// Keys has the count of each of the group's shards.
	Keys              []int
	Time, ClockOffset time.Duration
}

func (r GroupReport) has(id string) bool {
	return slices.Contains(r.Voters, id) || slices.Contains(r.Learners, id)
}

func reportOn(g *group.Group) GroupReport {
	report := GroupReport{Leading: g.IsLeader(), Candidate: g.IsCandidate(), Term: g.Term(), Last: g.LastIndex(), Applied: g.AppliedIndex()}
	report.Voters, report.Learners = g.Members()
	report.ChangingMembers = report.Leading && g.ChangingMembers()
	return report
}

func (n *Node) report() Report {
	report := Report{
		Advertise: n.config.Advertise, Stopping: n.stopping.Load(), RosterIndex: n.roster.Load().Index,
		Policies: n.config.PolicyDigest(), Groups: make(map[int]GroupReport), Reaches: n.peers.reaches(), Wall: n.config.Wall.Now(),
	}
	report.Allowed, report.Denied = n.shards.Counts().Allowed.Load(), n.shards.Counts().Denied.Load()
	if err := n.DiskErr(); err != nil {
		report.DiskFailure = err.Error()
	}
	h := n.host.Load()
	if h != nil {
		report.Progress = h.progress()
		report.Groups[rosterNumber] = h.roster.report()
	}
	for _, hosted := range h.hosted() {
		about, extent := reportOn(hosted.Group), hosted.Extent()
		about.Serving, about.LacksSnapshot, about.Abandoned = hosted.Leads(), lacksSnapshot(hosted), isAbandoned(hosted)
		about.First, about.End = extent.First, extent.End
		about.Time, about.ClockOffset = hosted.Time(), hosted.ClockOffset()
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
		if member := n.host.Load().group(number); member != nil && about.Leading {
			member.NoteLeaderIn(about.Term)
		}
		if number == rosterNumber {
			continue
		}
		n.learnGroup(number, about.First)
		if hosted := n.Replica(number); hosted != nil {
			hosted.LearnTime(about.Time)
		}
	}
}

// learnFromEnds infers that a split has been made when some replica's shards end where the split
// begins. The new group may be down and report nothing, and without this the node would not reach the
// old group either.
func (n *Node) learnFromEnds(s situation) {
	for _, seen := range s.view {
		for _, about := range seen.Groups {
			if i := slices.IndexFunc(s.roster.Splits, func(split Split) bool { return split.First == about.End }); i >= 0 {
				n.learnGroup(s.roster.Splits[i].Group, about.End)
			}
		}
	}
}

// LeaderChecks receives a value whenever a replica here has a new leader, and five times a second for
// the leaders that the node knows only from reports. It is for one goroutine, which then needs no timer
// of its own to wake an idle node.
func (n *Node) LeaderChecks() <-chan struct{} { return n.leaderChecks }

// Leader returns the node that probably leads a group, or "".
func (n *Node) Leader(number int) string {
	member := n.host.Load().group(number)
	if member != nil && member.LeaderID() != "" && !member.IsLeftBehind() {
		return member.LeaderID()
	}
	id, _ := n.peers.view().leader(number)
	return id
}

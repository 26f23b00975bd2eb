// Package group runs one member of a hashicorp/raft group. It holds the library's settings, its
// transport, the start of elections, and the workarounds for its known pitfalls.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/raft/store"
)

// The bounds and the default of Config.Timeout.
const (
	LeastTimeout   = 200 * time.Millisecond
	DefaultTimeout = 300 * time.Millisecond
	MostTimeout    = 2 * time.Second
)

// commitNotice is the library's CommitTimeout: an idle leader tells its followers of its last commit
// after one to two times this long.
const commitNotice = 200 * time.Millisecond

// QueueTime is how long a request may wait for the library's main loop.
const QueueTime = 200 * time.Millisecond

// An entry has up to a quarter of a megabyte, so this bounds a message.
const entriesPerMessage = 64

// A Peer is a node, as a member of groups.
type Peer struct{ ID, Address string }

// server puts the ID into the address as well. A node that lost its disk has a
// new ID, so it refuses what is meant for its old self, and never votes as that.
func (p Peer) server() raft.Server {
	return raft.Server{ID: raft.ServerID(p.ID), Address: raft.ServerAddress(p.ID + "@" + p.Address)}
}

func peerAt(address raft.ServerAddress) Peer {
	id, hostPort, _ := strings.Cut(string(address), "@")
	return Peer{id, hostPort}
}

// Configuration returns the library's configuration of a group with these voters.
func Configuration(voters []Peer) (configuration raft.Configuration) {
	for _, voter := range voters {
		configuration.Servers = append(configuration.Servers, voter.server())
	}
	return configuration
}

// Config describes a node's part in a group.
type Config struct {
	Log  *store.Log
	Self Peer
	// Timeout is how long a leader may be silent before an election.
	Timeout time.Duration
	Dial    func(ctx context.Context, to Peer) (Conn, error)
	Logger  *slog.Logger
	// LeaderChanged, which may be nil, is sent a wake-up whenever LeaderID changes.
	LeaderChanged wakeup.Signal
	// Clock may be nil.
	Clock Clock
}

// A Clock is a group's time, which travels with every message from its leader.
type Clock interface {
	// Time returns 0 if the member has yet to learn it.
	Time() time.Duration
	// FollowTime gives a follower the time that the leader of a term has just sent.
	FollowTime(term uint64, at time.Duration)
}

// A Machine is the state that a group replicates.
type Machine interface {
	// Apply is called for each committed command, in order. Its error goes to the
	// leader's Propose.
	Apply(index, term uint64, command []byte) error
	// Restore is called once a leader's snapshot has been installed in the Log, and must load it.
	Restore() error
}

// A Group is a node's member of a group.
type Group struct {
	raft      *raft.Raft
	config    Config
	transport *transport
	opened    time.Time
	changes   atomic.Int32
	// outdated is a term that this member is still in, although other nodes' reports show that the
	// group has a later leader.
	outdated atomic.Uint64
	watching sync.WaitGroup
}

// Found gives an empty log the first members of its group.
func Found(log *store.Log, founders []Peer) error {
	if last, _ := log.LastIndex(); last > 0 || log.State().SnapshotIndex > 0 {
		return nil
	}
	first := raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(Configuration(founders))}
	if err := log.StoreLog(&first); err != nil {
		return err
	}
	return log.Update(func(s *store.State) { s.Term = max(s.Term, first.Term) })
}

// Start has a member join in. The machine must have loaded the log's snapshot.
func Start(config Config, machine Machine) (*Group, error) {
	g := &Group{config: config, opened: time.Now(), transport: newTransport(config)}
	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger = raft.ServerID(config.Self.ID), newLogger(config.Logger)
	// The library's own elections are only the fallback for those of election.go.
	// It sends a heartbeat every tenth to fifth of this time.
	fallback := 2 * config.Timeout
	settings.HeartbeatTimeout, settings.ElectionTimeout, settings.LeaderLeaseTimeout = fallback, fallback, config.Timeout
	settings.CommitTimeout, settings.MaxAppendEntries = commitNotice, entriesPerMessage
	settings.ShutdownOnRemove, settings.NoLegacyTelemetry = false, true
	// The groups share a log, so their node takes the snapshots, and not the library.
	settings.NoSnapshotRestoreOnStart, settings.SnapshotThreshold, settings.SnapshotInterval = true, math.MaxUint64, time.Hour

	var err error
	g.raft, err = raft.NewRaft(settings, stateMachine{machine}, logStore{config.Log, g.transport}, config.Log, config.Log, g.transport)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start group %d: %w", config.Log.Group(), err), g.transport.Close())
	}
	g.transport.raft.Store(g.raft)
	// The observer has no channel, so the library only calls its filter.
	g.raft.RegisterObserver(raft.NewObserver(nil, false, func(seen *raft.Observation) bool {
		if _, isLeader := seen.Data.(raft.LeaderObservation); isLeader {
			config.LeaderChanged.Send()
		}
		return false
	}))
	g.watching.Go(g.watchLeader)
	return g, nil
}

// Close stops the member.
func (g *Group) Close() error {
	defer g.watching.Wait()
	// The library waits for the messages that are under way before it closes its transport.
	return errors.Join(g.transport.Close(), g.raft.Shutdown().Error())
}

// Accept serves a connection that a peer opened for this group, and then closes it.
func (g *Group) Accept(conn net.Conn) { g.transport.serve(conn) }

// A Proposal is a command on its way into the log.
type Proposal struct {
	group  *Group
	future raft.ApplyFuture
}

// Propose has the leader log a command.
func (g *Group) Propose(command []byte) Proposal { return Proposal{g, g.raft.Apply(command, 0)} }

// Wait returns the command's index once it has been applied here, and the
// machine's answer. After any other error the command may yet be committed.
func (p Proposal) Wait() (index uint64, answer, err error) {
	if err := p.group.await(p.future); err != nil {
		return 0, nil, err
	}
	answer, _ = p.future.Response().(error)
	return p.future.Index(), answer, nil
}

// Barrier returns once a leader has applied all that any leader has committed.
func (g *Group) Barrier() error { return g.await(g.raft.Barrier(QueueTime)) }

// await waits for one of the library's futures. It gives up when the member is closed, since the
// library may then never answer.
func (g *Group) await(future raft.Future) error {
	answer := make(chan error, 1)
	go func() { answer <- future.Error() }()
	select {
	case err := <-answer:
		return err
	case <-g.transport.pool.open.Done():
		return raft.ErrRaftShutdown
	}
}

// Confirm returns once a majority has shown that this member still led in a
// term after Confirm was called. That is all that a read needs, and it touches no disk.
func (g *Group) Confirm(term uint64) error { return g.transport.confirm(term) }

// HoldsLease reports whether a majority has answered this member, as the leader
// of a term, so lately that it would not yet elect another.
func (g *Group) HoldsLease(term uint64) bool { return g.transport.holdsLease(term) }

// Elections receives a value soon after the member has become the leader or has ceased to be.
func (g *Group) Elections() <-chan bool { return g.raft.LeaderCh() }

// Term returns the member's current term.
func (g *Group) Term() uint64 { return g.raft.CurrentTerm() }

// LastIndex returns the index of the member's last entry.
func (g *Group) LastIndex() uint64 { return g.raft.LastIndex() }

// AppliedIndex returns the index of the last entry that the library has handed to the machine, which
// may still be applying it.
func (g *Group) AppliedIndex() uint64 { return g.raft.AppliedIndex() }

// Members returns the group's members as this one last heard of them.
func (g *Group) Members() (voters, learners []string) {
	for _, server := range serversOf(g.raft) {
		if server.Suffrage == raft.Voter {
			voters = append(voters, string(server.ID))
		} else {
			learners = append(learners, string(server.ID))
		}
	}
	return voters, learners
}

// Voters returns the voters with their addresses.
func (g *Group) Voters() (voters []Peer) {
	for _, server := range serversOf(g.raft) {
		if server.Suffrage == raft.Voter {
			voters = append(voters, peerAt(server.Address))
		}
	}
	return voters
}

func serversOf(r *raft.Raft) []raft.Server { return r.GetConfiguration().Configuration().Servers }

// LeaderID returns the node that this member takes to be the leader, or "".
func (g *Group) LeaderID() string {
	_, id := g.raft.LeaderWithID()
	return string(id)
}

// NoteLeaderIn tells the member that some node leads the group in a term.
func (g *Group) NoteLeaderIn(term uint64) {
	if own := g.Term(); term > own {
		g.outdated.Store(own)
	}
}

// IsLeftBehind reports whether the group has a later leader than this member has heard
// from. One that has been removed hears nothing more, and takes long to doubt its last leader.
func (g *Group) IsLeftBehind() bool { return g.outdated.Load() == g.Term() }

// IsLeader reports whether this member takes itself to be the leader.
func (g *Group) IsLeader() bool { return g.raft.State() == raft.Leader }

// IsCandidate reports whether this member stands for election. One that has lost an election
// remains a candidate until the library's timeout, and until then ignores a leader's handover.
func (g *Group) IsCandidate() bool { return g.raft.State() == raft.Candidate }

// Add makes a peer a member, which gets the log but has no vote unless told.
func (g *Group) Add(peer Peer, voter bool) error {
	g.changes.Add(1)
	defer g.changes.Add(-1)
	add := g.raft.AddNonvoter
	if voter {
		add = g.raft.AddVoter
	}
	return g.await(add(peer.server().ID, peer.server().Address, 0, QueueTime))
}

// Remove takes a member out.
func (g *Group) Remove(id string) error {
	g.changes.Add(1)
	defer g.changes.Add(-1)
	return g.await(g.raft.RemoveServer(raft.ServerID(id), 0, QueueTime))
}

// ChangingMembers reports whether a leader's Members may not be committed yet.
func (g *Group) ChangingMembers() bool {
	return g.changes.Load() > 0 || g.config.Log.TermAt(g.raft.CommitIndex()) != g.Term()
}

// SilentFor returns how long the member has been open and heard from no leader.
func (g *Group) SilentFor() time.Duration {
	return min(time.Since(g.opened), time.Since(g.raft.LastContact()))
}

// HandOver makes another voter the leader.
func (g *Group) HandOver(to Peer) error {
	// The new leader must have the whole log first. The library would wait for that itself, but its
	// second wait for a peer that is down never ends, and the member then refuses all entries.
	for began := time.Now(); !g.transport.hasAcknowledged(to.ID, store.EntryID{Term: g.Term(), Index: g.LastIndex()}); time.Sleep(time.Millisecond) {
		if time.Since(began) > g.config.Timeout {
			return errors.New("the node does not have the whole log")
		}
	}
	return g.await(g.raft.LeadershipTransferToServer(to.server().ID, to.server().Address))
}

// Campaign starts an election at once, without waiting for a leader to fall silent.
func (g *Group) Campaign() {
	g.transport.leader.noteElection(g.config.Timeout)
	_, _ = g.transport.deliver(&raft.TimeoutNowRequest{RPCHeader: g.transport.header}, nil) // at worst the timeout starts one
}

// logStore syncs before it returns, unless the transport will do so in time.
type logStore struct {
	*store.Log
	transport *transport
}

// StoreLogs lets a leader send commands while it writes them, if only a follower's
// answer can commit them. The transport holds that answer back until they are on
// this disk too, and likewise a follower's own answer.
func (s logStore) StoreLogs(entries []*raft.Log) error {
	if err := s.Log.StoreLogs(entries); err != nil {
		return err
	}
	onlyCommands := !slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type != raft.LogCommand })
	if onlyCommands && s.transport.hasOtherVoters() {
		return nil
	}
	return s.Store().Sync()
}

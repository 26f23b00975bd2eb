// Package replica keeps the copies of a group's shards the same through Raft.
//
// The leader runs calls first and logs their records afterwards, so its state
// is ahead of the log. It only confirms its own entries, since applying one
// would overwrite newer charges. Followers apply them. A leader that loses its
// term with changes unconfirmed rebuilds its state from snapshot and log.
//
// Keys are reclaimed by the time in the log, on the leader too: no replica
// drops a key that a later leader may still take to be alive.
package replica

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard"
)

// Config is what all the replicas of a node share.
type Config struct {
	Shards *shard.Set
	Wall   shard.WallClock
	// Walls returns what the members' wall clocks read, for those that have answered lately.
	Walls func() (readings []shard.Span, members int)
	// Member returns the settings of the node's member of a group.
	Member func(log *store.Log) group.Config
	// AckLeader lets replies leave before a majority has their changes.
	AckLeader bool
	// OnSplit is told of a split once it has been applied. added is this node's
	// replica of the new group, which has started, or nil if the node has none yet.
	OnSplit func(split Split, added *Replica)
	// FormerScripts returns the records of the scripts that the roster of format 1
	// kept, or false if the node has yet to catch up with the roster.
	FormerScripts func() (records []byte, known bool)
}

// A Replica is a node's copy of one group.
type Replica struct {
	// Group is nil until Start.
	*group.Group
	config Config
	log    *store.Log
	logger *slog.Logger
	shards *shard.Group
	extent atomic.Pointer[command.Extent]

	clock      *clock
	machine    machine
	leadership atomic.Pointer[leadership]

	exclusiveTasks chan exclusiveTask
	open           context.Context
	close          context.CancelFunc
	running        sync.WaitGroup
}

func newReplica(config Config, log *store.Log, extent command.Extent) *Replica {
	r := &Replica{config: config, log: log, logger: config.Member(log).Logger, clock: newClock(config.Wall), exclusiveTasks: make(chan exclusiveTask)}
	r.open, r.close = context.WithCancel(context.Background())
	r.machine.replica = r
	r.extent.Store(&extent)
	return r
}

// Open loads the replica that a log holds, or makes an empty one with these
// shards. It takes no part in its group until Start.
func Open(config Config, log *store.Log, extent command.Extent) (_ *Replica, err error) {
	r := newReplica(config, log, extent)
	if r.shards, err = config.Shards.AddGroup(extent, r.clock.Now, r.clock.loggedTime); err != nil {
		return nil, err
	}
	r.shards.OnStep(r.noteStep)
	if !log.State().Hosted {
		err = log.Update(func(s *store.State) { s.Hosted, s.First, s.End = true, extent.First, extent.End })
	}
	if err == nil {
		err = r.machine.reload(0)
	}
	if err != nil {
		r.shards.Close()
		return nil, err
	}
	return r, nil
}

// Start has the replica take part in its group.
func (r *Replica) Start() (err error) {
	settings := r.config.Member(r.log)
	settings.Clock = r.clock
	// No entry is applied before the replica knows its member.
	r.machine.mutex.Lock()
	defer r.machine.mutex.Unlock()
	if r.Group, err = group.Start(settings, &r.machine); err == nil {
		r.running.Go(r.campaign)
	}
	return err
}

// Extent returns the group's shards, as far as this replica knows.
func (r *Replica) Extent() command.Extent { return *r.extent.Load() }

// Log returns the replica's part of the node's store.
func (r *Replica) Log() *store.Log { return r.log }

// Leads reports whether the replica is the leader, and lets calls run.
func (r *Replica) Leads() bool { return r.leadership.Load() != nil }

// LeadingTerm returns the term in which the replica took the lead, or 0 while it does not lead.
func (r *Replica) LeadingTerm() uint64 {
	if l := r.leadership.Load(); l != nil {
		return l.term
	}
	return 0
}

// Serves reports whether calls should run here now. A leader that has not heard
// from its majority lately, or whose commits are stuck, could only leave them in doubt.
func (r *Replica) Serves(extent command.Extent) bool {
	l := r.leadership.Load()
	return l != nil && r.Extent() == extent && !l.stuck.Load() && r.HoldsLease(l.term)
}

// Upkeep is to be called about ten times a second, by one goroutine.
func (r *Replica) Upkeep() {
	l := r.leadership.Load()
	if r.checkClock(l != nil); l != nil {
		l.failIfOverdue()
	}
}

// Interrupt has a snapshot that is under way give up. Only Close may follow.
func (r *Replica) Interrupt() { r.close() }

// Close stops the replica and frees its memory.
func (r *Replica) Close() (err error) {
	r.close()
	r.machine.stopLeading()
	if r.Group != nil {
		err = r.Group.Close()
	}
	r.running.Wait()
	r.shards.Close()
	return err
}

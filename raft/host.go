package raft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/peer"
	"github.com/sluicedb/sluice/raft/replica"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard/frame"
	"github.com/sluicedb/sluice/shard/journal"
)

// A host holds a node's open store, and all that depends on it: the node's replicas and its member of
// the roster's group. If the store fails the host is closed, and a new one is opened once the disk
// works again.
type host struct {
	node   *Node
	store  *store.Store
	roster *rosterGroup
	// memberID is the node's ID, and opening the progress of its log, as of when the store was opened.
	memberID string
	opening  peer.Progress
	// replicas are by the numbers of their groups. There are no more groups than shards.
	replicas []atomic.Pointer[replica.Replica]

	// changing is the lock for adding or dropping a replica. Closing a replica takes time, and a
	// simulation's clock stands still while anyone waits for a sync.Mutex, so this lock is a channel.
	changing chan struct{}
	closed   bool
}

func (h *host) lock()   { h.changing <- struct{}{} }
func (h *host) unlock() { <-h.changing }

// openHost opens the roster and the replicas that the node had, or founds them.
func (n *Node) openHost(end int64) (_ *host, err error) {
	self := n.identity.get()
	if self.Founded && !store.Exists(n.config.Dir) {
		return nil, &store.DamageError{Path: store.HeadPath(n.config.Dir), Err: errors.New("it is missing, so the node has lost its log")}
	}
	if self.OldCopy {
		return nil, n.oldCopyError()
	}
	h := &host{node: n, memberID: self.ID, replicas: make([]atomic.Pointer[replica.Replica], self.Shards), changing: make(chan struct{}, 1)}
	if h.store, err = store.Open(store.Options{Dir: n.config.Dir, End: end, Disk: n.config.Disk}); err != nil {
		return nil, err
	}
	h.opening = peer.Progress{Run: rand.Uint64() | 1, Opened: h.store.Position()}
	if !self.Founded {
		err = h.found()
	}
	if err == nil {
		err = h.start()
	}
	if err != nil {
		_ = h.store.Fail(err)
		_, _ = h.close()
		return nil, err
	}
	return h, nil
}

// found writes the first log entries of a new node. A founder's groups start with their voters, and
// with the state of the lone node that had this folder, if there was one.
func (h *host) found() error {
	n, self := h.node, h.node.identity.get()
	if !slices.Contains(self.Founders, self.Member) {
		if err := foundRoster(h.store, nil); err != nil {
			return err
		}
		return n.identity.update(func(i *identity) { i.Founded = true })
	}
	if err := foundRoster(h.store, peersOf(self.Founders)); err != nil {
		return err
	}
	n.hasRoster.Store(true)
	var scan func(frame.Sink) error
	if journal.Exists(n.config.Dir) {
		// A lone node's snapshot and journal, one after the other, are records that give its state.
		scan = func(sink frame.Sink) error { return journal.Read(n.config.Dir, sink) }
	}
	placement := place(self.Groups, self.Founders, self.Replicas)
	for _, extent := range command.NewLayout(self.Shards, self.firstShards()).Groups {
		if voters := placement[extent.Group]; slices.Contains(voters, self.Member) {
			if err := foundGroup(h.store.Log(extent.Group), extent, peersOf(voters), scan); err != nil {
				return err
			}
		}
	}
	return n.identity.update(func(i *identity) { i.Founded = true })
}

// foundRoster prepares the roster's log. A node that joins passes no founders, and gets the log from
// the leader.
func foundRoster(target *store.Store, founders []group.Peer) error {
	log := target.Log(rosterNumber)
	if err := log.Update(func(s *store.State) { s.Hosted = true }); err != nil || len(founders) == 0 {
		return err
	}
	return group.Found(log, founders)
}

// foundGroup starts a group with the records that scan gives, or empty if that is nil.
func foundGroup(log *store.Log, extent command.Extent, voters []group.Peer, scan func(frame.Sink) error) error {
	err := log.Update(func(s *store.State) {
		s.Hosted, s.First, s.End, s.Term = true, extent.First, extent.End, store.FirstEntry.Term
	})
	switch {
	case err != nil:
		return err
	case scan == nil:
		return group.Found(log, voters)
	}
	return log.Seed(store.FirstEntry, group.Configuration(voters), store.FirstEntry.Index, replica.NewFirstSource(extent.End, scan))
}

// start loads all replicas before any takes part, so that damage is found before the node has voted.
func (h *host) start() error {
	roster := &rosterGroup{node: h.node, log: h.store.Log(rosterNumber)}
	var loading errgroup.Group
	loading.Go(roster.Restore)
	for _, log := range h.store.Logs() {
		if state := log.State(); state.Hosted && log.Group() != rosterNumber {
			h.node.learnGroup(log.Group(), state.First)
			loading.Go(func() error {
				opened, err := replica.Open(h.replicaConfig(), log, command.Extent{Group: log.Group(), First: state.First, End: state.End})
				h.replicas[log.Group()].Store(opened)
				return err
			})
		}
	}
	err := loading.Wait()
	if err == nil {
		roster.Group, err = group.Start(h.memberConfig(roster.log), roster)
	}
	if err != nil {
		return err
	}
	h.roster = roster
	for _, hosted := range h.hosted() {
		if err := hosted.Start(); err != nil {
			return err
		}
	}
	return nil
}

func (h *host) replicaConfig() replica.Config {
	n := h.node
	return replica.Config{
		Shards: n.shards, Wall: n.config.Wall, Walls: n.readWalls,
		Member: h.memberConfig, AckLeader: n.config.AckLeader, FormerScripts: n.formerScripts,
		OnSplit: func(split replica.Split, added *replica.Replica) {
			if added != nil {
				h.replicas[split.Group].Store(added)
			}
			n.learnGroup(split.Group, split.First)
			n.log.Info("split a group", "group", split.Group, "first_shard", split.First)
		},
	}
}

func (h *host) memberConfig(log *store.Log) group.Config {
	n, number := h.node, log.Group()
	timeout := n.config.ElectionTimeout
	if number == rosterNumber {
		// No client's call waits for the roster, so its group can have a long timeout, which spares an
		// idle node many heartbeats.
		timeout = max(timeout, time.Second)
	}
	return group.Config{
		Log: log, Self: n.identity.get().peer(), Logger: n.log.With("group", groupName(number)), Timeout: timeout,
		LeaderChanged: n.leaderChecks,
		Dial: func(ctx context.Context, to group.Peer) (group.Conn, error) {
			hello, state := n.hello(peer.Raft, to.ID), log.State()
			hello.Group, hello.First, hello.End = number, state.First, state.End
			hello.Progress, hello.CalleeProgress = h.progress(), n.peerProgress.of(to.ID)
			return n.dial(ctx, to.Address, hello)
		},
	}
}

func groupName(number int) string {
	if number == rosterNumber {
		return "roster"
	}
	return strconv.Itoa(number)
}

// replica returns the node's replica of a group, or nil if it has none. The host may be nil.
func (h *host) replica(number int) *replica.Replica {
	if h == nil || number < 0 || number >= len(h.replicas) {
		return nil
	}
	return h.replicas[number].Load()
}

// group returns the node's member of a group, which may be the roster's, or nil if it has none. The
// host may be nil.
func (h *host) group(number int) *group.Group {
	if hosted := h.replica(number); hosted != nil {
		return hosted.Group
	}
	if h != nil && number == rosterNumber {
		return h.roster.Group
	}
	return nil
}

// hosted returns the node's replicas, in the order of their groups.
func (h *host) hosted() (replicas []*replica.Replica) {
	for number := 0; h != nil && number < len(h.replicas); number++ {
		if hosted := h.replica(number); hosted != nil {
			replicas = append(replicas, hosted)
		}
	}
	return replicas
}

// member returns the node's member of the group that a peer calls for. A leader
// that calls has made this node a member, so it makes an empty replica if need be.
func (h *host) member(hello peer.Hello) (*group.Group, error) {
	if hosted := h.group(hello.Group); hosted != nil {
		return hosted, nil
	}
	if shards := len(h.replicas); hello.Group < 0 || hello.Group >= shards || hello.First < 0 || hello.First >= hello.End || hello.End > shards {
		return nil, errors.New("no such group")
	}
	h.lock()
	defer h.unlock()
	if h.closed {
		return nil, errors.New("the node is stopping")
	}
	if h.replica(hello.Group) == nil {
		// This fails while another replica here has yet to apply the split that made the group.
		if err := h.add(command.Extent{Group: hello.Group, First: hello.First, End: hello.End}); err != nil {
			return nil, fmt.Errorf("cannot make a replica: %w", err)
		}
		h.node.log.Info("made a replica", "group", hello.Group)
	}
	return h.replica(hello.Group).Group, nil
}

func (h *host) add(extent command.Extent) error {
	added, err := replica.Open(h.replicaConfig(), h.store.Log(extent.Group), extent)
	if err != nil {
		return err
	}
	if err := added.Start(); err != nil {
		return errors.Join(err, added.Close())
	}
	h.replicas[extent.Group].Store(added)
	h.node.learnGroup(extent.Group, extent.First)
	return nil
}

// isAbandoned reports whether a replica has heard from no leader for so long that it is not needed as a voter.
func isAbandoned(hosted *replica.Replica) bool { return hosted.SilentFor() > 3*time.Second }

var errStillNeeded = errors.New("a group still relies on the replica")

// drop deletes a replica that its group has left behind.
func (h *host) drop(hosted *replica.Replica) error {
	h.lock()
	defer h.unlock()
	if h.closed || hosted.Log().Pinned() {
		return errStillNeeded
	}
	h.replicas[hosted.Extent().Group].Store(nil)
	if err := hosted.Close(); err != nil {
		return err
	}
	// The check is made again now that no message can arrive. If a leader has just sent one, the group
	// counts on what this replica has acknowledged.
	if !isAbandoned(hosted) || hosted.Log().Pinned() {
		return cmp.Or(h.add(hosted.Extent()), errStillNeeded)
	}
	return hosted.Log().Drop()
}

// close closes all replicas and then the store, and returns the position at which to open that again.
func (h *host) close() (end int64, err error) {
	h.lock()
	defer h.unlock()
	h.closed = true
	var errs []error
	// A replica may still split while others are being closed. The new group has a higher number, so
	// this loop reaches it.
	for number := range h.replicas {
		if hosted := h.replicas[number].Swap(nil); hosted != nil {
			errs = append(errs, hosted.Close())
		}
	}
	if h.roster != nil {
		errs = append(errs, h.roster.Close())
	}
	end, err = h.store.Close()
	return end, errors.Join(append(errs, err)...)
}

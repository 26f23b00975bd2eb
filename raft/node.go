// Package raft makes nodes into a cluster. Each group of shards is one Raft group
// on a few nodes, and one more group, on all of them, keeps the roster.
//
// No node is in charge. Placement follows from the roster, so all nodes work
// out the same, and each group's leader moves its own group towards it.
package raft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/rpc"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/raft/peer"
	"github.com/sluicedb/sluice/raft/replica"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/journal"
)

// Config describes a node. The settings for founding or joining a cluster are used only on the first
// start, until the node's folder has an identity.
type Config struct {
	Dir  string
	Name string
	// Address is where peers reach this node, and Advertise where clients do.
	Address, Advertise string
	// Listen is where to listen for peers, if not on Address.
	Listen string
	// Secrets returns the cluster secrets in use. It is nil if there are none.
	Secrets func() *peer.Secrets

	// Founders maps the names of the first nodes to their addresses.
	Founders                 map[string]string
	Shards, Groups, Replicas int
	// ExpectedShards, unless it is 0, must be the number that the cluster has.
	ExpectedShards int
	// Join is the address of any member.
	Join string

	AckLeader bool
	// ElectionTimeout is how long a group's leader may be silent before another is elected.
	ElectionTimeout time.Duration
	// PolicyDigest tells which policies the node holds.
	PolicyDigest func() string
	// PolicyTotals returns the node's counts of their decisions.
	PolicyTotals func() map[string]policy.Totals
	// ServeBroker takes the connections on which other nodes relay published messages.
	ServeBroker func(net.Conn)
	Memory      *memory.Budget
	Log         *slog.Logger

	// The rest is for simulations. Left out, they are the machine's own.
	Sockets peer.Sockets
	Disk    store.Disk
	Wall    shard.WallClock
}

// A Node is this process's part in a cluster.
type Node struct {
	config   Config
	log      *slog.Logger
	network  *peer.Network
	identity *identityFile
	services map[peer.Purpose]*rpc.Server
	// serveForwarding takes the connections on which other nodes send calls.
	serveForwarding func(net.Conn)
	shards          *shard.Set

	// ready is set while the node is a member, and has opened its groups at least once.
	ready    atomic.Bool
	stopping atomic.Bool
	// started is set once Start has given the node time to hear from its peers.
	started atomic.Bool
	// dismissal is the call of a recovered cluster that the node has yet to weigh, or nil.
	dismissal atomic.Pointer[FormerCluster]
	// host is nil while the disk has failed, and failure then says how.
	host    atomic.Pointer[host]
	failure atomic.Pointer[error]

	roster       atomic.Pointer[roster]
	placed       atomic.Pointer[placedRoster]
	hasRoster    atomic.Bool
	peers        peers
	wallReadings wallReadings
	peerProgress peerProgress
	readiness    atomic.Pointer[readiness]

	// firstShards maps each group that the node has heard of to its first shard. layout is derived
	// from it.
	layoutMutex sync.Mutex
	firstShards map[int]int
	layout      atomic.Pointer[command.Layout]

	rebalance wakeup.Signal
	// leaderChecks is what LeaderChecks returns.
	leaderChecks wakeup.Signal
	stop         context.CancelFunc
	running      sync.WaitGroup
	// ended is done once the node cannot go on, and its cause says why.
	ended context.Context
	end   context.CancelCauseFunc
	// closeErr is what closing the last host returned.
	closeErr error
}

// ErrRemoved means that the node has learnt that it is no longer a member.
var ErrRemoved = errors.New("this node has been removed from the cluster")

// Start opens the node's folder and peer port, and returns once it is a member
// of a cluster. The groups may not have leaders yet.
func Start(ctx context.Context, config Config, serveForwarding func(net.Conn)) (_ *Node, err error) {
	n := &Node{config: config, log: config.Log, serveForwarding: serveForwarding, rebalance: wakeup.NewSignal(), stop: func() {}}
	n.peers.node, n.leaderChecks = n, wakeup.NewSignal()
	n.ended, n.end = context.WithCancelCause(context.Background())
	if n.identity, err = lockIdentity(config.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()
	damage := n.loadIdentity()
	if damage != nil && !isDamage(damage) {
		return nil, damage
	}
	if n.identity.get().Removed {
		return nil, ErrRemoved
	}
	n.peerProgress.replace(n.identity.get().PeerProgress)
	if err := n.listen(); err != nil {
		return nil, err
	}
	var h *host
	if err = damage; err == nil {
		h, err = n.becomeMemberAndOpen(ctx)
	}
	if isDamage(err) {
		h, err = n.refill(ctx, err)
	}
	if err != nil {
		return nil, err
	}

	n.host.Store(h)
	n.ready.Store(true)
	ctx, n.stop = context.WithCancel(context.Background())
	n.running.Go(func() { n.shards.Reclaim(ctx) })
	n.running.Go(func() {
		// Every entry of the log passes through the heap.
		defer runtime.KeepAlive(memory.Ballast())
		if err := n.supervise(ctx, h); ctx.Err() != nil {
			n.closeErr = err
		} else {
			n.end(err)
		}
	})
	for _, former := range n.identity.get().FormerClusters {
		for _, address := range former.Addresses {
			n.running.Go(func() { n.dismiss(ctx, former, address) })
		}
	}
	n.awaitRoster()
	n.started.Store(true)
	n.weighDismissal()
	if err := context.Cause(n.ended); err != nil {
		return nil, err
	}
	return n, nil
}

func (n *Node) loadIdentity() error {
	isFounded := func() bool { return n.identity.get().Founded }
	hasLoneState := journal.Exists(n.config.Dir)
	if _, err := os.Stat(n.identity.path); err != nil && hasLoneState && len(n.config.Founders) != 1 {
		return fmt.Errorf("%s holds a lone node's state. To found a cluster with it, name only this node in --peers, and start the others with --join", n.config.Dir)
	}
	err := n.identity.load(n.config)
	if errors.Is(err, errFormat1) {
		err = n.upgrade()
	}
	if err == nil && isFounded() {
		err = cmp.Or(n.adoptStaged(), n.removeFormerFiles())
	}
	return err
}

// removeFormerFiles deletes what the node's store has taken over, from a lone node or from format 1.
func (n *Node) removeFormerFiles() (err error) {
	if journal.Exists(n.config.Dir) {
		err = journal.Remove(n.config.Dir)
	}
	for _, folder := range format1Folders(n.config.Dir) {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return err
}

func (n *Node) listen() (err error) {
	listen := cmp.Or(n.config.Listen, n.config.Address)
	if n.network, err = peer.Listen(n.config.Sockets, listen, n.config.Secrets, n.log); err != nil {
		return fmt.Errorf("listen for peers on %s: %w", listen, err)
	}
	n.log.Info("listening for peers", "address", n.network.Address())
	n.services = map[peer.Purpose]*rpc.Server{peer.Greeting: rpc.NewServer(), peer.Control: rpc.NewServer()}
	err = errors.Join(
		n.services[peer.Greeting].RegisterName(joinServiceName, joinService{n}),
		n.services[peer.Control].RegisterName(controlServiceName, controlService{n}))
	if err == nil {
		go n.network.Serve(n.admit)
	}
	return err
}

// becomeMemberAndOpen makes the node a member, if it is not one already, and opens its groups.
func (n *Node) becomeMemberAndOpen(ctx context.Context) (*host, error) {
	if err := n.becomeMember(ctx); err != nil {
		return nil, err
	}
	spec := n.identity.get().clusterSpec
	if err := n.config.checkShards(spec); err != nil {
		return nil, err
	}
	if n.shards == nil {
		n.shards, n.firstShards = shard.NewClusterSet(spec.Shards, n.config.Memory), spec.firstShards()
		n.layout.Store(command.NewLayout(spec.Shards, n.firstShards))
	}
	h, err := n.openHost(0)
	if err != nil {
		return nil, err
	}
	if err := n.removeFormerFiles(); err != nil {
		n.log.Warn("cannot delete files that are no longer needed", "error", err)
	}
	return h, nil
}

// awaitRoster gives a node a moment to get the roster, so that the first thing it
// tells clients is not a cluster without it.
//
// If a member does not answer, the node waits out that moment even if it has the roster. That member may
// have been recovered as a new cluster, whose call then arrives before any client has been served.
func (n *Node) awaitRoster() {
	// A node that restarts may be the first to do so, and then no one can give it the roster. One that
	// joins has just been answered, so it is worth waiting longer.
	const restarting, joining = 500 * time.Millisecond, 3 * time.Second
	for began := time.Now(); time.Since(began) < joining; time.Sleep(leastPollGap / 2) {
		n.Refresh()
		isInformed := n.knowsRoster() && n.peers.view().hasAllUp()
		if n.ended.Err() != nil || n.peers.routeTo(n.ID()) != nil && (isInformed || time.Since(began) > restarting) {
			return
		}
	}
}

// knowsRoster reports whether the node has caught up with the roster since it started.
func (n *Node) knowsRoster() bool {
	return n.hasRoster.Load() || n.freshSituation().rosterIsCurrent()
}

func (n *Node) admit(hello peer.Hello) (serve func(net.Conn), refusal error) {
	self, caller := n.identity.get(), cmp.Or(hello.Origin, hello.From)
	switch {
	case hello.Purpose == peer.Greeting:
	case !n.ready.Load():
		return nil, errors.New("the node is starting")
	case slices.ContainsFunc(self.FormerClusters, func(former FormerCluster) bool { return former.ID == hello.Cluster }):
		return nil, errCallerRemoved
	case hello.Cluster != self.Cluster:
		return nil, errors.New("the node belongs to another cluster")
	case hello.Callee() != self.ID:
		return nil, fmt.Errorf("the node there is %s, not %s", self.ID, hello.Callee())
	case n.roster.Load().wasRemoved(caller):
		return nil, errCallerRemoved
	case len(hello.Via) > 0:
		return n.relay(hello)
	case hello.Purpose == peer.Forwarding:
		return n.serveForwarding, nil
	case hello.Purpose == peer.Broker:
		return n.config.ServeBroker, nil
	case hello.Purpose == peer.Raft:
		h := n.host.Load()
		if h == nil {
			return nil, errors.New("the node's disk has failed")
		}
		if err := h.checkCaller(caller, hello); err != nil {
			return nil, err
		}
		member, err := h.member(hello)
		if err != nil {
			return nil, err
		}
		return member.Accept, nil
	}
	service := n.services[hello.Purpose]
	if service == nil {
		return nil, errors.New("unknown purpose")
	}
	return func(conn net.Conn) { service.ServeConn(conn) }, nil
}

const errCallerRemoved = peer.RefusalError("the caller has been removed from the cluster")

// Peers returns the IDs of the other members.
func (n *Node) Peers() (ids []string) {
	for _, member := range n.roster.Load().Members {
		if member.ID != n.ID() {
			ids = append(ids, member.ID)
		}
	}
	return ids
}

// noteRemoval ends a node that has learnt that it is no longer a member. It will not start
// again either, or it might one day make a majority with others that were removed.
func (n *Node) noteRemoval() {
	if !n.identity.get().Removed {
		_ = n.identity.update(func(i *identity) { i.Removed = true }) // if this fails, the node learns it anew
	}
	n.end(ErrRemoved)
}

// learnGroup notes that a group exists. Groups only ever split, so what nodes have heard adds up.
func (n *Node) learnGroup(number, first int) {
	n.layoutMutex.Lock()
	defer n.layoutMutex.Unlock()
	if _, known := n.firstShards[number]; !known {
		n.firstShards = maps.Clone(n.firstShards)
		n.firstShards[number] = first
		n.layout.Store(command.NewLayout(n.shards.Len(), n.firstShards))
	}
}

// Layout returns the groups that the node has heard of.
func (n *Node) Layout() *command.Layout { return n.layout.Load() }

// ID returns the node's ID.
func (n *Node) ID() string { return n.identity.get().ID }

// Shards returns all shards of the cluster. Only those of this node's replicas have keys.
func (n *Node) Shards() *shard.Set { return n.shards }

// Replica returns the node's replica of a group, or nil.
func (n *Node) Replica(group int) *replica.Replica { return n.host.Load().replica(group) }

// DiskErr returns why the node's replicas take no part at present, or nil.
func (n *Node) DiskErr() error {
	if h := n.host.Load(); h != nil && h.store.Stalled() {
		return errors.New("the disk does not answer")
	}
	if failure := n.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Ended is done once the node cannot go on. Its cause is ErrRemoved, or what went wrong.
func (n *Node) Ended() context.Context { return n.ended }

// Close stops the node. Call StepAside first, to spare clients a failover.
func (n *Node) Close() error {
	n.ready.Store(false)
	n.stop()
	if n.network != nil {
		n.network.Close()
	}
	n.running.Wait()
	return errors.Join(n.closeErr, n.identity.close())
}

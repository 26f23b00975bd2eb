package raft

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/rpc"
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft/peer"
)

const (
	controlServiceName = "Control"
	// changeTime bounds a change of the roster, with any election that it meets.
	changeTime = 2 * time.Second
)

// ErrNoQuorum means that a change to the roster may or may not be made.
var ErrNoQuorum = errors.New("a majority of the nodes did not answer")

// controlService serves the other members.
type controlService struct{ node *Node }

func (c controlService) Report(caller string, reply *Report) error {
	*reply = c.node.report()
	reply.CallerRemoved = c.node.roster.Load().wasRemoved(caller)
	reply.CallerProgress = c.node.peerProgress.of(caller)
	return nil
}

// A ChangeResult is the outcome of a Change: its index in the roster's log, and why it was refused, if
// it was. Both are zero if the node that was asked does not lead the roster's group.
type ChangeResult struct {
	Index   uint64
	Refusal string
}

func (c controlService) Change(change Change, result *ChangeResult) error {
	data, err := json.Marshal(change)
	if err != nil {
		return err
	}
	h := c.node.host.Load()
	if h == nil || !h.roster.IsLeader() {
		return nil
	}
	if index, refusal, err := h.roster.Propose(data).Wait(); err == nil {
		if result.Index = index; refusal != nil {
			result.Refusal = refusal.Error()
		}
	}
	return nil
}

// AwaitRoster returns once this node has applied the roster's change with that index, or after
// peerTimeout.
func (c controlService) AwaitRoster(index uint64, _ *bool) error {
	for deadline := time.Now().Add(peerTimeout); c.node.roster.Load().Index < index && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	return nil
}

// An Order is something that an admin asks of all nodes.
type Order int

// The orders.
const (
	// Rebalance spreads the leaders at once, as the nodes would soon by themselves.
	Rebalance Order = iota + 1
	// ForgetEvaluatedScripts drops the scripts that a node has cached from EVAL. They are in no log,
	// so SCRIPT FLUSH has to tell each node.
	ForgetEvaluatedScripts
)

func (c controlService) RunOrder(order Order, _ *bool) error {
	switch n := c.node; order {
	case Rebalance:
		n.rebalance.Send()
	case ForgetEvaluatedScripts:
		n.shards.ForgetEvaluatedScripts()
	}
	return nil
}

// Order passes an order to the nodes that are up.
func (n *Node) Order(ctx context.Context, order Order) { broadcast(ctx, n, "RunOrder", order) }

// broadcast calls all members that are up, this one too, and waits for them.
func broadcast[Request any](ctx context.Context, n *Node, method string, request Request) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for id, seen := range n.peers.view() {
		if r := n.peers.routeTo(id); seen.up && r != nil {
			calls.Go(func() { _, _ = peer.Call[bool](ctx, r.control, controlServiceName+"."+method, request) })
		}
	}
}

// changeRoster returns once all nodes that are up know of the change.
func (n *Node) changeRoster(ctx context.Context, change Change) error {
	ctx, cancel := context.WithTimeout(ctx, changeTime)
	defer cancel()
	for ticker := time.NewTicker(leastPollGap); ctx.Err() == nil; wait(ctx, ticker.C) {
		leader := n.peers.routeTo(n.Leader(rosterNumber))
		if leader == nil {
			continue
		}
		result, err := peer.Call[ChangeResult](ctx, leader.control, controlServiceName+".Change", change)
		if _, failed := errors.AsType[rpc.ServerError](err); failed {
			return err
		}
		if err != nil || result.Index == 0 {
			continue
		}
		if result.Refusal != "" {
			return errors.New(result.Refusal)
		}
		broadcast(ctx, n, "AwaitRoster", result.Index)
		return nil
	}
	if !n.HasMajority() {
		return fmt.Errorf("%w: %w", ErrNoQuorum, ErrNoMajority)
	}
	return ErrNoQuorum
}

// Remove starts to move a member's replicas away. When none is left, the
// member is dropped from the roster, and stops if it is running.
func (n *Node) Remove(ctx context.Context, name string) error {
	if name == "" {
		return fmt.Errorf("no member is named %q", name)
	}
	return n.changeRoster(ctx, Change{Leave: name})
}

// Split orders half of a group's shards to become a new group, and returns its number.
func (n *Node) Split(ctx context.Context, number int) (added int, err error) {
	spec := n.identity.get().clusterSpec
	planned := command.NewLayout(spec.Shards, n.roster.Load().firstShards(spec)).Groups
	i := slices.IndexFunc(planned, func(e command.Extent) bool { return e.Group == number })
	switch {
	case i < 0:
		return 0, fmt.Errorf("there is no group %d; the groups are numbered from 0 to %d", number, len(planned)-1)
	case planned[i].End-planned[i].First == 1:
		return 0, fmt.Errorf("group %d has one shard, which cannot be cut; to get more shards, restore a backup into a new cluster", number)
	}
	split := Split{Group: len(planned), First: (planned[i].First + planned[i].End + 1) / 2}
	// The node repeats the change itself, which is safe. If the admin had to try again, that would
	// make a second split, which cannot be undone.
	const attempts = 3
	for range attempts {
		if err = n.changeRoster(ctx, Change{Split: &split}); !errors.Is(err, ErrNoQuorum) {
			return split.Group, err
		}
	}
	return 0, fmt.Errorf("%w. Before you try again, see in the cluster's status whether group %d exists", err, split.Group)
}

package raft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/rpc"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicedb/sluice/raft/peer"
)

const (
	joinServiceName   = "Greeting"
	joinRetryInterval = 100 * time.Millisecond
	reportInterval    = 5 * time.Second
)

// joinService answers nodes that are not members yet, and want to found or join the cluster.
type joinService struct{ node *Node }

// NodeInfo is what a node says of itself to one that is not a member.
type NodeInfo struct {
	Self Member
	// Plan describes the cluster that the node's flags would found. Spec is the one that it belongs
	// to, if any.
	Plan string
	Spec clusterSpec
	// HealthyWithoutCaller is set if every group has a majority without the node that asks.
	HealthyWithoutCaller bool
}

func (g joinService) Describe(caller string, reply *NodeInfo) error {
	n, self := g.node, g.node.identity.get()
	*reply = NodeInfo{self.Member, n.config.plan(), self.clusterSpec, n.ready.Load() && n.situation().isHealthyWithout(caller)}
	return nil
}

func (g joinService) Join(joiner Member, reply *NodeInfo) error {
	n := g.node
	if !n.ready.Load() {
		return errors.New("the node is starting")
	}
	ctx, cancel := context.WithTimeout(context.Background(), changeTime)
	defer cancel()
	for _, member := range n.roster.Load().Members {
		if member.ID != joiner.ID && member.Name == joiner.Name {
			if running, _ := n.peers.answers(ctx, member.ID); running {
				return fmt.Errorf("a running member is already named %q", joiner.Name)
			}
		}
	}
	if err := n.changeRoster(ctx, Change{Join: &joiner}); err != nil {
		return err
	}
	return g.Describe(joiner.Name, reply)
}

func (c *Config) checkShards(spec clusterSpec) error {
	if c.ExpectedShards == 0 || spec.Cluster == "" || c.ExpectedShards == spec.Shards {
		return nil
	}
	return fmt.Errorf("the cluster was made with %d shards, so leave --shards out; to change the number, restore a backup into a new cluster", spec.Shards)
}

func (c *Config) plan() string {
	return fmt.Sprintf("peers %v, %d shards, %d groups, %d replicas", c.Founders, c.Shards, c.Groups, c.Replicas)
}

// A finalError is one that trying again will not mend.
type finalError struct{ error }

// becomeMember makes the node a member, if it is not one already.
func (n *Node) becomeMember(ctx context.Context) error {
	if n.identity.get().Cluster != "" {
		return nil
	}
	if err := n.moveDamagedAside(); err != nil {
		return err
	}
	for attempt, reported := 0, time.Now().Add(time.Second-reportInterval); ; attempt++ {
		var found clusterSpec
		var err error
		switch contacts := n.identity.get().Contacts; {
		case len(contacts) > 0:
			found, err = n.join(ctx, contacts[attempt%len(contacts)])
		case n.config.Join != "":
			found, err = n.join(ctx, n.config.Join)
		default:
			found, err = n.found(ctx)
		}
		if err == nil {
			return n.identity.update(func(i *identity) { i.clusterSpec = found })
		}
		if _, final := errors.AsType[finalError](err); final || errors.Is(err, peer.ErrNeedsSecret) {
			return err
		}
		if time.Since(reported) > reportInterval {
			reported = time.Now()
			n.log.Warn("waiting to enter the cluster", "cause", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(joinRetryInterval):
		}
	}
}

func callAsNonMember[Request any](ctx context.Context, n *Node, address, method string, request Request) (*NodeInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*changeTime)
	defer cancel()
	link := n.network.NewClient(address, peer.Hello{Purpose: peer.Greeting})
	defer link.Close()
	return peer.Call[NodeInfo](ctx, link, joinServiceName+"."+method, request)
}

func (n *Node) join(ctx context.Context, address string) (clusterSpec, error) {
	reply, err := callAsNonMember(ctx, n, address, "Describe", n.config.Name)
	if err == nil {
		if err := n.config.checkShards(reply.Spec); err != nil {
			return clusterSpec{}, finalError{err}
		}
		reply, err = callAsNonMember(ctx, n, address, "Join", n.identity.get().Member)
	}
	if refusal, ok := errors.AsType[rpc.ServerError](err); ok {
		err = fmt.Errorf("%s refuses: %w", address, refusal)
	}
	if err != nil {
		return clusterSpec{}, err
	}
	return reply.Spec, nil
}

// found makes a new cluster once all its founders have answered and agree on its shape. If the cluster
// already exists without this node's ID, the node has lost its disk since, and it joins as a new
// member.
func (n *Node) found(ctx context.Context) (clusterSpec, error) {
	self := n.identity.get().Member
	spec := clusterSpec{Shards: n.config.Shards, Groups: n.config.Groups, Replicas: n.config.Replicas}
	var missing, disagreement error
	for _, name := range slices.Sorted(maps.Keys(n.config.Founders)) {
		address := n.config.Founders[name]
		other, err := callAsNonMember(ctx, n, address, "Describe", n.config.Name)
		switch {
		case err != nil:
			missing = cmp.Or(missing, fmt.Errorf("the founder %s: %w", name, err))
		case other.Self.Name != name:
			return spec, finalError{fmt.Errorf("the node at %s is named %q, but --peers calls it %q", address, other.Self.Name, name)}
		case other.Spec.Cluster != "" && slices.Contains(other.Spec.Founders, self):
			return other.Spec, nil
		case other.Spec.Cluster != "":
			joined, err := n.join(ctx, address)
			if err == nil {
				n.log.Warn("the cluster exists but this folder is new, so this node has joined as a new member")
				return joined, nil
			}
			missing = cmp.Or(missing, err)
		case other.Plan != n.config.plan():
			disagreement = fmt.Errorf("the founder %s wants %s, but this node wants %s", name, other.Plan, n.config.plan())
		default:
			spec.Founders = append(spec.Founders, other.Self)
		}
	}
	spec.Cluster = fmt.Sprintf("%016x", xxhash.Sum64String(fmt.Sprint(spec.Founders)))
	return spec, cmp.Or(disagreement, missing)
}

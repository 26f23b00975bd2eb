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
	greetingService = "Greeting"
	greetInterval   = 100 * time.Millisecond
	reportInterval  = 5 * time.Second
)

// greeter serves nodes that are not members yet.
type greeter struct{ node *Node }

// An Introduction is what a node says of itself to one that is not a member.
type Introduction struct {
	Self Member
	// Plan is what the node would found, and Charter what it belongs to.
	Plan    string
	Charter charter
	// SoundWithoutCaller is set if every group has a majority without the node that asks.
	SoundWithoutCaller bool
}

func (g greeter) Introduce(caller string, reply *Introduction) error {
	n, self := g.node, g.node.identity.get()
	*reply = Introduction{self.Member, n.config.plan(), self.charter, n.ready.Load() && n.situation().isSoundWithout(caller)}
	return nil
}

func (g greeter) Join(joiner Member, reply *Introduction) error {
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
	return g.Introduce(joiner.Name, reply)
}

func (c *Config) checkShards(made charter) error {
	if c.ExpectedShards == 0 || made.Cluster == "" || c.ExpectedShards == made.Shards {
		return nil
	}
	return fmt.Errorf("the cluster was made with %d shards, so leave --shards out; to change the number, restore a backup into a new cluster", made.Shards)
}

func (c *Config) plan() string {
	return fmt.Sprintf("peers %v, %d shards, %d groups, %d replicas", c.Founders, c.Shards, c.Groups, c.Replicas)
}

// finalError marks what waiting will not mend.
type finalError struct{ error }

// enter makes the node a member, if it is not one already.
func (n *Node) enter(ctx context.Context) error {
	if n.identity.get().Cluster != "" {
		return nil
	}
	if err := n.setAside(); err != nil {
		return err
	}
	for attempt, reported := 0, time.Now().Add(time.Second-reportInterval); ; attempt++ {
		var found charter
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
			return n.identity.update(func(i *identity) { i.charter = found })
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
		case <-time.After(greetInterval):
		}
	}
}

func greet[Request any](ctx context.Context, n *Node, address, method string, request Request) (*Introduction, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*changeTime)
	defer cancel()
	link := n.network.Link(address, peer.Hello{Purpose: peer.Greeting})
	defer link.Close()
	return peer.Call[Introduction](ctx, link, greetingService+"."+method, request)
}

func (n *Node) join(ctx context.Context, address string) (charter, error) {
	reply, err := greet(ctx, n, address, "Introduce", n.config.Name)
	if err == nil {
		if err := n.config.checkShards(reply.Charter); err != nil {
			return charter{}, finalError{err}
		}
		reply, err = greet(ctx, n, address, "Join", n.identity.get().Member)
	}
	if refusal, ok := errors.AsType[rpc.ServerError](err); ok {
		err = fmt.Errorf("%s refuses: %w", address, refusal)
	}
	if err != nil {
		return charter{}, err
	}
	return reply.Charter, nil
}

// found needs to hear from all the founders. One that finds the cluster made
// without its ID has lost its disk since, and joins as a new member.
func (n *Node) found(ctx context.Context) (charter, error) {
	self := n.identity.get().Member
	made := charter{Shards: n.config.Shards, Groups: n.config.Groups, Replicas: n.config.Replicas}
	var missing, disagreement error
	for _, name := range slices.Sorted(maps.Keys(n.config.Founders)) {
		address := n.config.Founders[name]
		other, err := greet(ctx, n, address, "Introduce", n.config.Name)
		switch {
		case err != nil:
			missing = cmp.Or(missing, fmt.Errorf("the founder %s: %w", name, err))
		case other.Self.Name != name:
			return made, finalError{fmt.Errorf("the node at %s is named %q, but --peers calls it %q", address, other.Self.Name, name)}
		case other.Charter.Cluster != "" && slices.Contains(other.Charter.Founders, self):
			return other.Charter, nil
		case other.Charter.Cluster != "":
			joined, err := n.join(ctx, address)
			if err == nil {
				n.log.Warn("the cluster exists but this folder is new, so this node has joined as a new member")
				return joined, nil
			}
			missing = cmp.Or(missing, err)
		case other.Plan != n.config.plan():
			disagreement = fmt.Errorf("the founder %s wants %s, but this node wants %s", name, other.Plan, n.config.plan())
		default:
			made.Founders = append(made.Founders, other.Self)
		}
	}
	made.Cluster = fmt.Sprintf("%016x", xxhash.Sum64String(fmt.Sprint(made.Founders)))
	return made, cmp.Or(disagreement, missing)
}

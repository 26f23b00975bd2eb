package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/command"
)

type clusterCommand struct {
	Status    statusCommand    `cmd:"" help:"Show nodes, groups, leaders and lag."`
	Split     splitCommand     `cmd:"" help:"Make half of a group's shards a new group, under load, so that more nodes can share the keys."`
	Remove    removeCommand    `cmd:"" help:"Move a node's replicas to the others and drop it, whether it is running or dead."`
	Rebalance rebalanceCommand `cmd:"" help:"Spread the leaders now, and wait until all leaders and replicas are where they belong."`
	Recover   recoverCommand   `cmd:"" help:"Make the folder of the last node that is left a cluster of one, after the majority is lost for good."`
}

type statusCommand struct {
	Connect connectFlags `embed:""`
	JSON    bool         `help:"Print JSON."`
}

func (c *statusCommand) Run(ctx context.Context) error {
	return withCluster(c.Connect, func(node clusterClient) error {
		topology, err := node.topology(ctx)
		if err != nil {
			return err
		}
		if c.JSON {
			return json.NewEncoder(os.Stdout).Encode(topology)
		}
		return printTopology(os.Stdout, topology)
	})
}

type removeCommand struct {
	Name    string       `arg:"" help:"The node's name."`
	Connect connectFlags `embed:""`
}

func (c *removeCommand) Run(ctx context.Context) error {
	return withCluster(c.Connect, func(node clusterClient) error {
		before, err := node.topology(ctx)
		if err != nil {
			return err
		}
		isRemoved := func(n command.ClusterNode) bool { return n.Name == c.Name }
		if slices.ContainsFunc(before.Nodes, func(n command.ClusterNode) bool { return n.Self && isRemoved(n) }) {
			// The node that is removed stops when that is done, so another node has to report the
			// progress.
			other := slices.IndexFunc(before.Nodes, func(n command.ClusterNode) bool { return n.Up && !isRemoved(n) })
			if other >= 0 {
				c.Connect.Address = before.Nodes[other].Address
				return c.Run(ctx)
			}
		}
		if err := node.run(ctx, "REMOVE", c.Name); err != nil {
			return err
		}
		return node.await(ctx, func(t command.Topology) bool { return !slices.ContainsFunc(t.Nodes, isRemoved) })
	})
}

type splitCommand struct {
	Group   *int         `arg:"" optional:"" help:"The group's number (default: the one with most shards)."`
	Connect connectFlags `embed:""`
}

const splitNotice = `With several groups, keys that are used as one need one hash tag, as in {user:42}:a and {user:42}:b.
Without it, these get CROSSSLOT: EVAL and EVALSHA, MULTI and EXEC with their watched keys, MSET, MSETNX, RENAME and RENAMENX.
Scripts and transactions can no longer use KEYS, SCAN, DBSIZE, FLUSHDB, FLUSHALL or RL.TOP, nor transactions SCRIPT LOAD or FLUSH.
MGET, DEL, UNLINK, EXISTS, TOUCH, RL.TAKEALL and RL.RESERVE still take any keys, but are atomic only within a group.`

// Help has kong show the notice with --help, so that it can be read before the split.
func (*splitCommand) Help() string { return "A split cannot be undone. " + splitNotice }

func (c *splitCommand) Run(ctx context.Context) error {
	return withCluster(c.Connect, func(node clusterClient) error {
		before, err := node.topology(ctx)
		if err != nil {
			return err
		}
		// Groups with equally many shards can differ by a slot, so their shards are counted, not
		// their slots.
		shards := make([]int, len(before.Shards))
		for _, shard := range before.Shards {
			shards[shard.Group]++
		}
		group := *cmp.Or(c.Group, new(slices.Index(shards, slices.Max(shards))))
		added, err := node.Do(ctx, node.B().Arbitrary("CLUSTER", "SPLIT").Args(strconv.Itoa(group)).Build()).AsInt64()
		if err != nil {
			return err
		}
		fmt.Printf("Half of the shards of group %d become group %d.\n%s\n\n", group, added, splitNotice)
		return node.awaitBalance(ctx, func(t command.Topology) bool {
			return slices.ContainsFunc(t.Shards, func(s command.ClusterShard) bool { return s.Group == int(added) })
		})
	})
}

type rebalanceCommand struct {
	Connect connectFlags `embed:""`
}

func (c *rebalanceCommand) Run(ctx context.Context) error {
	return withCluster(c.Connect, func(node clusterClient) error {
		if err := node.run(ctx, "REBALANCE"); err != nil {
			return err
		}
		return node.awaitBalance(ctx, func(command.Topology) bool { return true })
	})
}

type clusterClient struct{ rueidis.Client }

func withCluster(flags connectFlags, use func(clusterClient) error) error {
	client, err := flags.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	return use(clusterClient{client})
}

// run sends a subcommand of CLUSTER.
func (c clusterClient) run(ctx context.Context, args ...string) error {
	return c.Do(ctx, c.B().Arbitrary("CLUSTER").Args(args...).Build()).Error()
}

func (c clusterClient) topology(ctx context.Context) (command.Topology, error) {
	status, err := c.Do(ctx, c.B().Arbitrary("CLUSTER", "STATUS").Build()).AsBytes()
	if err != nil {
		return command.Topology{}, err
	}
	return decodeTopology(status)
}

// awaitBalance waits until the cluster is as wanted, and all of its replicas and leaders are in
// place.
func (c clusterClient) awaitBalance(ctx context.Context, wanted func(command.Topology) bool) error {
	return c.await(ctx, func(t command.Topology) bool {
		// REBALANCE skips a group whose next leader has not caught up, so it is sent again each
		// time.
		_ = c.run(ctx, "REBALANCE")
		return wanted(t) && unsettledGroups(t) == 0
	})
}

// await prints progress until done reports true, and then prints the cluster's topology.
func (c clusterClient) await(ctx context.Context, done func(command.Topology) bool) error {
	const interval = 250 * time.Millisecond
	shown := -1
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped waiting; the cluster goes on by itself: %w", ctx.Err())
		case <-time.After(interval):
		}
		topology, err := c.topology(ctx)
		if err != nil {
			return err
		}
		if done(topology) {
			return printTopology(os.Stdout, topology)
		}
		if left := unsettledGroups(topology); left != shown {
			shown = left
			fmt.Fprintf(os.Stderr, "%d of %d groups have replicas or a leader still to move\n", left, len(topology.Groups()))
		}
	}
}

func unsettledGroups(t command.Topology) (count int) {
	for _, shard := range t.Groups() {
		if !shard.Settled() {
			count++
		}
	}
	return count
}

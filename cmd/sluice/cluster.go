package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/protocol"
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
		leaves := func(n command.ClusterNode) bool { return n.Name == c.Name }
		if slices.ContainsFunc(before.Nodes, func(n command.ClusterNode) bool { return n.Self && leaves(n) }) {
			// That node stops when it is done, so another has to tell.
			other := slices.IndexFunc(before.Nodes, func(n command.ClusterNode) bool { return n.Up && !leaves(n) })
			if other >= 0 {
				c.Connect.Address = before.Nodes[other].Address
				return c.Run(ctx)
			}
		}
		if err := node.order(ctx, "REMOVE", c.Name); err != nil {
			return err
		}
		return node.await(ctx, func(t command.Topology) bool { return !slices.ContainsFunc(t.Nodes, leaves) })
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

// Help has kong show the notice with --help, where it can be read in time.
func (*splitCommand) Help() string { return "A split cannot be undone. " + splitNotice }

func (c *splitCommand) Run(ctx context.Context) error {
	return withCluster(c.Connect, func(node clusterClient) error {
		before, err := node.topology(ctx)
		if err != nil {
			return err
		}
		// Groups of one size can differ by a slot, so their shards are counted.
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
		return node.settle(ctx, func(t command.Topology) bool {
			return slices.ContainsFunc(t.Shards, func(s command.ClusterShard) bool { return s.Group == int(added) })
		})
	})
}

type rebalanceCommand struct {
	Connect connectFlags `embed:""`
}

func (c *rebalanceCommand) Run(ctx context.Context) error {
	return withCluster(c.Connect, func(node clusterClient) error {
		if err := node.order(ctx, "REBALANCE"); err != nil {
			return err
		}
		return node.settle(ctx, func(command.Topology) bool { return true })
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

func (c clusterClient) order(ctx context.Context, args ...string) error {
	return c.Do(ctx, c.B().Arbitrary("CLUSTER").Args(args...).Build()).Error()
}

func (c clusterClient) topology(ctx context.Context) (topology command.Topology, err error) {
	err = c.Do(ctx, c.B().Arbitrary("CLUSTER", "STATUS").Build()).DecodeJSON(&topology)
	return topology, err
}

// settle waits until the cluster is as wanted, and all its replicas and leaders are in place.
func (c clusterClient) settle(ctx context.Context, wanted func(command.Topology) bool) error {
	return c.await(ctx, func(t command.Topology) bool {
		// A node passes the order over for a group whose heir has not caught up.
		_ = c.order(ctx, "REBALANCE")
		return wanted(t) && unsettled(t) == 0
	})
}

// await shows progress until done, and then the cluster.
func (c clusterClient) await(ctx context.Context, done func(command.Topology) bool) error {
	const interval = 250 * time.Millisecond
	for shown := -1; ; {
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
		if left := unsettled(topology); left != shown {
			shown = left
			fmt.Fprintf(os.Stderr, "%d of %d groups have replicas or a leader still to move\n", left, len(topology.Groups()))
		}
	}
}

func unsettled(t command.Topology) (count int) {
	for _, shard := range t.Groups() {
		if !shard.Settled() {
			count++
		}
	}
	return count
}

func printTopology(output io.Writer, t command.Topology) error {
	names, leads, holds := map[string]string{"": "none"}, make(map[string]int), make(map[string]int)
	for _, node := range t.Nodes {
		names[node.ID] = node.Name
	}
	var groups strings.Builder
	for _, group := range t.Groups() {
		leads[group.Leader]++
		var replicas []string
		for _, replica := range group.Replicas {
			holds[replica.Node]++
			replicas = append(replicas, fmt.Sprintf("%s%s %d", names[replica.Node], when(!replica.Voter, " (learner)"), replica.Lag))
		}
		lastShard := group.LastSlot * len(t.Shards) / protocol.Slots
		fmt.Fprintf(&groups, "%d\t%d-%d\t%d-%d\t%s\t%d\t%d\t%s%s\n", group.Group, group.Number, lastShard, group.FirstSlot, group.LastSlot,
			names[group.Leader], group.Term, group.Keys, strings.Join(replicas, ", "), when(group.Moving, "; moving"))
	}
	var nodes strings.Builder
	self := max(0, slices.IndexFunc(t.Nodes, func(n command.ClusterNode) bool { return n.Self }))
	for _, node := range t.Nodes {
		state := when(node.Up, "up") + when(!node.Up, "down") + when(node.Leaving, ", leaving") + when(node.Up && node.DiskFailure != "", ", disk failed")
		fmt.Fprintf(&nodes, "%s\t%s\t%s\t%s\t%d\t%d\t%s%s\n", node.Name, state, node.Address, node.PeerAddress, leads[node.ID], holds[node.ID],
			cmp.Or(node.Policies, "none"), when(node.Up && node.Policies != t.Nodes[self].Policies, " (differs)"))
	}
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintf(table, "NODE\tSTATE\tADDRESS\tPEER ADDRESS\tLEADS\tREPLICAS\tPOLICIES\n%s\nGROUP\tSHARDS\tSLOTS\tLEADER\tTERM\tKEYS\tREPLICAS AND THEIR LAG\n%s", &nodes, &groups); err != nil {
		return err
	}
	return table.Flush()
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

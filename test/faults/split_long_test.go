//go:build long

package faults

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestAClusterGrowsToSixNodesUnderLoad(t *testing.T) {
	t.Parallel()
	const nodes = 6
	c := newCluster(t, steadyLeaders)
	checks, checkWatches := c.fillShards(c.Nodes[0], ""), c.watchShards()
	load, stopPipelines := c.startWorkload(1, c.Nodes...), c.startPipelines()
	for len(c.Nodes) < nodes {
		c.join()
	}
	assert.Len(t, c.Status(c.Nodes[0]).Groups(), 1, "no split happens by itself")
	for groups := 1; groups < nodes; groups++ {
		c.run(c.Nodes[groups], "cluster", "split")
		load.awaitProgress(callsPerKeySet)
	}
	c.SpreadLeaders()
	status, leads, holds := c.Status(c.Nodes[0]), make(map[string]int), make(map[string]int)
	for _, group := range status.Groups() {
		leads[group.Leader]++
		for _, replica := range group.Replicas {
			holds[replica.Node]++
		}
	}
	for _, member := range status.Nodes {
		assert.Equal(t, [2]int{1, 3}, [2]int{leads[member.ID], holds[member.ID]}, "the groups that %s leads and holds", member.Name)
	}
	stopPipelines()
	checkWatches()
	assert.Empty(t, load.finish())
	assert.Empty(t, load.failures)

	// A failover has other copies read too.
	for _, n := range c.Nodes[:2] {
		c.expect(c.Nodes[nodes-1], checks)
		n.Kill()
		c.AwaitLeaders()
		c.expect(c.Nodes[nodes-1], checks)
		n.Start()
	}
}

func (c cluster) awaitGroups(n *harness.Node, count int) {
	c.t.Helper()
	harness.Eventually(c.t, "the group is split", func() bool { return len(c.Status(n).Groups()) == count })
}

func TestANodeThatMissedSplitsCatchesUp(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]string{"from the log": "--ack=majority", "from snapshots": oftenSnapshots} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, setting, harness.SteadyLeaders)
			absent, n := c.Nodes[0], c.Nodes[1]
			checks := c.fillShards(n, "before")
			absent.Kill()
			c.AwaitLeaders()
			c.run(n, "cluster", "split")
			c.run(n, "cluster", "split", "1")
			checks += c.fillShards(n, "after")
			if setting == oftenSnapshots {
				harness.Eventually(t, "the first group's log has been cut short", func() bool {
					c.insist(n, "SET", harness.KeyOn(0, defaultShards, "filler"), strings.Repeat("f", 16<<10))
					return !slices.ContainsFunc(c.Running(), func(n *harness.Node) bool { return folderSize(dataOf(n), "snapshots", "0") < 16<<10 })
				})
			}
			absent.Start()
			c.awaitGroups(absent, 3)
			c.keepOnly(absent)
			c.expect(absent, checks)
		})
	}
}

// A new group has no snapshot of its own at first, and is loaded from its parent's files.
func TestKillingAllNodesAroundASplitLosesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, harness.SteadyLeaders)
	checks := c.fillShards(c.Nodes[0], "")
	load := c.startWorkload(1, c.Nodes...)
	for round, delay := range []time.Duration{0, 20 * time.Millisecond, 250 * time.Millisecond} {
		load.awaitProgress(callsPerKeySet)
		leader := c.Leader(0)
		require.EqualValues(t, round+1, leader.Dial(t).Do("CLUSTER", "SPLIT", "0").Int)
		if delay > 0 {
			c.awaitGroups(leader, round+2)
			time.Sleep(delay)
		}
		for _, n := range c.Nodes {
			n.Signal(syscall.SIGKILL)
		}
		for _, n := range c.Nodes {
			n.Wait()
		}
		c.Start()
		c.awaitGroups(leader, round+2)
		c.AwaitSettled()
		c.expect(c.Nodes[round], checks)
	}
	assert.Empty(t, load.finish())
}

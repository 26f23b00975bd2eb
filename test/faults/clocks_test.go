package faults

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const (
	day = 24 * time.Hour
	// leeway is far less than the error of any wrong clock in these tests, and far more than a busy
	// machine delays a call.
	leeway = 10 * time.Minute
)

// offsetOf returns how far a node's time is ahead of the true one.
func (c cluster) offsetOf(n *harness.Node) time.Duration {
	seconds, err := strconv.ParseInt(c.insist(n, "TIME").Items[0].Text, 10, 64)
	require.NoError(c.t, err)
	return time.Until(time.Unix(seconds, 0))
}

func (c cluster) awaitOffset(want time.Duration, nodes ...*harness.Node) {
	c.t.Helper()
	for _, n := range nodes {
		harness.Eventually(c.t, fmt.Sprint(n.Name, "'s time is off by ", want), func() bool { return (c.offsetOf(n) - want).Abs() < leeway })
	}
}

// useUp exhausts keys that take six hours to refill.
func (c cluster) useUp(n *harness.Node, prefix string) {
	for i := range 8 {
		c.insist(n, "RL.TAKE", fmt.Sprint(prefix, i), "1/6h", "ID", "once")
	}
}

func (c cluster) assertExhausted(n *harness.Node, prefixes ...string) {
	c.t.Helper()
	for _, prefix := range prefixes {
		for i := range 8 {
			wait := c.insist(n, "RL.PEEK", fmt.Sprint(prefix, i), "1/6h").Items[3].Int
			assert.InDelta(c.t, (6 * time.Hour).Milliseconds(), wait, float64(leeway.Milliseconds()), "the wait of %s%d", prefix, i)
		}
	}
}

// assertTrueDates gives keys an expiry time by the test's own clock, as rueidislimiter does.
func (c cluster) assertTrueDates(n *harness.Node) {
	c.t.Helper()
	for i := range 8 {
		key := fmt.Sprint("dated", i)
		harness.Eventually(c.t, key+" expires on its date", func() bool {
			c.insist(n, "SET", key, "0", "PXAT", fmt.Sprint(time.Now().Add(time.Hour).UnixMilli()))
			return (time.Duration(c.insist(n, "TTL", key).Int)*time.Second - time.Hour).Abs() < leeway
		})
	}
}

func (c cluster) restartAll() {
	for _, n := range c.Nodes {
		n.Kill()
	}
	for _, n := range c.Nodes {
		n.Launch()
	}
	for _, n := range c.Nodes {
		n.AwaitServing()
	}
}

func TestALoneNodeRecoversFromAWrongClock(t *testing.T) {
	t.Parallel()
	for _, wrongBy := range []time.Duration{day, -3000 * day} {
		t.Run(wrongBy.String(), func(t *testing.T) {
			t.Parallel()
			n := harness.LoneNode(t)
			c := cluster{Cluster: &harness.Cluster{Nodes: []*harness.Node{n}}, network: newNetwork(t)}
			c.useUp(n, "before")
			n.Kill()
			c.skew(n, wrongBy)
			n.Start()
			c.awaitOffset(wrongBy, n)
			c.useUp(n, "during")
			backup := filepath.Join(t.TempDir(), "backup")
			c.run(n, "backup", backup)

			c.skew(n, 0)
			c.awaitOffset(0, n)
			c.restartAll()
			c.assertTrueDates(n)
			c.assertExhausted(n, "before", "during")

			c.run(n, "restore", "--replace", backup)
			c.assertExhausted(n, "before", "during")
		})
	}
}

func TestOneNodesClockNeverSetsTheClusters(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "--shards=3", "--groups=3")
	c.useUp(c.Nodes[0], "k")
	c.skew(c.Nodes[0], day)
	c.skew(c.Nodes[1], -day)
	c.restartAll()
	// Each node gets to lead a group.
	c.AwaitLeaders()
	c.SpreadLeaders()
	c.Nodes[0].AwaitLog("wall clock differs")
	c.assertExhausted(c.Nodes[0], "k")
	c.assertTrueDates(c.Nodes[0])

	// With one clock right and one ahead, neither has a majority.
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.Nodes[0].Start()
	c.Nodes[2].Start()
	c.assertExhausted(c.Nodes[0], "k")
	c.awaitOffset(0, c.Running()...)
}

func TestAClusterFollowsAMajorityOfClocksAndKeepsItsUsage(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "--shards=2", oftenSnapshots)
	first, absent := c.Nodes[0], c.Nodes[2]
	c.useUp(first, "before")
	for _, n := range c.Nodes {
		c.skew(n, 400*day)
	}
	c.awaitOffset(400*day, c.Nodes...)
	c.useUp(first, "during")
	c.insist(first, "CLUSTER", "SPLIT", "0")

	// One node misses the step back, and learns of it from a snapshot.
	absent.Kill()
	c.skew(c.Nodes[0], 0)
	c.skew(c.Nodes[1], 0)
	c.assertTrueDates(first)
	for i := range 40 {
		c.insist(first, "SET", fmt.Sprint("filler", i), fmt.Sprintf("%4000d", i))
	}
	absent.Start()
	c.awaitWhole()
	c.awaitOffset(0, c.Nodes...)
	c.assertExhausted(absent, "before", "during")

	c.restartAll()
	c.AwaitLeaders()
	c.Leader(0).Kill()
	c.assertTrueDates(c.Running()[0])
	c.assertExhausted(c.Running()[0], "before", "during")
}

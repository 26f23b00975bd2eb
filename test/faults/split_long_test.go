//go:build long

package faults

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAClusterGrowsToSixNodesUnderLoad(t *testing.T) {
	t.Parallel()
	const nodes = 6
	c := newCluster(t, steadyLeaders)
	checks, checkWatches := c.fillShards(c.Nodes[0], ""), c.watchShards()
	load := c.startWorkload(1, c.Nodes...)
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

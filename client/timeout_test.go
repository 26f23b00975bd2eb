package client

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

// clusterWithDefaults starts three nodes as users run them: on a disk, and with the default election timeout.
func clusterWithDefaults(b *testing.B) *harness.Cluster {
	cluster := harness.PlanCluster(b, 3, harness.Options{})
	for _, node := range cluster.Nodes {
		node.Options.Dir = b.TempDir()
		node.Options.Args = slices.DeleteFunc(node.Options.Args, func(arg string) bool { return arg == harness.SteadyLeaders })
	}
	cluster.Start()
	return cluster
}

// BenchmarkSilence reports the longest that a healthy server leaves a lone caller
// waiting, which the default timeout must exceed.
func BenchmarkSilence(b *testing.B) {
	measure := func(b *testing.B, address string, meanwhile func()) {
		c := connect(b, Options{}, address)
		ctx, stop := context.WithCancel(b.Context())
		var longest time.Duration
		var caller sync.WaitGroup
		caller.Go(func() {
			for i := int64(0); ctx.Err() == nil; i++ {
				start := time.Now()
				d, err := c.Take(b.Context(), decimal(i), Limit{Rule: "100/s"})
				longest = max(longest, time.Since(start))
				assert.NoError(b, cmp.Or(err, d.Outage))
			}
		})
		for b.Loop() {
			meanwhile()
		}
		stop()
		caller.Wait()
		b.ReportMetric(longest.Seconds()*1000, "longest-ms")
	}
	idle := func() { time.Sleep(time.Second) }
	b.Run("node", func(b *testing.B) { measure(b, harness.Sluice(b).Address, idle) })
	b.Run("cluster", func(b *testing.B) { measure(b, clusterWithDefaults(b).Nodes[0].Address, idle) })
	b.Run("restarts", func(b *testing.B) {
		cluster := clusterWithDefaults(b)
		measure(b, cluster.Nodes[0].Address, func() {
			for _, node := range cluster.Nodes {
				node.Stop()
				cluster.Start()
			}
		})
	})
}

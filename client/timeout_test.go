package client

import (
	"cmp"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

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
	b.Run("cluster", func(b *testing.B) { measure(b, harness.NewCluster(b, 3).Nodes[0].Address, idle) })
	b.Run("restarts", func(b *testing.B) {
		cluster := harness.NewCluster(b, 3)
		measure(b, cluster.Nodes[0].Address, func() {
			for _, node := range cluster.Nodes {
				node.Stop()
				cluster.Start()
			}
		})
	})
}

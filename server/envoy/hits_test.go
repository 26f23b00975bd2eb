package envoy

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/server/metrics"
)

func TestHitsAreSortedAsInEnvoyproxyRatelimit(t *testing.T) {
	for _, c := range []struct {
		used, limit int64
		want        metrics.Hits
	}{
		{7, 10, metrics.Hits{Total: 1, Within: 1}},
		{8, 10, metrics.Hits{Total: 1, Within: 1, Near: 1}},
		{9, 10, metrics.Hits{Total: 1, Within: 1, Near: 1}},
		{10, 10, metrics.Hits{Total: 1, Over: 1}},
		{6, 10, metrics.Hits{Total: 3, Within: 3, Near: 1}},
		{7, 10, metrics.Hits{Total: 5, Near: 2, Over: 2}},
		{9, 10, metrics.Hits{Total: 5, Near: 1, Over: 4}},
		{0, 1, metrics.Hits{Total: 1, Within: 1, Near: 1}},
		{0, 0, metrics.Hits{Total: 1, Over: 1}},
		{10, 10, metrics.Hits{}},
	} {
		assert.Equal(t, c.want, classifyHits(c.want.Total, c.limit-c.used, c.limit), "%d of %d used", c.used, c.limit)
	}
}

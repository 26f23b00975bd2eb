package metrics

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
)

// gaugesOf returns each metric's values, in the order of their labels.
func gaugesOf(t *testing.T, topology command.Topology) map[string][]float64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { scrape{out: out}.cluster(topology) }))
	families, err := registry.Gather()
	require.NoError(t, err)
	values := make(map[string][]float64)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			values[family.GetName()] = append(values[family.GetName()], metric.GetGauge().GetValue())
		}
	}
	return values
}

func TestANodeThatIsBeingReplacedIsShownAsItsSuccessor(t *testing.T) {
	values := gaugesOf(t, command.Topology{
		Nodes:  []command.ClusterNode{{ID: "old", Name: "a", Leaving: true}, {ID: "new", Name: "a", Up: true, Self: true}},
		Shards: []command.ClusterShard{{Leader: "new", Replicas: []command.ClusterReplica{{Node: "old", Lag: 9}, {Node: "new", Lag: 2}}}},
	})
	assert.Equal(t, []float64{1}, values[prefix+"cluster_node_up"])
	assert.Equal(t, []float64{2}, values[prefix+"raft_replica_lag_entries"])
}

func TestAReplicaIsDownWithItsNodeOrItsDisk(t *testing.T) {
	values := gaugesOf(t, command.Topology{
		Nodes:  []command.ClusterNode{{ID: "a", Name: "a", Up: true, Self: true}, {ID: "b", Name: "b", Up: true, DiskFailure: "full"}, {ID: "c", Name: "c"}},
		Shards: []command.ClusterShard{{Leader: "a", Replicas: []command.ClusterReplica{{Node: "a"}, {Node: "b"}, {Node: "c"}}}},
	})
	assert.Equal(t, []float64{1, 0, 0}, values[prefix+"raft_replica_up"])
}

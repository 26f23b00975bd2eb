package console

import (
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
)

// nodeTraffic is one node's decisions since it started, as of a time on its own clock.
type nodeTraffic struct {
	Node     string `json:"node"`
	Up       bool   `json:"up"`
	AtMillis int64  `json:"at_ms"`
	Allowed  int64  `json:"allowed"`
	Denied   int64  `json:"denied"`
}

// traffic has what CLUSTER STATUS says of each node, or this node's counts if cluster is nil.
func (s session) traffic(cluster *command.Topology) (all []nodeTraffic) {
	if cluster == nil {
		counts := s.server.Counts()
		return []nodeTraffic{{Up: true, AtMillis: time.Now().UnixMilli(), Allowed: counts.Allowed.Load(), Denied: counts.Denied.Load()}}
	}
	all = []nodeTraffic{}
	for _, node := range cluster.Nodes {
		all = append(all, nodeTraffic{node.ID, node.Up, node.CountedAtMillis, node.Allowed, node.Denied})
	}
	return all
}

// policyTotals returns the counts of each policy, summed over the nodes that are up.
func (s session) policyTotals() map[string]policy.Totals {
	if cluster := s.server.Config().Cluster; cluster != nil {
		return cluster.Node().PolicyTotals(s.ctx)
	}
	return s.policies().Totals()
}

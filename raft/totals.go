package raft

import (
	"context"
	"sync"

	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/raft/peer"
)

// PolicyTotals is not a part of the report, since there may be thousands of policies and only the console asks.
func (c controlService) PolicyTotals(_ bool, totals *map[string]policy.Totals) error {
	*totals = c.node.config.PolicyTotals()
	return nil
}

// PolicyTotals sums the counts of each policy over the nodes that are up and answer in time.
func (n *Node) PolicyTotals(ctx context.Context) map[string]policy.Totals {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	sums := make(map[string]policy.Totals)
	var mutex sync.Mutex
	var calls sync.WaitGroup
	for id, seen := range n.peers.view() {
		if r := n.peers.routeTo(id); seen.up && r != nil {
			calls.Go(func() {
				totals, err := peer.Call[map[string]policy.Totals](ctx, r.control, controlServiceName+".PolicyTotals", true)
				if err != nil {
					return
				}
				mutex.Lock()
				defer mutex.Unlock()
				for name, counted := range *totals {
					sums[name] = sums[name].Plus(counted)
				}
			})
		}
	}
	calls.Wait()
	return sums
}

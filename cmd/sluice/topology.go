package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/protocol"
)

// decodeTopology reads the reply to CLUSTER STATUS. In the first release, which is still running when an
// upgrade begins, each shard is a group of its own and the reply names no groups.
func decodeTopology(status []byte) (topology command.Topology, err error) {
	var named struct{ Shards []struct{ Group *int } }
	if err := cmp.Or(json.Unmarshal(status, &topology), json.Unmarshal(status, &named)); err != nil {
		return topology, err
	}
	for i, shard := range named.Shards {
		if shard.Group == nil {
			topology.Shards[i].Group = topology.Shards[i].Number
		}
	}
	return topology, nil
}

func printTopology(output io.Writer, t command.Topology) error {
	names := map[string]string{"": "none"}
	leads, holds := make(map[string]int), make(map[string]int)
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

// when returns the text if the condition holds, and otherwise "".
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

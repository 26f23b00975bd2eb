package client

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
)

// A clusterView is a cluster as one of its nodes sees it. A lone node's view is empty.
type clusterView struct {
	selfID string
	// leaderless is set if some shard has no leader that the node can reach. The
	// node then claims those slots itself, so its slot map must not be followed.
	leaderless bool
	members    []member
	slots      []slotRange
}

// A member is one node of a cluster. Its address is empty if the node that was asked has not heard
// from it.
type member struct{ id, address string }

// A slotRange is a run of hash slots with one leader. It starts after the previous range.
type slotRange struct {
	last     int
	leaderID string
}

// fetchView asks a node about its cluster.
func (c *connection) fetchView(ctx context.Context) (clusterView, error) {
	var texts [2]string
	for i, subcommand := range [...]string{"INFO", "NODES"} {
		reply, err := c.send(ctx, "CLUSTER", subcommand)
		if err != nil {
			if strings.Contains(err.Error(), "cluster support disabled") {
				err = nil
			}
			return clusterView{}, err
		}
		texts[i], _ = reply.ToString()
	}
	v := parseNodes(texts[1])
	v.leaderless = !strings.Contains(texts[0], "cluster_state:ok")
	c.leaderless.Store(v.leaderless)
	return v, nil
}

// parseNodes reads the lines of CLUSTER NODES. Each has an ID, HOST:PORT@PEERPORT,
// flags, five fields that do not matter here, and the runs of slots that the node leads.
func parseNodes(text string) (v clusterView) {
	const firstSlotField = 8
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < firstSlotField {
			continue
		}
		m := member{id: fields[0]}
		// An IPv6 host has no brackets here.
		address, _, _ := strings.Cut(fields[1], "@")
		if colon := strings.LastIndexByte(address, ':'); colon > 0 {
			m.address = net.JoinHostPort(address[:colon], address[colon+1:])
		}
		v.members = append(v.members, m)
		if strings.Contains(fields[2], "myself") {
			v.selfID = m.id
		}
		for _, run := range fields[firstSlotField:] {
			if last, err := strconv.Atoi(run[strings.IndexByte(run, '-')+1:]); err == nil {
				v.slots = append(v.slots, slotRange{last, m.id})
			}
		}
	}
	slices.SortFunc(v.slots, func(a, b slotRange) int { return a.last - b.last })
	return v
}

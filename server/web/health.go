package web

import (
	"io"
	"net/http"
	"slices"

	"github.com/sluicedb/sluice/engine/command"
)

// The probes are open to all, as a kubelet has no password, and tell next to nothing.

func alive(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

// ready asks for one leader, not all. Every node misses the same ones, so a
// single lost shard would otherwise take the whole cluster out of service.
func (h *handler) ready(w http.ResponseWriter, r *http.Request) {
	isLed := func(shard command.ClusterShard) bool { return shard.Leader != "" }
	switch config := h.node.Config(); {
	case h.node.DiskErr() != nil:
		http.Error(w, "the disk has failed or does not answer", http.StatusServiceUnavailable)
	case config.Cluster != nil && !slices.ContainsFunc(config.Cluster.Node().Topology().Shards, isLed):
		http.Error(w, "no shard has a leader", http.StatusServiceUnavailable)
	default:
		alive(w, r)
	}
}

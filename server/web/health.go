package web

import (
	"errors"
	"io"
	"net/http"
)

// The probes are open to all, as a kubelet has no password, and tell next to nothing.

func alive(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func (h *handler) ready(w http.ResponseWriter, r *http.Request) {
	var cause error
	if cluster := h.node.Config().Cluster; cluster != nil {
		cause = cluster.Node().Ready()
	} else if h.node.DiskErr() != nil {
		cause = errors.New("the disk has failed or does not answer")
	}
	if cause != nil {
		http.Error(w, cause.Error(), http.StatusServiceUnavailable)
		return
	}
	alive(w, r)
}

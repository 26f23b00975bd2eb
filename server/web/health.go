package web

import (
	"errors"
	"io"
	"net/http"
)

// The probes need no credentials, because a kubelet has none. They reveal only whether the node can serve.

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

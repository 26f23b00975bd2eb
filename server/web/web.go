// Package web is the HTTP front end: the JSON API, forward authentication for
// proxies, health checks, metrics, and the console's mount point.
package web

import (
	"context"
	"crypto/tls"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"runtime"
	"time"

	"golang.org/x/net/netutil"

	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/console"
	"github.com/sluicedb/sluice/server/envoy"
	"github.com/sluicedb/sluice/server/gateway"
	"github.com/sluicedb/sluice/server/metrics"
)

const (
	// maxHeaderSize has room for the cookies that a proxy passes on.
	maxHeaderSize = 64 << 10
	// readTimeout covers a TLS handshake, and then each request with its body.
	readTimeout  = 10 * time.Second
	writeTimeout = 30 * time.Second
	// idleTimeout is longer than proxies keep a connection, so that they close first.
	idleTimeout     = 150 * time.Second
	shutdownTimeout = 5 * time.Second
)

// Options are what the front end needs beside its node.
type Options struct {
	// Hosts are the names that a node with no password answers to, beside localhost.
	Hosts   []string
	Metrics *metrics.Metrics
	// Envoy has the limits for /json.
	Envoy envoy.Options
}

// NewServer returns a server that bounds headers and slow clients.
func NewServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		MaxHeaderBytes:    maxHeaderSize,
		ReadHeaderTimeout: readTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		// The built-in answer to OPTIONS * would let a client without credentials keep its
		// connection.
		DisableGeneralOptionsHandler: true,
	}
}

// Serve serves HTTP with the node's users and TLS until ctx is done.
func Serve(ctx context.Context, listener net.Listener, node *server.Server, options Options) error {
	defer runtime.KeepAlive(memory.Ballast())
	config := node.Config()
	config.Log.Info("listening for HTTP", "http", listener.Addr())
	listener = gateway.NewMeter(listener, node.ClientMemory(), config.Log)
	// Further connections wait in the kernel's queue.
	listener = lingeringListener{netutil.LimitListener(listener, config.MaxClients)}
	if config.TLS != nil {
		listener = tls.NewListener(listener, config.TLS)
	}
	httpServer := NewServer(newHandler(node, options))
	httpServer.ErrorLog = slog.NewLogLogger(config.Log.Handler(), slog.LevelInfo)
	httpServer.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			gateway.ConnAt(conn.LocalAddr()).Release(math.MaxInt)
		}
	}
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("serve HTTP: %w", err), httpServer.Close())
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if httpServer.Shutdown(ctx) != nil {
		return httpServer.Close()
	}
	return nil
}

//go:embed openapi.yaml
var openAPI string

type handler struct {
	Options
	node      *server.Server
	guard     *guard
	exchanges exchangePool
	envoy     *envoy.Service
	mistakes  *mistakeLog
	// pages serves every path that is not a decision.
	pages http.Handler
}

// ServeHTTP routes the paths of decisions by itself, because a ServeMux's lookup takes as long as a
// decision.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.TLS != nil && !h.node.Trusts(r.TLS.VerifiedChains) {
		rejectAndClose(w, r, http.StatusForbidden, "the authority of this connection's client certificate has been removed")
		return
	}
	if op := operations[r.URL.Path]; op != nil {
		h.api(w, r, op)
		return
	}
	switch r.URL.Path {
	case "/v1/forward-auth":
		h.forwardAuth(w, r)
	case "/json":
		h.envoyJSON(w, r)
	default:
		if h.guard.userOf(r) == nil {
			// Some pages are open to all, but clients without credentials must not use up the
			// connections.
			closeAfterResponse(w)
		}
		h.pages.ServeHTTP(w, r)
	}
}

func newHandler(node *server.Server, options Options) http.Handler {
	routes := http.NewServeMux()
	h := &handler{Options: options, node: node, guard: newGuard(node, options.Hosts), exchanges: exchangePool{node: node}, pages: routes}
	h.mistakes = newMistakeLog(node.Config().Log, options.Metrics)
	routes.HandleFunc("/v1/", func(w http.ResponseWriter, _ *http.Request) {
		sendErrorMessage(w, http.StatusNotFound, "there is no such endpoint; /v1/openapi.yaml lists them")
	})
	routes.HandleFunc("/v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = io.WriteString(w, openAPI)
	})
	h.envoy = envoy.NewService(node, options.Envoy)
	routes.HandleFunc("/healthcheck", envoyHealth)
	routes.HandleFunc("/healthz", alive)
	routes.HandleFunc("/readyz", h.ready)
	routes.Handle("/metrics", h.guard.page(options.Metrics.Handler(node, h.guard.userOf)))
	routes.Handle("/", h.guard.page(console.Handler(node, h.guard.userOf)))
	return h
}

// Package metrics shows a node to Prometheus. Nearly all is read at scrape time
// from the counts that the node keeps anyway. No label holds a key.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/server"
)

const (
	prefix     = "sluice_"
	maxScrapes = 8
)

// Metrics holds what cannot be read at scrape time. It is safe for concurrent use.
type Metrics struct {
	latency   prometheus.Histogram
	undecided *prometheus.CounterVec
	mistakes  *prometheus.CounterVec

	shadowDenied, envoyUndecided, unavailable *prometheus.CounterVec

	descriptors *descriptorCounts
}

// New returns metrics that have seen nothing.
func New() *Metrics {
	return &Metrics{
		descriptors: &descriptorCounts{counts: make(map[descriptorLabels]*hitCounts)},
		shadowDenied: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "envoy_shadow_denied_total",
			Help: "Descriptors that a limit in shadow_mode would have denied.",
		}, []string{"domain", "name"}),
		envoyUndecided: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "envoy_undecided_total",
			Help: "Descriptors that a policy's on_failure answered, because no decision could be had.",
		}, []string{"policy", "on_failure"}),
		unavailable: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "gateway_unavailable_total",
			Help: "Requests for which no decision could be had, and which were left to their caller.",
		}, []string{"gateway"}),
		latency: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    prefix + "batch_duration_seconds",
			Help:    "Time from the start of a batch of calls until its replies are safe to send.",
			Buckets: []float64{5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5},
		}),
		undecided: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "forward_auth_undecided_total",
			Help: "Requests that a policy's on_failure answered, because no decision could be had.",
		}, []string{"policy", "on_failure"}),
		mistakes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "forward_auth_errors_total",
			Help: "Requests that failed because a proxy's configuration is wrong.",
		}, []string{"cause"}),
	}
}

// CountShadowDenied counts what a limit of Envoy's files would have denied. Its name may be empty.
func (m *Metrics) CountShadowDenied(domain, name string) {
	m.shadowDenied.WithLabelValues(domain, name).Inc()
}

// ObserveBatch is for server.Config.
func (m *Metrics) ObserveBatch(took time.Duration) { m.latency.Observe(took.Seconds()) }

// CountUndecided counts a request that on_failure answered.
func (m *Metrics) CountUndecided(policy string, closed bool) {
	m.undecided.WithLabelValues(policy, onFailure(closed)).Inc()
}

// CountEnvoyUndecided counts a descriptor that on_failure answered.
func (m *Metrics) CountEnvoyUndecided(policy string, closed bool) {
	m.envoyUndecided.WithLabelValues(policy, onFailure(closed)).Inc()
}

// CountUnavailable counts a request that a gateway answered with 503 or UNAVAILABLE.
func (m *Metrics) CountUnavailable(gateway string) { m.unavailable.WithLabelValues(gateway).Inc() }

func onFailure(closed bool) string {
	if closed {
		return "closed"
	}
	return "open"
}

// CountProxyMistake counts a request of forward auth that a wrong configuration has failed.
func (m *Metrics) CountProxyMistake(cause string) { m.mistakes.WithLabelValues(cause).Inc() }

// Handler serves the metrics of a node, as far as the user that userOf returns may see them.
func (m *Metrics) Handler(node *server.Server, userOf func(*http.Request) *access.User) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.latency, m.undecided, m.mistakes, m.shadowDenied, m.envoyUndecided, m.unavailable, m.descriptors, collector{node},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scrapes := semaphore.NewWeighted(maxScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user := userOf(r)
		if user == nil {
			http.Error(w, "authentication is required", http.StatusUnauthorized)
			return
		}
		if !scrapes.TryAcquire(1) {
			http.Error(w, "too many scrapes at once", http.StatusServiceUnavailable)
			return
		}
		defer scrapes.Release(1)
		// A compressor's tables would take more memory than all the rest.
		promhttp.HandlerFor(within(user.Scope, registry), promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
	})
}

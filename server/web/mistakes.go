package web

import (
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/sluicedb/sluice/server/metrics"
)

// A mistake is a kind of fault in a proxy's configuration, as the metrics name it.
type mistake string

const (
	badCredentials mistake = "credentials"
	unknownPolicy  mistake = "policy"
	badRequest     mistake = "request"
)

// mistakeLogPause is the least time between two lines about one kind of mistake.
const mistakeLogPause = 10 * time.Second

// A mistakeLog tells the operator about mistakes in a proxy's configuration. Such a mistake fails
// every request, and the proxy may hide its cause or show it only to callers.
type mistakeLog struct {
	log     *slog.Logger
	metrics *metrics.Metrics

	mutex    sync.Mutex
	loggedAt map[mistake]time.Time
}

func newMistakeLog(log *slog.Logger, metrics *metrics.Metrics) *mistakeLog {
	return &mistakeLog{log: log, metrics: metrics, loggedAt: make(map[mistake]time.Time)}
}

func (m *mistakeLog) report(r *http.Request, kind mistake, reason string) {
	m.metrics.CountProxyMistake(string(kind))
	if m.isDue(kind) {
		m.log.Warn("forward auth is failing a proxy's requests", "proxy", r.RemoteAddr, "cause", string(kind), "error", reason)
	}
}

func (m *mistakeLog) isDue(kind mistake) bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	due := time.Since(m.loggedAt[kind]) >= mistakeLogPause
	if due {
		m.loggedAt[kind] = time.Now()
	}
	return due
}

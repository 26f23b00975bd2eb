package web

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/metrics"
	"github.com/sluicedb/sluice/shard"
)

// A sink is a ResponseWriter that costs next to nothing.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header            { return s.header }
func (s *sink) WriteHeader(status int)         { s.status = status }
func (s *sink) Write(body []byte) (int, error) { return len(body), nil }

// BenchmarkTake measures the handler without net/http's own work.
func BenchmarkTake(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	budget, measures, handlers := memory.NewBudget(1<<30), metrics.New(), make(chan http.Handler)
	go func() {
		_ = server.Serve(b.Context(), listener, server.Config{
			Shards: shard.NewSet(1, budget, shard.NewSteadyClock(nil).Now), KeyMemory: budget, MaxClientMemory: 1 << 20,
			Log: slog.New(slog.DiscardHandler), ObserveBatch: measures.ObserveBatch,
			FrontEnds: []func(context.Context, *server.Server) error{func(_ context.Context, node *server.Server) error {
				handlers <- newHandler(node, Options{Metrics: measures})
				return nil
			}},
		})
	}()
	const requestBody = `{"key":"user:42","rule":"1/s,burst=1000000000"}`
	handler, body, w := <-handlers, strings.NewReader(requestBody), &sink{header: http.Header{}}
	request := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "http://127.0.0.1:8080/v1/take", io.NopCloser(body))
	b.ReportAllocs()
	for b.Loop() {
		body.Reset(requestBody)
		handler.ServeHTTP(w, request)
	}
	require.Equal(b, http.StatusOK, w.status)
}

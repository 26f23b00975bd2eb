package test

import (
	"fmt"
	"strings"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/sluicedb/sluice/test/harness"
)

const hogIsClosed = "closing the client that holds most memory"

func TestUnfinishedHTTPRequestsAreBoundedTogether(t *testing.T) {
	node := harness.Sluice(t, httpFlags(t, "--ephemeral", "--max-client-memory", "1MiB")...)
	body := `{"key":"k","rule":"100/h"}` + strings.Repeat(" ", 100_000)
	keeper := siteOf(t, node)
	keeper.client.Transport = nil // which keeps its connection
	for range 20 {
		require.Equal(t, 200, keeper.ask("/v1/take", body).status)
	}
	assert.NotContains(t, node.Log(), hogIsClosed, "answered requests")

	for _, c := range harness.NewCrowd(t, httpAddress(t, node), 8) {
		_ = c.TryWrite(fmt.Sprintf("POST /v1/take HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", len(body)+1, body))
	}
	require.NotNil(t, node.AwaitLog(hogIsClosed))
	assert.Equal(t, 200, keeper.ask("/v1/take", `{"key":"k","rule":"100/h"}`).status)
}

func TestAllPortsShareOneLimitOnClientMemory(t *testing.T) {
	node := harness.Sluice(t, httpFlags(t, "--ephemeral", "--max-client-memory", "1MiB")...)
	hog, observer := node.Dial(t), node.Dial(t)
	hog.Write("*2\r\n$4\r\nECHO\r\n$700000\r\n" + strings.Repeat("x", 600_000))
	harness.Eventually(t, "the hog is charged", func() bool { return observer.Info("mem_clients_normal") >= 600_000 })

	// These requests would fit by themselves.
	for _, c := range harness.NewCrowd(t, httpAddress(t, node), 3) {
		c.Write("POST /v1/take HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100001\r\n\r\n{" + strings.Repeat(" ", 99_999))
	}
	require.NotNil(t, node.AwaitLog(hogIsClosed+".*client="+hog.Conn.LocalAddr().String()))
}

func TestUnfinishedGRPCCallsAreBoundedTogether(t *testing.T) {
	node := harness.Sluice(t, "--ephemeral", "--max-client-memory", "1MiB", "--grpc", "127.0.0.1:0", "--policies", fileWith(t, httpPolicies))
	keeper, hog := dialGRPC(t, node), dialGRPC(t, node)
	for range 200 {
		require.Equal(t, "OK 0/-", keeper.ask("edge a="+strings.Repeat("x", 5000)))
		_, err := grpc_health_v1.NewHealthClient(hog.conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
		require.NoError(t, err)
	}
	for range 20 {
		require.Equal(t, "OK 0/-", keeper.ask("edge a="+strings.Repeat("x", 300_000)))
	}
	assert.NotContains(t, node.Log(), hogIsClosed, "answered calls")

	for range 200 {
		_, _ = hog.conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, rls.RateLimitService_ShouldRateLimit_FullMethodName)
	}
	require.NotNil(t, node.AwaitLog(hogIsClosed))
	assert.Equal(t, "OK 0/-", keeper.ask("edge a=b"))
}

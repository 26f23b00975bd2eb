// Package envoy serves Envoy's v3 rate limit service over gRPC.
//
// A request's descriptors become claims on limiters (plan.go), which are taken
// together or not at all (decide.go) and then reported (respond.go).
package envoy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"sync"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/envoy/descriptor"
	"github.com/sluicedb/sluice/server/gateway"
	"github.com/sluicedb/sluice/server/metrics"
	"github.com/sluicedb/sluice/server/reload"
)

// The bounds of a connection.
const (
	// maxMessageSize is what envoyproxy/ratelimit accepts. A caller's long header may be in many
	// descriptors, and if their request were refused, Envoy would by default let the caller through.
	maxMessageSize = 4 << 20
	maxHeaderSize  = 16 << 10
	maxStreams     = 1024
	// Fixed flow-control windows bound what is buffered, and spare the pings that would size them.
	streamWindow, connectionWindow = 64 << 10, 1 << 20

	handshakeTimeout = 10 * time.Second
	idleTimeout      = 15 * time.Minute
	// A silent peer is pinged after this time, and dropped if it does not answer.
	pingAfter = time.Minute
	// A client may ping this often. With the library's default, an Envoy that pings often would be
	// disconnected.
	minPingInterval = time.Second
	// shutdownTimeout is how long a shutdown waits for open calls. A health watch would never end
	// by itself.
	shutdownTimeout = 2 * time.Second
)

// streamWorkers is how many goroutines are kept for calls, so that their grown stacks are reused.
// When all are busy, a call gets a new goroutine.
const streamWorkers = 64

// Options are the service's limits and settings.
type Options struct {
	// Limits may be nil, which leaves only the named policies. The caller keeps them up to date.
	Limits *reload.Value[descriptor.Config]
	// Headers has Envoy add the decision's fields to its response.
	Headers bool
	Metrics *metrics.Metrics
}

// Serve serves the connections of a listener until ctx is done.
func Serve(ctx context.Context, listener net.Listener, node *server.Server, options Options) error {
	defer runtime.KeepAlive(memory.Ballast())
	config := node.Config()
	s := NewService(node, options)
	transport := NewTransport(config.TLS, grpc.InTapHandle(s.admit), grpc.ForceServerCodecV2(newRequestCodec()))
	rls.RegisterRateLimitServiceServer(transport, s)
	checks := health.NewServer()
	// The short name is the one that envoyproxy/ratelimit's probes ask for.
	for _, name := range []string{rls.RateLimitService_ServiceDesc.ServiceName, "ratelimit"} {
		checks.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(transport, checks)

	var tasks sync.WaitGroup
	defer s.running.Wait()
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tasks.Go(func() {
		<-ctx.Done()
		checks.Shutdown()
		forceStop := time.AfterFunc(shutdownTimeout, transport.Stop)
		defer forceStop.Stop()
		transport.GracefulStop()
	})
	config.Log.Info("listening for gRPC", "grpc", listener.Addr())
	listener = gateway.NewMeter(netutil.LimitListener(listener, config.MaxClients), node.ClientMemory(), config.Log)
	if node.Users().Guest() == nil {
		listener = &evictingListener{Listener: listener, places: config.MaxClients}
	}
	if err := transport.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// NewTransport returns a gRPC server with the service's bounds. tlsConfig may be nil.
func NewTransport(tlsConfig *tls.Config, options ...grpc.ServerOption) *grpc.Server {
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	return grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(maxMessageSize),
		grpc.MaxHeaderListSize(maxHeaderSize),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: pingAfter}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
		grpc.NumStreamWorkers(streamWorkers),
	)...)
}

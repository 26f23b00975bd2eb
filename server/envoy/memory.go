package envoy

import (
	"context"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"github.com/sluicedb/sluice/server/gateway"
)

// callCost is about what an open call takes beside its input: a stream and a goroutine.
const callCost = 4 << 10

func connOf(call context.Context) *gateway.MeteredConn {
	from, _ := peer.FromContext(call)
	return gateway.ConnAt(from.LocalAddr)
}

// admit charges a new call to its connection, if it is let in.
func (s *Service) admit(ctx context.Context, call *tap.Info) (context.Context, error) {
	ctx, err := s.authenticate(ctx, call)
	if err != nil {
		return ctx, err
	}
	conn := connOf(ctx)
	conn.Hold(callCost)
	if call.FullMethodName != rls.RateLimitService_ShouldRateLimit_FullMethodName {
		const healthRequestSize = 1 << 10
		context.AfterFunc(ctx, func() { conn.Release(callCost + healthRequestSize) })
	}
	return ctx, nil
}

// releaseCall takes the most that a call can have held off its connection's charge, because gRPC
// does not say which input belonged to which call.
func releaseCall(call context.Context, request *rls.RateLimitRequest) {
	// These bound what a descriptor and an entry take on the wire beside their text.
	const descriptorFraming, entryFraming = 64, 16
	size := len(request.GetDomain())
	for _, d := range request.GetDescriptors() {
		size += descriptorFraming
		for _, entry := range d.GetEntries() {
			size += entryFraming + len(entry.GetKey()) + len(entry.GetValue())
		}
	}
	connOf(call).Release(callCost + maxHeaderSize + size)
}

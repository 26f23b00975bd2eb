package envoy

import (
	"context"
	"errors"
	"sync"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/gateway"
)

// maxDetached bounds the decisions that may outlast their calls.
const maxDetached = 8192

var errLate = errors.New("the cluster did not decide in time")

// A Service decides Envoy's requests, whichever port they come in on.
type Service struct {
	options Options
	node    *server.Server
	idle    sync.Pool
	// Each detached decision holds a place in detached, and counts in running.
	detached chan struct{}
	running  sync.WaitGroup
}

// NewService returns a service that decides on node.
func NewService(node *server.Server, options Options) *Service {
	return &Service{options: options, node: node, detached: make(chan struct{}, maxDetached)}
}

type userKey struct{}

var (
	errUnauthenticated = status.Error(codes.Unauthenticated, `send the metadata "authorization" with Basic or Bearer and a valid password`)
	errUntrusted       = status.Error(codes.Unavailable, "the authority of this connection's client certificate has been removed")
)

// authenticate runs before a call's message is read. Health checks are open to all.
func (s *Service) authenticate(ctx context.Context, call *tap.Info) (context.Context, error) {
	if !s.trusts(ctx) {
		// A client that has a new certificate shows it only on a new connection.
		_ = connOf(ctx).Close()
		return ctx, errUntrusted
	}
	users := s.node.Users()
	if users.Guest() != nil || call.FullMethodName != rls.RateLimitService_ShouldRateLimit_FullMethodName {
		return ctx, nil
	}
	if given := call.Header["authorization"]; len(given) == 1 {
		if user := gateway.Authenticate(users, given[0]); user != nil {
			markAuthenticated(ctx)
			return context.WithValue(ctx, userKey{}, user), nil
		}
	}
	return ctx, errUnauthenticated
}

// trusts reports whether the client certificate of a call's connection is still good, if it needs one.
func (s *Service) trusts(call context.Context) bool {
	from, _ := peer.FromContext(call)
	session, isTLS := from.AuthInfo.(credentials.TLSInfo)
	return !isTLS || s.node.Trusts(session.State.VerifiedChains)
}

// ShouldRateLimit is the one method of the gRPC service.
func (s *Service) ShouldRateLimit(ctx context.Context, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	releaseCall(ctx, request)
	// A call that was not authenticated has no user, and so may run nothing.
	users := s.node.Users()
	user := users.Guest()
	if authenticated, found := ctx.Value(userKey{}).(*access.User); found {
		// A client may send its message long after its headers, when its password has been removed.
		if user = users.Renew(authenticated); user == nil {
			return nil, errUnauthenticated
		}
	}
	return s.Decide(ctx, user, request)
}

// Decide answers a user's request. Its errors have a gRPC status.
func (s *Service) Decide(ctx context.Context, user *access.User, request *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	x, err := s.newExchange(user, request)
	if err != nil {
		return nil, err
	}
	// Only a cluster can keep a call waiting, and only a policy has an on_failure to answer with
	// then.
	if s.node.Config().Cluster != nil && x.has(isPolicy) {
		if deadline, ok := ctx.Deadline(); ok && !s.decideBefore(deadline, x) {
			if x, err = s.newExchange(user, request); err != nil {
				return nil, err
			}
			x.giveUp(errLate)
		}
	}
	if !x.decided {
		x.decide()
	}
	defer s.idle.Put(x)
	return x.respond(s.options.Headers)
}

func (s *Service) newExchange(user *access.User, request *rls.RateLimitRequest) (*exchange, error) {
	x, idle := s.idle.Get().(*exchange)
	if !idle {
		x = &exchange{node: s.node, metrics: s.options.Metrics}
	}
	x.user = user
	x.limits = nil
	if s.options.Limits != nil {
		x.limits = s.options.Limits.Current()
	}
	if err := x.plan(request); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if user != nil && user.IsRestricted() {
		if err := x.permit(); err != nil {
			return nil, status.Error(codes.PermissionDenied, err.Error())
		}
	}
	return x, nil
}

// decideBefore decides in another goroutine, and reports whether that finished in time. It gives up
// while Envoy is still listening, so that on_failure gives the answer instead of Envoy's timeout.
// After it has given up, that goroutine may still be using x.
func (s *Service) decideBefore(deadline time.Time, x *exchange) bool {
	select {
	case s.detached <- struct{}{}:
	default:
		return false
	}
	done := make(chan struct{})
	s.running.Go(func() {
		x.decide()
		<-s.detached
		close(done)
	})
	timer := time.NewTimer(time.Until(deadline) / 4 * 3)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}

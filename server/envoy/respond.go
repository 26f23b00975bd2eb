package envoy

import (
	"cmp"
	"math"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/server/gateway"
)

// A report holds the parts of a descriptor's status, so that all take one allocation.
type report struct {
	status rls.RateLimitResponse_DescriptorStatus
	reset  durationpb.Duration
}

func (x *exchange) respond(headers bool) (*rls.RateLimitResponse, error) {
	if err := x.failure(); err != nil {
		if status.Code(err) == codes.Unavailable {
			x.metrics.CountUnavailable("envoy")
		}
		return nil, err
	}
	for c := range x.each(isUndecidedPolicy) {
		x.metrics.CountEnvoyUndecided(c.policy.Name, c.denies())
	}
	x.countHits()
	reports := make([]report, len(x.claims))
	response := &rls.RateLimitResponse{OverallCode: codeOf(x.allowed), Statuses: make([]*rls.RateLimitResponse_DescriptorStatus, len(reports))}
	for i := range reports {
		c := &x.claims[i]
		cmp.Or(c.original, c).describe(&reports[i])
		response.Statuses[i] = &reports[i].status
	}
	if headers {
		response.ResponseHeadersToAdd = x.headers()
	}
	return response, nil
}

func isUndecidedPolicy(c *claim) bool {
	return isPolicy(c) && !isRefund(c) && gateway.Unavailable(c.err)
}

// failure leaves to Envoy's failure_mode_deny what no denial and no on_failure has settled.
func (x *exchange) failure() error {
	for i := range x.claims {
		switch c := &x.claims[i]; {
		case !x.allowed || c.err == nil || !isGate(c) && !isRefund(c):
		case !gateway.Unavailable(c.err):
			return status.Error(codes.FailedPrecondition, c.err.Error())
		case !isPolicy(c):
			return status.Error(codes.Unavailable, c.err.Error())
		}
	}
	return nil
}

func codeOf(allowed bool) rls.RateLimitResponse_Code {
	if allowed {
		return rls.RateLimitResponse_OK
	}
	return rls.RateLimitResponse_OVER_LIMIT
}

func (c *claim) describe(r *report) {
	r.status.Code = codeOf(!c.denies() && (!isQuota(c) || c.decision.Allowed))
	if c.decision.Limit < 0 {
		if c.role == unlimited || isPolicy(c) && c.err == nil {
			r.status.LimitRemaining = math.MaxUint32
		}
		return
	}
	reset := c.decision.Reset
	if isPolicy(c) {
		// A policy's limit may be a bucket, or have a period that is no unit, so none is given.
		r.status.CurrentLimit = &rls.RateLimitResponse_RateLimit{Name: c.policy.Name, RequestsPerUnit: narrow(c.decision.Limit)}
		if c.denies() {
			reset = c.decision.Wait
		}
	} else if r.status.CurrentLimit = c.limit.Stated; reset <= 0 {
		// An unused limiter has nothing to restore, but Envoy is told when its window ends.
		now := time.Now().UnixMilli()
		reset = rule.AlignedWindow(now, c.limit.Period).End - now
	}
	r.status.LimitRemaining = narrow(c.decision.Remaining)
	if reset >= 0 {
		// Envoy drops the fraction, and would have a caller come back too soon.
		r.reset.Seconds = (reset + rule.Second - 1) / rule.Second
		r.status.DurationUntilReset = &r.reset
	}
}

func narrow(amount int64) uint32 { return uint32(min(amount, math.MaxUint32)) }

// headers tells of the gate that binds: the longest wait of those that deny, else the least remaining.
func (x *exchange) headers() (headers []*core.HeaderValue) {
	var binding *claim
	for c := range x.each(isGate) {
		if c.decision.Limit >= 0 && c.denies() != x.allowed && (binding == nil || c.bindsBefore(binding)) {
			binding = c
		}
	}
	if binding == nil {
		return nil
	}
	decision := binding.decision
	if !isPolicy(binding) {
		decision.Policy, decision.Quota, decision.Period = binding.limit.Stated.GetName(), decision.Limit, binding.limit.Period
	}
	for name, value := range decision.Fields(time.Now()) {
		headers = append(headers, &core.HeaderValue{Key: name, Value: value})
	}
	return headers
}

func (c *claim) bindsBefore(other *claim) bool {
	if c.denies() {
		// Never is -1, and so the largest without a sign.
		return uint64(c.decision.Wait) > uint64(other.decision.Wait)
	}
	return c.decision.Remaining < other.decision.Remaining
}

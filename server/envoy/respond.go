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

// A statusParts holds a descriptor's status and its duration, so that those of a whole response
// take one allocation.
type statusParts struct {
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
	parts := make([]statusParts, len(x.claims))
	response := &rls.RateLimitResponse{OverallCode: codeOf(x.allowed), Statuses: make([]*rls.RateLimitResponse_DescriptorStatus, len(parts))}
	for i := range parts {
		c := &x.claims[i]
		cmp.Or(c.original, c).describe(&parts[i])
		response.Statuses[i] = &parts[i].status
	}
	if headers {
		response.ResponseHeadersToAdd = x.headers()
	}
	return response, nil
}

func isUndecidedPolicy(c *claim) bool {
	return isPolicy(c) && !isRefund(c) && gateway.Unavailable(c.err)
}

// failure returns the error to answer with, if a claim failed and neither a denial nor a policy's
// on_failure decides the request. Envoy's failure_mode_deny then decides.
func (x *exchange) failure() error {
	for i := range x.claims {
		switch c := &x.claims[i]; {
		case !x.allowed || c.err == nil || !isEnforced(c) && !isRefund(c):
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

func (c *claim) describe(r *statusParts) {
	r.status.Code = codeOf(!c.denies() && (!isQuota(c) || c.decision.Allowed))
	if c.decision.Limit < 0 {
		if c.role == unlimited || isPolicy(c) && c.err == nil {
			r.status.LimitRemaining = math.MaxUint32
		}
		return
	}
	reset := c.decision.Reset
	if isPolicy(c) {
		// No unit is given, because a policy's limit may be a bucket, or have a period that is none
		// of Envoy's units.
		r.status.CurrentLimit = &rls.RateLimitResponse_RateLimit{Name: c.policy.Name, RequestsPerUnit: clampToUint32(c.decision.Limit)}
		if c.denies() {
			reset = c.decision.Wait
		}
	} else {
		r.status.CurrentLimit = c.limit.Stated
		if reset <= 0 {
			// An unused limiter has nothing to restore, but Envoy is told when its window ends.
			now := time.Now().UnixMilli()
			reset = rule.AlignedWindow(now, c.limit.Period).End - now
		}
	}
	r.status.LimitRemaining = clampToUint32(c.decision.Remaining)
	if reset >= 0 {
		// The time is rounded up, because Envoy drops the fraction and a caller would come back too
		// soon.
		r.reset.Seconds = (reset + rule.Second - 1) / rule.Second
		r.status.DurationUntilReset = &r.reset
	}
}

func clampToUint32(amount int64) uint32 { return uint32(min(amount, math.MaxUint32)) }

// headers describes the enforced claim that binds. That is the denial with the longest wait, or
// else the claim with the least remaining.
func (x *exchange) headers() (headers []*core.HeaderValue) {
	var binding *claim
	for c := range x.each(isEnforced) {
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
		// A wait that never ends is -1, which as an unsigned number is the largest.
		return uint64(c.decision.Wait) > uint64(other.decision.Wait)
	}
	return c.decision.Remaining < other.decision.Remaining
}

package descriptor

import (
	"errors"
	"fmt"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sluicedb/sluice/engine/rule"
)

// A Limit is a fixed window, aligned to the Unix epoch, or is unlimited.
type Limit struct {
	// Rule is nil if the limit is unlimited.
	Rule []byte
	// Period is in milliseconds.
	Period int64
	// Stated is the limit in the form that responses give it. They all share this one value.
	Stated *rls.RateLimitResponse_RateLimit

	// Domain and Descriptor label the limit's metrics. The second is its place in the
	// file, as envoyproxy/ratelimit names it: KEY_VALUE.KEY_VALUE, or KEY where there is no value.
	Domain, Descriptor string

	// Replaces names the limits that do not apply to a request that has this one.
	Replaces []string
	Shadow   bool
	// Quota marks a limit that denies only if all the quotas of a request are used up.
	Quota bool
	// CountDenied charges the hits of a denied request, too.
	CountDenied bool

	period string
}

// As in envoyproxy/ratelimit, no unit follows the calendar.
var unitLengths = map[rls.RateLimitResponse_RateLimit_Unit]int64{
	rls.RateLimitResponse_RateLimit_SECOND: rule.Second,
	rls.RateLimitResponse_RateLimit_MINUTE: rule.Minute,
	rls.RateLimitResponse_RateLimit_HOUR:   rule.Hour,
	rls.RateLimitResponse_RateLimit_DAY:    rule.Day,
	rls.RateLimitResponse_RateLimit_WEEK:   rule.Week,
	rls.RateLimitResponse_RateLimit_MONTH:  30 * rule.Day,
	rls.RateLimitResponse_RateLimit_YEAR:   365 * rule.Day,
}

func unitNamed(name string) rls.RateLimitResponse_RateLimit_Unit {
	return rls.RateLimitResponse_RateLimit_Unit(rls.RateLimitResponse_RateLimit_Unit_value[name])
}

func newLimit(requests uint32, unitName string, multiplier *wrapperspb.UInt32Value) (*Limit, error) {
	unit, units := unitNamed(unitName), int64(1)
	if multiplier != nil {
		units = int64(multiplier.GetValue())
	}
	length := unitLengths[unit]
	if length == 0 {
		return nil, fmt.Errorf("the unit %q is not second, minute, hour, day, week, month or year", unitName)
	}
	if units < 1 || units > rule.MaxPeriod/length {
		return nil, errors.New("unit_multiplier must be at least 1, and give a period of at most 366 days")
	}
	r := rule.Rule{Algorithm: rule.Fixed, Limit: int64(requests), Capacity: int64(requests), Period: units * length}
	return &Limit{
		Rule: []byte(r.String()), Period: r.Period, period: r.PeriodText(),
		Stated: &rls.RateLimitResponse_RateLimit{RequestsPerUnit: requests, Unit: unit, UnitMultiplier: multiplier},
	}, nil
}

func overridingLimit(domain string, override *common.RateLimitDescriptor_RateLimitOverride) (*Limit, error) {
	limit, err := newLimit(override.GetRequestsPerUnit(), override.GetUnit().String(), override.GetUnitMultiplier())
	if err != nil {
		return nil, fmt.Errorf("a descriptor's limit override: %w", err)
	}
	// The caller chooses an override's entries, so they cannot be used as a label.
	limit.Domain, limit.Descriptor = domain, "(override)"
	return limit, nil
}

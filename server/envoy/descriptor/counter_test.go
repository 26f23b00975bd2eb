package descriptor

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const countedLimits = `domain: my_shop
descriptors:
  - {key: remote_address, rate_limit: &daily {unit: day, requests_per_unit: 9}}
  - {key: user, value: staff, rate_limit: {unlimited: true}}
  - {key: user, rate_limit: {unit: month, requests_per_unit: 9}}
  - {key: path, value: /a_b/*, share_threshold: true, rate_limit: *daily}
  - {key: header_*, rate_limit: *daily}
  - {key: plan, value: free_tier, descriptors: [{key: api_key, rate_limit: *daily}]}
  - {key: org, rate_limit: *daily, descriptors: [{key: team, rate_limit: {unit: hour}}]}
`

func TestTheLimitersOfACounter(t *testing.T) {
	config, err := parseText(countedLimits)
	require.NoError(t, err)
	for name, want := range map[string]string{
		"my_shop_remote_address_10.0.0.1":  "remote_address=10.0.0.1|1d",
		"my_shop_user_a_b__{c}":            "user=a_b__%7bc%7d|30d",
		"my_shop_user_":                    "user=|30d",
		"my_shop_path_/a_b/*":              "path=/a_b/*|1d",
		"my_shop_header_x":                 "header=x|1d",
		"my_shop_plan_free_tier_api_key_k": "plan=free_tier|api_key=k|1d",
		"my_shop_org_o_team_t":             "org=o|team=t|1h org=o_team_t|1d",
		"my_shop_user_staff":               "",
		"my_shop_plan_free_tier":           "",
		"my_shop_other_x":                  "",
		"not_my_shop_user_a":               "",
	} {
		counter, ok := ParseCounter(name + "_1799971200")
		require.True(t, ok, name)
		var keys []string
		for _, limiter := range config.LimitersOf(counter) {
			keys = append(keys, strings.TrimPrefix(string(limiter.Key), "envoy:my_shop|"))
		}
		assert.Equal(t, want, strings.Join(keys, " "), name)
	}
	for _, name := range []string{"", "1799971200", "d_k_1799971200", "d_k_v_17", "d_k_v_+799971200", "d_k_v_1799971200x"} {
		_, ok := ParseCounter(name)
		assert.False(t, ok, name)
	}
}

func TestOnlyTheCounterOfThePresentWindowIsCurrent(t *testing.T) {
	daily, err := newLimit(1, "DAY", nil)
	require.NoError(t, err)
	monthly, err := newLimit(1, "MONTH", nil)
	require.NoError(t, err)
	// Windows of 30 days start on 1 February, 3 March and 2 April 2027.
	now := time.Date(2027, time.March, 10, 12, 0, 0, 0, time.UTC).UnixMilli()
	for day, want := range map[string]*Limit{
		"2027-03-10": daily, "2027-03-03": monthly, "2027-03-01": monthly, "2027-03-09": nil, "2027-02-01": nil, "2027-04-02": nil,
	} {
		start, err := time.Parse(time.DateOnly, day)
		require.NoError(t, err)
		for _, limit := range []*Limit{daily, monthly} {
			assert.Equal(t, limit == want, Counter{start: start.UnixMilli()}.IsCurrent(limit, now), "%s under %s", day, limit.Rule)
		}
	}
}

package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parseOne(fields string) (*Policy, error) {
	set, err := Parse([]byte("policies: {p: {" + fields + "}}"))
	return set.Find([]byte("p")), err
}

func TestAPlanReplacesLimitsByName(t *testing.T) {
	p, err := parseOne(`limits: {RPM: 10/s,burst=50, tpm: {rule: 100,000 tokens/m, unit: Tokens}, streams: {concurrent: 5}},
		plans: {pro: {tpm: 2M/m, streams: 50}, batch: {rpm: unlimited}, staff: unlimited}, penalty: "1m, 1 hour"`)
	require.NoError(t, err)
	assert.Equal(t, []int64{60_000, 3_600_000}, p.Penalty)
	for plan, want := range map[string]string{
		"default": "rpm bucket:10/1s,burst=50; tpm bucket:100000/1m tokens; streams concurrent:5",
		"pro":     "rpm bucket:10/1s,burst=50; tpm bucket:2000000/1m tokens; streams concurrent:50",
		"batch":   "tpm bucket:100000/1m tokens; streams concurrent:5",
		"staff":   "",
	} {
		var limits []string
		for _, limit := range p.FindPlan([]byte(plan)).Limits {
			limits = append(limits, strings.TrimSpace(fmt.Sprint(limit.Name, " ", limit, " ", limit.Unit)))
		}
		assert.Equal(t, want, strings.Join(limits, "; "), plan)
	}
}

func TestMistakesInPlansAreRefusedWithTheirFix(t *testing.T) {
	var plans []string
	for i := range maxPlans + 1 {
		plans = append(plans, fmt.Sprintf("p%d: {}", i))
	}
	const rpm = "limits: {rpm: 60/m}, "
	for fields, cause := range map[string]string{
		"limits: {tpm: 9 tokens/m}":                         "write {rule: 9 tokens/m, unit: tokens}",
		"limits: {streams: 5}":                              "or {concurrent: 5}",
		"limits: {streams: {concurrent: 50001}}":            "a whole number from 0 to 50000",
		"limits: {streams: {concurrent: 1}}, scope: global": "a global policy takes no concurrent limit",
		"limits: {tpm: {rule: unlimited, unit: tokens}}":    "only a plan or an override",
		"limits: {tpm: {rule: 5/m, units: tokens}}":         `unknown field "units"`,
		"limits: [rpm: 60/m]":                               "with no dash before it",
		"limits: {rpm: 60/m, RPM: 5/m}":                     "given twice",
		rpm + "plans: {pro: {rmp: 5/m}}":                    "no limit named 'rmp'; it has rpm",
		rpm + "plans: {pro: 600/m}":                         "must name those that it replaces, as in {rpm: 60/m}",
		rpm + "plans: {pro: {rpm: {rule: 1/s, unit: x}}}":   "must count what it counts in the policy",
		rpm + "plans: {default: {rpm: 1/s}}":                "no plan may be named",
		rpm + "plans: {" + strings.Join(plans, ",") + "}":   "at most 1000 plans",
		rpm + "plans: {pro: {}}, overrides: {u: gold}":      "no plan named 'gold'; it has default, pro",
		rpm + "penalty: [60, 900]":                          `and "60" is none`,
	} {
		_, err := parseOne(fields)
		assert.ErrorContains(t, err, cause)
	}
}

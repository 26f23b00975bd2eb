package descriptor

import (
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/server/reload"
)

func parseText(texts ...string) (*Config, error) {
	var files []reload.File
	for _, text := range texts {
		files = append(files, reload.File{Path: "f.yaml", Content: []byte(text)})
	}
	return Parse(files)
}

func domainOf(descriptors string) string { return "domain: d\ndescriptors: [" + descriptors + "]\n" }

func match(t *testing.T, config *Config, value string) (*Limit, string) {
	limit, name, err := config.Match(nil, "d", &common.RateLimitDescriptor{Entries: []*common.RateLimitDescriptor_Entry{{Key: "k", Value: value}}})
	require.NoError(t, err)
	return limit, string(name)
}

func TestWindowsAreAlignedToTheEpoch(t *testing.T) {
	for unit, seconds := range map[string]int64{
		"second": 1, "Minute": 60, "HOUR": 3600, "day": 86400, "week": 604800, "month": 2592000, "year": 31536000,
		"second, unit_multiplier: 30": 30, "day, unit_multiplier: 7": 604800,
	} {
		config, err := parseText(domainOf("{key: k, rate_limit: {requests_per_unit: 1_000, unit: " + unit + "}}"))
		require.NoError(t, err, unit)
		limit, _ := match(t, config, "v")
		r, err := rule.Parse(string(limit.Rule))
		require.NoError(t, err, unit)
		const at = 1_800_000_000_123
		start := at - at%(seconds*1000)
		assert.Equal(t, rule.Window{Start: start, End: start + seconds*1000}, r.Window(at), unit)
		assert.EqualValues(t, 1000, r.Limit)
	}
}

func TestValuesStayTextAndDomainsMerge(t *testing.T) {
	values := []string{"007", "1.10", "no", "True", "2024-01-01", "1e3"}
	var files []string
	for _, value := range values {
		files = append(files, "\ufeff---\r\n"+domainOf("{key: k, value: "+value+", rate_limit: {unit: day}}")+"---\r\n")
	}
	config, err := parseText(append(files, domainOf(`{key: k, value: "[a]?*", rate_limit: {unit: hour}}`))...)
	require.NoError(t, err)
	for _, value := range values {
		_, key := match(t, config, value)
		assert.Equal(t, "envoy:d|k="+value+"|1d", key)
	}
	_, key := match(t, config, "[a]?{|=%}")
	assert.Equal(t, "envoy:d|k=[a]?%7b%7c%3d%25%7d|1h", key)
	limit, _ := match(t, config, "ab")
	assert.Nil(t, limit)
}

func TestWhatRatelimitAcceptsIsAccepted(t *testing.T) {
	const limit = "rate_limit: {unit: day, requests_per_unit: 1}"
	for text, warning := range map[string]string{
		"name: shop\n" + domainOf("{key: k, "+limit+"}"):                                                       "",
		domainOf("{key: k, quota_mode: yes, rate_limit: {unit: day, requests_per_unit: +1}}"):                  "",
		domainOf("{key: j, rate_limit: &r {unit: day}}, {key: k, rate_limit: {<<: *r, requests_per_unit: 1}}"): "",
		domainOf("{key: k_*, " + limit + "}"):                                                                  "",
		domainOf("{key: k, metadata: {team: {size: 1.5, tags: [a]}}, " + limit + "}"):                          "metadata has no effect",
		domainOf("{key: k, rate_limit: {unit: day, requests_per_unit: 1, shadow_mode: true}}"):                 `line 2: the option "shadow_mode" has no effect in this place`,
		"unlimited: true\n" + domainOf("{key: k, "+limit+"}"):                                                  `line 1: the option "unlimited" has no effect`,
		domainOf("{key: j, key: k, " + limit + "}"):                                                            `line 2: the option "key" overrides`,
		domainOf("{key: k, rate_limit: {unit: day}, rate_limit: {requests_per_unit: 1}}"):                      `"rate_limit" overrides`,
	} {
		config, err := parseText(text)
		require.NoError(t, err, text)
		found, key := match(t, config, "v")
		require.NotNil(t, found, text)
		assert.Equal(t, "envoy:d|k=v|1d fixed:1/1d", key+" "+string(found.Rule), text)
		assert.False(t, found.Shadow, text)
		if warning == "" {
			assert.Empty(t, config.Warnings, text)
		} else if assert.Len(t, config.Warnings, 1, text) {
			assert.Contains(t, config.Warnings[0], warning)
		}
	}
}

// Envoy Gateway writes out every option, with a name at the top and a document for each domain.
func TestAFileInTheFormOfEnvoyGateway(t *testing.T) {
	const document = `name: ns/gateway/http
domain: ns/gateway/http
descriptors:
  - key: route
    value: route
    rate_limit: null
    descriptors:
      - key: rule-0-match-0
        value: ""
        rate_limit: {requests_per_unit: 4294967295, unit: MONTH, unlimited: false, name: "", replaces: []}
        descriptors: []
        shadow_mode: false
        quota_mode: false
        detailed_metric: false
        value_to_metric: false
        share_threshold: false
`
	config, err := parseText(document + "---\n" + strings.ReplaceAll(document, "http", "https"))
	require.NoError(t, err)
	assert.Empty(t, config.Warnings)
	listed := config.List()
	require.Len(t, listed, 2)
	assert.Equal(t, `ns/gateway/https "route"="route" "rule-0-match-0"`, listed[1].Path)
	assert.Equal(t, "fixed:4294967295/30d", string(listed[1].Limit.Rule))
}

func TestRefusedFiles(t *testing.T) {
	const cases = `
		{key: k, burst: 5} -> line 2: the option "burst" is unknown
		{key: k, unit: {<<: {units: day}}} -> line 2: the option "units" is unknown
		{key: k, descriptors: [{key: j, value: v, share_threshold: true}]} -> descriptor "k": descriptor "j=v": share_threshold
		{value: v} -> no key
		{key: k}, {key: k} -> given twice
		{key: k, descriptors: {key: j}} -> expected a list
		{key: k, rate_limit: 5} -> expected fields
		{key: k, rate_limit: {unit: fortnight}} -> "FORTNIGHT" is not second
		{key: k, rate_limit: {unit: day, unlimited: true}} -> may have no unit
		{key: k, rate_limit: {unit: day, requests_per_unit: 1.5}} -> "1.5" is not a whole number
		{key: k, rate_limit: {unit: day, requests_per_unit: -1}} -> "-1" is not a whole number
		{key: k, rate_limit: {unit: day, requests_per_unit: 4294967296}} -> is not a whole number
		{key: k, rate_limit: {unit: day, unit_multiplier: 0}} -> must be at least 1
		{key: k, rate_limit: {unit: day, name: n, replaces: [{name: n}]}} -> the name of another limit
		&loop {key: k, descriptors: [*loop]} -> contains itself`
	for line := range strings.Lines(strings.TrimSpace(cases)) {
		descriptors, want, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		_, err := parseText(domainOf(descriptors))
		assert.ErrorContains(t, err, want, descriptors)
	}
	for _, text := range []string{"", "# nothing\n", "---\n", "descriptors: []"} {
		_, err := parseText(text)
		assert.EqualError(t, err, "f.yaml: the file names no domain")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(domainOf(`{key: k, value: "a*", share_threshold: true, rate_limit: &r {unit: day, unit_multiplier: 2, requests_per_unit: 5}},
		{key: k, descriptors: [{key: j, rate_limit: *r}], rate_limit: {unlimited: true, replaces: [{name: n}]}}`), "ab")
	f.Fuzz(func(t *testing.T, content, value string) {
		config, err := parseText(content)
		if err != nil {
			return
		}
		_, key := match(t, config, value)
		require.NotContains(t, key, "{", "a caller must not choose its slot")
		config.LimitersOf(Counter{descriptor: value})
		for _, listed := range config.List() {
			if text := listed.Limit.Rule; text != nil {
				_, err := rule.Parse(string(text))
				require.NoError(t, err)
			}
		}
	})
}

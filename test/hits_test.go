package test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

const countedLimits = `domain: edge
descriptors:
  - {key: user, rate_limit: {unit: year, requests_per_unit: 10}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: year, requests_per_unit: 10}}
  - key: path
    value: /api/*
    descriptors: [{key: tenant, rate_limit: {unit: year, requests_per_unit: 0}}]
`

func TestMetricsCountByDescriptorAndByLimit(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, httpFlags(t, "--grpc=127.0.0.1:0", "--envoy-config", filepath.Dir(fileWith(t, countedLimits)))...)
	p := dialGRPC(t, node)
	for _, request := range []string{
		"edge*7 user=ada trial=ada", "edge*5 user=ada trial=ada", "edge user=ada", "edge*8 trial=bob", "edge trial=bob", "edge*3 trial=bob",
		"edge path=/api/ada,tenant=ada", "edge ada=ada@1", "ada user=ada", "edge user=ada*-1",
	} {
		p.ask(request)
	}
	converse(t, node.Dial(t), `
		RL.CHECK ada llm UNIT tokens 7000 -> [1
		RL.CHECK ada llm UNIT tokens 1000 -> [1
		RL.CHECK ada llm UNIT tokens 5000 -> [0
		RL.POLICY BLOCK ada llm -1 -> +OK
		RL.CHECK ada llm -> [0`)
	all := siteOf(t, node).expectMetrics(`envoy_hits_total{descriptor="user",domain="edge"} 13
		envoy_within_limit_total{descriptor="user",domain="edge"} 7
		envoy_near_limit_total{descriptor="user",domain="edge"} 2
		envoy_over_limit_total{descriptor="user",domain="edge"} 3
		envoy_shadow_mode_total{descriptor="user",domain="edge"} 0
		envoy_hits_total{descriptor="trial",domain="edge"} 24
		envoy_near_limit_total{descriptor="trial",domain="edge"} 4
		envoy_shadow_mode_total{descriptor="trial",domain="edge"} 4
		envoy_over_limit_total{descriptor="path_/api/*.tenant",domain="edge"} 1
		envoy_hits_total{descriptor="(override)",domain="edge"} 1
		policy_near_limit_total{name="tpm",policy="llm"} 1
		policy_over_limit_total{name="tpm",policy="llm"} 1
		policy_over_limit_total{name="rpm",policy="llm"} 0`)
	assert.NotRegexp(t, `sluice_(envoy|policy)_\w+_total\{.*ada`, all, "a label holds what a caller has sent")
}

//go:build long

package test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const prometheusConfig = `
global: {scrape_interval: 500ms, scrape_timeout: 500ms, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs:
  - job_name: cluster
    basic_auth: {username: prometheus, password: s3cr3t}
    static_configs: [{targets: [%s]}]
  - job_name: lone
    scheme: https
    tls_config: {ca_file: %q}
    static_configs: [{targets: [%q]}]
`

func startPrometheus(t *testing.T, config string) site {
	address := harness.LastingAddress(t)
	running := harness.Start(t, harness.Program(t, "prometheus"), harness.Options{
		Args: []string{"--config.file", fileWith(t, config), "--storage.tsdb.path", "data", "--web.listen-address", address},
	})
	require.NotNil(t, running.AwaitLog("ready to receive web requests"))
	return siteAt(t, address)
}

// awaitResult waits until a query gives numbers. A query that Prometheus refuses fails at once.
func (s site) awaitResult(query string) {
	s.t.Helper()
	harness.Eventually(s.t, "there is a result of "+query, func() bool {
		answer := s.ask("/api/v1/query?query="+url.QueryEscape(query), "")
		require.Contains(s.t, answer.body, `"status":"success"`, query)
		if strings.Contains(answer.body, `"value":`) && !strings.Contains(answer.body, `"NaN"`) {
			return true
		}
		time.Sleep(100 * time.Millisecond)
		return false
	})
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(contentOf(t, filepath.Join(treeRoot, "deploy/grafana-dashboard.json"))), &dashboard))
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}
	variables := strings.NewReplacer("$job", "(cluster|lone)", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		assert.True(t, panel.Type == "row" || len(panel.Targets) > 0, panel.Title)
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func TestTheDashboardAndTheAlertsWorkOnARealPrometheus(t *testing.T) {
	harness.Program(t, "prometheus")
	users := fileWith(t, "users:\n  default: {role: admin, password: s3cr3t}\n  prometheus: {role: monitor, password: s3cr3t}")
	envoyFolder := filepath.Dir(fileWith(t, "domain: edge\ndescriptors: [{key: user, rate_limit: {unit: hour, requests_per_unit: 2}}]\n"))
	c := harness.PlanCluster(t, 3, harness.Options{Args: httpFlags(t, "--shards=2", "--decision-log=decisions.log", "--grpc=127.0.0.1:0", "--envoy-config", envoyFolder, "--users-file", users)})
	c.Login = []string{"AUTH", secret}
	c.Start()
	var targets []string
	for _, node := range c.Nodes {
		targets = append(targets, fmt.Sprintf("%q", httpAddress(t, node.Process)))
	}
	id := newIdentity(t)
	lone := harness.SluiceWith(t, harness.Options{
		Args: httpFlags(t, "--tls-cert", id.cert, "--tls-key", id.key, "--region=eu", "--regions=us="+c.Nodes[0].Address),
		Env:  []string{"SLUICE_REGION_PASSWORD=" + secret},
	})
	rules, err := filepath.Abs(filepath.Join(treeRoot, "deploy/prometheus-rules.yaml"))
	require.NoError(t, err)
	prometheus := startPrometheus(t, fmt.Sprintf(prometheusConfig, rules, strings.Join(targets, ","), id.cert, httpAddress(t, lone)))
	prometheus.awaitResult("count(sluice_build_info) == 4")

	survivor := c.Follower(0)
	s, login := siteOf(t, survivor.Process), "Authorization: Bearer "+secret
	for range 3 {
		s.ask("/v1/take", `{"key":"k","policy":"api"}`, login)
		s.ask("/json", `{"domain":"edge","descriptors":[{"entries":[{"key":"user","value":"k"}]}]}`, login)
		dialTLS(t, lone.Address, id).Do("RL.CHECK", "k", "api")
	}
	s.converse("/v1/forward-auth?policy=api -> 401")

	others := slices.DeleteFunc(c.Running(), func(node *harness.Node) bool { return node == survivor })
	for _, node := range others {
		node.Freeze()
	}
	prometheus.awaitResult(`ALERTS{alertname="SluiceNoLeader"}`)
	s.converse(`/v1/take {"key":"k","policy":"api"} -> 503`, login)
	s.converse("/v1/forward-auth?policy=api -> 200", "Sec-Sluice-"+login, "X-Forwarded-For: 192.0.2.1")
	s.converse(`/json {"domain":"edge","descriptors":[{"entries":[{"key":"sluice_policy","value":"api"},{"key":"user","value":"k"}]}]} -> 200`, login)
	prometheus.awaitResult(`ALERTS{alertname="SluiceUndecidedCalls"}`)

	others[0].Signal(syscall.SIGCONT)
	others[1].Kill()
	prometheus.awaitResult(fmt.Sprintf(`ALERTS{alertname="SluiceReplicaDown", node=%q}`, others[1].Name))
	prometheus.awaitResult(`ALERTS{alertname="SluiceNodeDown"}`)
	prometheus.awaitResult(`ALERTS{alertname="SluiceCertificateExpiring"}`)

	for _, query := range dashboardQueries(t) {
		prometheus.awaitResult(query)
	}
	// promtool's tests have made-up series, so only this shows that the rules name real ones.
	for _, metric := range regexp.MustCompile(`sluice_\w+`).FindAllString(contentOf(t, rules), -1) {
		prometheus.awaitResult(metric)
	}
}

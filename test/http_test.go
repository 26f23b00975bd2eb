package test

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/test/harness"
)

const httpPolicies = `policies:
  llm: {limits: {rpm: 60/h, tpm: {rule: 9000/h, unit: tokens}, streams: {concurrent: 1}}, plans: {pro: {rpm: 600/h}}}
  api:
    limits: [log:2/h, 100/d]
    overrides: {"staff:*": unlimited}
  strict: {limits: [log:2/h], on_failure: closed}
  trial: {limits: [log:1/h], shadow: true, on_failure: closed}
`

// A site is an HTTP server, by its URL.
type site struct {
	t      *testing.T
	url    string
	client *http.Client
}

type page struct {
	status int
	header http.Header
	body   string
}

func httpFlags(t *testing.T, more ...string) []string {
	t.Helper()
	return append([]string{"--http", "127.0.0.1:0", "--policies", fileWith(t, httpPolicies)}, more...)
}

func httpAddress(t *testing.T, node *harness.Process) string {
	t.Helper()
	match := node.AwaitLog(`HTTP" http=(\S+)\s`)
	require.NotNil(t, match)
	return match[1]
}

func siteAt(t *testing.T, address string) site {
	return site{t, "http://" + address, &http.Client{Timeout: harness.Patience, Transport: &http.Transport{DisableKeepAlives: true}}}
}

func siteOf(t *testing.T, node *harness.Process) site {
	t.Helper()
	return siteAt(t, httpAddress(t, node))
}

// ask sends a POST if there is a body, else a GET. Each field is "Name: value".
func (s site) ask(path, body string, fields ...string) page {
	s.t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	return s.send(method, path, body, fields...)
}

func (s site) send(method, path, body string, fields ...string) page {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		if request.Header.Add(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := s.client.Do(request)
	require.NoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return page{response.StatusCode, response.Header, string(content)}
}

// converse takes lines of "path [body] -> status [part of the body]".
func (s site) converse(lines string, fields ...string) {
	s.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		request, response, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		path, body, _ := strings.Cut(request, " ")
		status, part, _ := strings.Cut(response, " ")
		got := s.ask(path, body, fields...)
		assert.Equal(s.t, status, fmt.Sprint(got.status), "%s %q: %s", request, fields, got.body)
		assert.Contains(s.t, got.body, part, request)
	}
}

const httpDecisions = `
	/v1/take {"key":"k","rule":"log:3/h"} -> 200 {"allowed":true,"limit":3,"remaining":2,"wait_ms":0,"reset_ms":3600000}
	/v1/peek {"key":"k","rule":"log:3/h","cost":3} -> 200 "allowed":false,"limit":3,"remaining":2
	/v1/take {"key":"k","rule":"log:3/h","cost":2,"id":"a"} -> 200 "remaining":0
	/v1/take { "id": "a", "cost": 2, "policy": null, "rule": "log:3\/h", "key": "\u006b" } -> 200 "remaining":0
	/v1/take {"key":"k","rule":"log:3/h"} -> 429 "allowed":false
	/v1/take {"key":"k","rule":"log:3/h","cost":4} -> 429 "wait_ms":-1
	/v1/adjust {"key":"k","rule":"log:3/h","delta":-1} -> 200 "remaining":1
	/v1/adjust {"key":"k","rule":"log:3/h","delta":5} -> 200 "allowed":false
	/v1/reset {"key":"k","rule":"log:3/h"} -> 200 {"reset":true}
	/v1/take {"key":"k","rule":"log:3/h"} -> 200 "remaining":2
	/v1/reset {"key":"k"} -> 200
	/v1/peek {"key":"k","rule":"log:3/h"} -> 200 "remaining":3
	/v1/take {"key":"s","policy":"API","cost":2} -> 200 "limit":2,"remaining":0
	/v1/take {"key":"s","policy":"api"} -> 429
	/v1/adjust {"key":"s","policy":"api","delta":-1} -> 200 "remaining":1
	/v1/reset {"key":"s"} -> 200 "note":"there was no such key; to reset a subject of a policy, give the policy too"
	/v1/reset {"key":"s","policy":"api"} -> 200 {"reset":true}
	/v1/peek {"key":"s","policy":"api"} -> 200 "remaining":2
	/v1/take {"key":"staff:1","policy":"api"} -> 200 "limit":-1`

func TestHTTPDecides(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, httpFlags(t)...)
	s := siteOf(t, node)
	s.converse(httpDecisions)

	const order = `{"key":"é\r\n<b>","rule":"1/h"}`
	allowed, denied := s.ask("/v1/take", order).header, s.ask("/v1/take", order).header
	assert.Equal(t, "0", allowed.Get("X-RateLimit-Remaining"))
	assert.Equal(t, `"default";q=1;w=3600`, allowed.Get("RateLimit-Policy"))
	assert.Empty(t, allowed.Get("Retry-After"))
	assert.NotEmpty(t, denied.Get("Retry-After"))
	assert.Empty(t, s.ask("/v1/peek", order).header.Get("Retry-After"))
	assert.Equal(t, `"1h";q=2;w=3600, "1d";q=100;w=86400`, s.ask("/v1/take", `{"key":"s","policy":"api"}`).header.Get("RateLimit-Policy"))
	assert.Equal(t, "1", node.Dial(t).Do("EXISTS", "é\r\n<b>").String(), "RESP sees the same key")

	node.Signal(syscall.SIGTERM)
	assert.Zero(t, node.Wait())
}

func TestConcurrentHTTPRequestsEachGetTheirOwnDecision(t *testing.T) {
	t.Parallel()
	s := siteOf(t, harness.Sluice(t, httpFlags(t)...))
	s.client.Transport = &http.Transport{MaxIdleConnsPerHost: 100}
	var callers sync.WaitGroup
	for limit := 10; limit < 110; limit++ {
		callers.Go(func() {
			for used := 1; used <= 5; used++ {
				s.converse(fmt.Sprintf(`/v1/take {"key":"%d","rule":"log:%[1]d/h"} -> 200 "limit":%[1]d,"remaining":%d,`, limit, limit-used))
			}
		})
	}
	callers.Wait()
	s.client.CloseIdleConnections()
}

func TestHTTPNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, httpFlags(t)...)
	converse(t, node.Dial(t), "SET text v -> +OK")
	s := siteOf(t, node)
	s.converse(`
		/v1/take -> 405 use POST
		/v1/tak {} -> 404 no such endpoint
		/v1/take [] -> 400 one JSON object
		/v1/take key=k&rule=1/s -> 400 one JSON object
		/v1/take {"key":"k","rule":"1/s"}{} -> 400 one JSON object
		/v1/take {"key":"k","rule":"1/s" -> 400 not valid JSON
		/v1/take {"key":"k","rule":"1/s",} -> 400 not valid JSON
		/v1/take {"key":nul} -> 400 not valid JSON
		/v1/take {"key":"\ud800","rule":"1/s"} -> 400 not valid JSON
		/v1/take {"key":"k","key":"j","rule":"1/s"} -> 400 duplicate
		/v1/take {"key":"","rule":"1/s"} -> 400 missing or empty
		/v1/take {"key":7,"rule":"1/s"} -> 400 must be a string
		/v1/take {"key":[[[[ -> 400 must be a string
		/v1/take {"key":"k"} -> 400 names no limit; give either
		/v1/adjust {"key":"k","delta":1} -> 400 names no limit
		/v1/block {"key":"k","policy":"","ms":5} -> 400 \"policy\" is empty
		/v1/usage {"key":"k"} -> 400 \"policy\" is missing
		/v1/reserve {"subjects":[{"key":"k"}]} -> 400 \"policy\" is missing
		/v1/take {"key":"k","rule":"1/s","policy":"api"} -> 400 not both
		/v1/take {"key":"k","rule":""} -> 400 rule
		/v1/take {"key":"k","rule":"1/fortnight"} -> 400 fortnight
		/v1/take {"key":"k","policy":"gold"} -> 400 unknown policy 'gold'
		/v1/take {"key":"k","rule":"1/s","price":2} -> 400 no field \"price\"; the fields here are key, rule, policy, cost, costs, id
		/v1/take {"key":"k","rule":"1/s","delta":2} -> 400 no field \"delta\"
		/v1/take {"key":"k","rule":"1/s","cost":"2"} -> 400 whole number
		/v1/take {"key":"k","rule":"1/s","cost":1.5} -> 400 cost
		/v1/take {"key":"k","rule":"1/s","cost":-1} -> 400 cost
		/v1/take {"key":"text","rule":"1/s"} -> 400 WRONGTYPE
		/v1/adjust {"key":"k","rule":"1/s"} -> 400 \"delta\" is missing
		/v1/reset {"key":"k","policy":"gold"} -> 400 unknown policy
		/v1/peek {"key":"k","rule":"1/s"} -> 200 "remaining":1`)
}

func TestOpenAPIDescribesWhatIsServed(t *testing.T) {
	t.Parallel()
	s := siteOf(t, harness.Sluice(t, httpFlags(t)...))
	var description struct {
		Paths map[string]map[string]struct {
			RequestBody struct {
				Content map[string]struct{ Example yaml.Node }
			} `yaml:"requestBody"`
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(s.ask("/v1/openapi.yaml", "").body), &description))
	require.Len(t, description.Paths, 18)
	for path, methods := range description.Paths {
		var body string
		if content, found := methods["post"].RequestBody.Content["application/json"]; found {
			body = yamlToJSON(t, content.Example)
		}
		assert.Equal(t, http.StatusOK, s.ask(path+"?policy=api", body, noCredentials, "X-Forwarded-For: 192.0.2.1").status, path)
	}
}

func yamlToJSON(t *testing.T, node yaml.Node) string {
	t.Helper()
	var fields map[string]any
	require.NoError(t, node.Decode(&fields))
	text, err := json.Marshal(fields)
	require.NoError(t, err)
	return string(text)
}

const anyOrder = `{"key":"k","rule":"100/h"}`

// guarded returns a conversation in which all that is guarded answers with status.
func guarded(status int) string {
	return fmt.Sprintf("/v1/take %[2]s -> %[1]d\n/v1/reset %[2]s -> %[1]d\n/metrics -> %[1]d", status, anyOrder)
}

func basic(name, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))
}

func TestHTTPKeepsOtherSitesOut(t *testing.T) {
	t.Parallel()
	s := siteOf(t, harness.Sluice(t, httpFlags(t, "--http-hosts", "sluice.internal")...))
	for _, host := range []string{"localhost:1", "[::1]:1", "192.0.2.1", "Sluice.Internal:80"} {
		s.converse(guarded(http.StatusOK), "Host: "+host)
	}
	for _, host := range []string{"evil.test", "localhost.evil.test:80", "127.0.0.1.evil.test"} {
		s.converse(guarded(http.StatusForbidden)+"\n/ -> 403\n/console/x -> 403\n/healthz -> 200\n/v1/forward-auth?policy=api -> 401", "Host: "+host)
	}
	for _, field := range []string{"Origin: https://evil.test", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site"} {
		s.converse("/v1/take "+anyOrder+" -> 403\n/console/x {} -> 403", field)
	}
	s.converse(guarded(http.StatusOK), "Origin: "+s.url)
	assert.Equal(t, "DENY", s.ask("/", "").header.Get("X-Frame-Options"))
}

func TestHTTPHasTheUsersAndTLSOfRESP(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	node := harness.Sluice(t, httpFlags(t, "--users-file", fileWith(t, usersFile), "--password-file", fileWith(t, secret), "--tls-cert", id.cert, "--tls-key", id.key)...)
	s := siteOf(t, node)
	s.url = strings.Replace(s.url, "http", "https", 1)
	s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: id.pool}}

	const forwardAuth = "/v1/forward-auth?policy=trial -> "
	for _, good := range []string{basic("web", "web-"+secret), basic("", secret), "bearer " + secret} {
		s.converse(guarded(http.StatusOK), "Authorization: "+good, "Host: any.test")
		s.converse(forwardAuth+"200", "Sec-Sluice-Authorization: "+good, "X-Forwarded-For: 192.0.2.1")
		s.converse(forwardAuth+"401", "Authorization: "+good, "X-Forwarded-For: 192.0.2.1")
	}
	for _, bad := range []string{"", "none", "Basic !", "Bearer", basic("web", secret), "Bearer web-" + secret} {
		s.converse(guarded(http.StatusUnauthorized)+"\n/ -> 401\n/readyz -> 200\n"+forwardAuth+"401", "Authorization: "+bad, "Sec-Sluice-Authorization: "+bad)
	}
	assert.Contains(t, s.ask("/", "").header.Get("WWW-Authenticate"), "Basic")
	assert.NotContains(t, node.Log(), secret)
}

func TestOnlyUsersKeepAnHTTPConnection(t *testing.T) {
	t.Parallel()
	address := httpAddress(t, harness.Sluice(t, httpFlags(t, "--ephemeral", "--password-file", fileWith(t, secret))...))
	for _, request := range []string{"GET /healthz", "GET /v1/openapi.yaml", "GET /v1/take", "GET /v1/forward-auth", "GET /metrics", "GET /v1/no", "GET //"} {
		for _, password := range []string{secret, "wrong"} {
			c := harness.Dial(t, address)
			c.Write(fmt.Sprintf("%s HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nSec-Sluice-Authorization: Bearer %[2]s\r\n\r\n", request, password))
			response, err := http.ReadResponse(bufio.NewReader(c.Conn), nil)
			require.NoError(t, err)
			assert.Equal(t, password != secret, response.Close, request)
			assert.NoError(t, response.Body.Close())
		}
	}
}

func TestFaultyHTTPFlagsStopStartUp(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"--http=0.0.0.0:0":                     "there is no password",
		"--http=8080":                          "--http takes HOST:PORT",
		"--http-hosts=a":                       "needs --http",
		"--http=127.0.0.1:0 --http-hosts=a:80": "no scheme or port",
	} {
		output, code := harness.Run(t, harness.Binary(t), harness.Options{Args: strings.Fields("serve --listen 127.0.0.1:0 " + flags)})
		assert.NotZero(t, code, flags)
		assert.Contains(t, output, want)
	}
}

func TestHTTPBoundsItsClients(t *testing.T) {
	t.Parallel()
	address := httpAddress(t, harness.Sluice(t, httpFlags(t, "--max-clients=2")...))
	const start = "POST /v1/take HTTP/1.1\r\nHost: localhost\r\n"
	statusAfter := func(c *harness.Client) int {
		defer c.Close()
		response, err := http.ReadResponse(bufio.NewReader(c.Conn), nil)
		require.NoError(t, err)
		_ = response.Body.Close()
		return response.StatusCode
	}
	for rest, want := range map[string]int{
		"Content-Length: 9999999\r\n\r\n": http.StatusRequestEntityTooLarge,
		"Transfer-Encoding: chunked\r\n\r\n21000\r\n" + strings.Repeat(" ", 0x21000) + "\r\n0\r\n\r\n": http.StatusRequestEntityTooLarge,
		"Cookie: " + strings.Repeat("c", 70<<10) + "\r\n\r\n":                                          http.StatusRequestHeaderFieldsTooLarge,
	} {
		c := harness.Dial(t, address)
		c.Write(start + rest)
		assert.Equal(t, want, statusAfter(c))
	}

	slowHeader, slowBody := harness.Dial(t, address), harness.Dial(t, address)
	slowHeader.Write(start)
	slowBody.Write(start + "Content-Length: 9\r\n\r\n{")
	siteAt(t, address).converse("/healthz -> 200")
	assert.Equal(t, http.StatusBadRequest, statusAfter(slowBody))
	_, err := io.ReadAll(slowHeader.Conn)
	assert.NoError(t, err, "the server hangs up")
}

// Many clients read nothing until they have sent their whole request.
func TestARefusalReachesAClientThatIsStillSending(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	flags := httpFlags(t, "--ephemeral", "--max-client-memory=1MiB", "--password-file", fileWith(t, secret))
	plain := httpAddress(t, harness.Sluice(t, flags...))
	encrypted := httpAddress(t, harness.Sluice(t, append(flags, "--tls-cert", id.cert, "--tls-key", id.key)...))
	const login = "\r\nAuthorization: Bearer " + secret
	body := make([]byte, 16<<20) // more than the sockets' buffers hold
	var clients sync.WaitGroup
	for start, want := range map[string]int{
		"POST /v1/take HTTP/1.1" + login:                                   http.StatusRequestEntityTooLarge,
		"POST /json HTTP/1.1" + login:                                      http.StatusRequestEntityTooLarge,
		"PUT /v1/take HTTP/1.1" + login:                                    http.StatusMethodNotAllowed,
		"POST /v1/tak HTTP/1.1" + login:                                    http.StatusNotFound,
		"POST /v1/take HTTP/1.1":                                           http.StatusUnauthorized,
		"POST /v1/take HTTP/1.1\r\nno header":                              http.StatusBadRequest,
		"POST /v1/take HTTP/1.1\r\nCookie: " + strings.Repeat("c", 70<<10): http.StatusRequestHeaderFieldsTooLarge,
	} {
		conns := []net.Conn{harness.Dial(t, plain).Conn}
		if want == http.StatusRequestEntityTooLarge {
			conns = append(conns, tls.Client(harness.Dial(t, encrypted).Conn, &tls.Config{RootCAs: id.pool, ServerName: "127.0.0.1"}))
		}
		for _, conn := range conns {
			clients.Go(func() {
				request := net.Buffers{fmt.Appendf(nil, "%s\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", start, len(body)), body}
				_, err := request.WriteTo(conn)
				assert.NoError(t, err, want)
				answer, err := io.ReadAll(conn)
				assert.NoError(t, err, want)
				assert.Contains(t, string(answer), fmt.Sprint("HTTP/1.1 ", want))
			})
		}
	}
	clients.Wait()
}

func (s site) expectMetrics(lines string) (all string) {
	s.t.Helper()
	// What a node knows of the others is a moment old.
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		wanted := "sluice_" + strings.TrimSpace(line)
		harness.Eventually(s.t, "the metrics have "+wanted, func() bool {
			all = s.ask("/metrics", "").body
			return strings.Contains(all, "\n"+wanted)
		})
	}
	problems, err := promlint.New(strings.NewReader(all)).Lint()
	require.NoError(s.t, err)
	assert.Empty(s.t, slices.DeleteFunc(problems, func(p promlint.Problem) bool { return !strings.HasPrefix(p.Metric, "sluice_") }))
	return all
}

func TestMetricsOfALoneNode(t *testing.T) {
	t.Parallel()
	policies := fileWith(t, httpPolicies)
	node := harness.SluiceWith(t, harness.Options{Args: []string{
		"--http=127.0.0.1:0", "--policies", policies, "--region=eu", "--regions", "us=" + harness.Listen(t).Addr().String(),
	}})
	s, client := siteOf(t, node), node.Dial(t)
	for range 3 {
		client.Do("RL.CHECK", secret, "strict")
		s.ask("/v1/take", `{"key":"`+secret+`","policy":"trial"}`)
	}
	all := s.expectMetrics(`
		decisions_total{outcome="allowed"} 5
		decisions_total{outcome="denied"} 1
		policy_decisions_total{outcome="denied",policy="strict"} 1
		policy_decisions_total{outcome="shadow_denied",policy="trial"} 2
		batch_duration_seconds_count
		connections 1
		keys
		journal_failing 0
		disk_failing 0
		undecided_calls_total 0
		clock_offset_seconds
		policy_file_refused 0
		region_backlog{region="us"} 0
		region_lag_seconds{region="us"}`)
	assert.NotContains(t, all, secret)
	assert.NotContains(t, all, "sluice_batch_duration_seconds_count 0")

	require.NoError(t, os.WriteFile(policies, []byte("nonsense"), 0o600))
	node.AwaitLog("their file is refused")
	s.expectMetrics("policy_file_refused 1")
}

func TestHTTPInAClusterAndThroughItsOutage(t *testing.T) {
	t.Parallel()
	c := steadyCluster(t, httpFlags(t, "--shards=1")...)
	survivor, leader := c.Follower(0), c.Leader(0)
	s := siteOf(t, survivor.Process)
	s.converse(httpDecisions)
	harness.Eventually(t, "the node is ready", func() bool { return s.ask("/readyz", "").status == http.StatusOK })
	s.expectMetrics(`raft_has_leader{shard="0"} 1` + "\n" + `raft_leading{shard="0"} 0`)
	siteOf(t, leader.Process).expectMetrics(`
		raft_leading{shard="0"} 1
		keys{shard="0"}
		raft_replica_lag_entries{node="` + survivor.Name + `",shard="0"}`)

	for _, node := range c.Running() {
		if node != survivor {
			node.Kill()
		}
	}
	harness.Eventually(t, "the survivor is not ready", func() bool { return s.ask("/readyz", "").status == http.StatusServiceUnavailable })
	s.converse(`
		/healthz -> 200
		/v1/take `+anyOrder+` -> 503 TRYAGAIN
		/v1/forward-auth?policy=strict -> 503`, noCredentials, "X-Forwarded-For: 192.0.2.1")
	assert.NotContains(t, s.expectMetrics(`raft_has_leader{shard="0"} 0`), "sluice_undecided_calls_total 0\n")
}

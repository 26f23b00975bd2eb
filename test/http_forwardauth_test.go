package test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

const noCredentials = "Sec-Sluice-Authorization: none"

const proxyPolicies = `policies:
  api:
    limits: [log:2/h]
    overrides:
      "staff:*": unlimited
      "pro:*": [log:3/d]
      vip: [log:4/h]
      "Acme, Inc": [log:5/h]
      "Bearer gold": [log:6/h]
      "Token gold2": [log:7/h]
      "ip:198.51.100.0/24": [log:8/h]
      "ip:2001:db8:5::7": unlimited
      "ip:2001:db8:600::/40": [log:9/h]
  addresses: {limits: [log:3/h]}
  strict: {limits: [log:2/h], on_failure: closed}
  paced: {limits: ["leaky:1/400ms,burst=2"]}
  queue: {limits: ["leaky:1/h,burst=5", log:9/h]}
`

func proxyNode(t *testing.T, flags ...string) *harness.Process {
	t.Helper()
	return harness.Sluice(t, append(flags, "--http", "127.0.0.1:0", "--policies", fileWith(t, proxyPolicies))...)
}

// passes counts the requests that are allowed before the first 429.
func (s site) passes(path string, fields ...string) int {
	s.t.Helper()
	const most = 10
	for count := range most {
		if got := s.ask(path, "", fields...); got.status != http.StatusOK {
			require.Equal(s.t, http.StatusTooManyRequests, got.status, got.body)
			return count
		}
	}
	return most
}

// admitted is passes for a proxy's own requests, whose caller is at 192.0.2.1 unless the fields add a hop.
func (s site) admitted(query string, fields ...string) int {
	s.t.Helper()
	return s.passes("/v1/forward-auth?"+query, append([]string{noCredentials, "X-Forwarded-For: 192.0.2.1"}, fields...)...)
}

func remainingOf(client *harness.Client, subject, policy string) string {
	return client.Do("RL.POLICY", "PEEK", subject, policy).Items[2].String()
}

func TestForwardAuthFindsItsSubject(t *testing.T) {
	t.Parallel()
	node := proxyNode(t)
	s, client := siteOf(t, node), node.Dial(t)
	long := strings.Repeat("k", 2000)
	for _, c := range []struct{ subject, query, fields string }{
		{"alice", "key_header=key", "Key: alice|Host: app.test|Origin: https://other.test|Authorization: Bearer hers"},
		{"bob", "key_header=key", "Key: bob, bob|Key: bob"},
		{long, "key_header=key", "Key: " + long},
		{long + "2", "key_header=key&show_key=true", "Key: " + long + "2"},
		{"Bearer k1", "key_header=authorization", "Authorization: bEARER \t k1"},
		{"Bearer k2", "key_header=Authorization", "Authorization: Other k2"},
		{"a.test", "key_header=Host", "Host: A.test.:8000"},
		{"b.test", "key_header=host&trusted_headers=x-forwarded-host", "X-Forwarded-Host: a.test|X-Forwarded-Host: a.test, b.test:443"},
		{"c.test", "key_header=Host", "Host: c.test|X-Forwarded-Host: C.test:443"},
		{"ip:192.0.2.1", "key_header=key", "X-Forwarded-For: 10.0.0.1|X-Forwarded-For: 10.0.0.2, 192.0.2.1:4711"},
		{"ip:192.0.2.2", "key_header=key", "X-Forwarded-For: ::ffff:192.0.2.2|Key: ip:192.0.2.1"},
		{"ip:192.0.2.3", "key_header=key", "X-Forwarded-For: [64:ff9b::192.0.2.3]:1|Key: " + digestOf(t, "alice")},
		{"ip:192.0.2.4", "trusted_hops=1", "X-Forwarded-For: 192.0.2.1, 192.0.2.4, 10.0.0.1"},
		{"ip:192.0.2.5", "trusted_proxies=10.0.0.0/8,::1", "X-Forwarded-For: 192.0.2.1, 192.0.2.5, ::1, 10.0.0.1"},
		{"ip:2001:db8::/64", "cost=1", "X-Forwarded-For: 2001:db8::7"},
		{"ip:unknown", "cost=1", "X-Forwarded-For: unix:"},
	} {
		s.converse("/v1/forward-auth?policy=api&"+c.query+` {} -> 200 "remaining":1`, append(strings.Split(c.fields, "|"), noCredentials)...)
		assert.Equal(t, "1", remainingOf(client, c.subject, "api"), c.subject)
	}
	for _, end := range []string{"a", "b"} {
		assert.Equal(t, 2, s.admitted("policy=api&key_header=key", "Key: "+strings.Repeat("k", 50_000)+end))
	}
}

func TestForwardAuthBelievesOnlyTheHeadersThatItsURLTrusts(t *testing.T) {
	t.Parallel()
	s := siteOf(t, proxyNode(t))
	asPreflight := func(fields ...string) []string { return append(fields, preflightFields...) }
	const trusting = "policy=api&trusted_headers=X-Forwarded-Method"
	assert.Equal(t, 10, s.admitted(trusting, asPreflight("X-Forwarded-Method: OPTIONS")...))
	assert.Equal(t, 2, s.admitted("policy=api", asPreflight("X-Forwarded-Method: OPTIONS")...))
	assert.Zero(t, s.admitted("policy=api&trusted_headers=X-Forwarded-Host", asPreflight("X-Forwarded-Method: OPTIONS")...))
	assert.Zero(t, s.admitted(trusting, asPreflight("X-Forwarded-Method: OPTIONS", "X-Forwarded-Method: GET")...), "the proxy has appended its own")
	assert.Zero(t, s.admitted(trusting, asPreflight("X-Original-Method: OPTIONS", "X-HTTP-Method-Override: OPTIONS")...))
	assert.Zero(t, s.admitted("policy=api", "X-Real-IP: 192.0.2.2", "Forwarded: for=192.0.2.2"))
	realPreflight := s.send(http.MethodOptions, "/v1/forward-auth?policy=api", "", asPreflight(noCredentials, "X-Forwarded-For: 192.0.2.1")...)
	assert.Equal(t, http.StatusOK, realPreflight.status)

	s.converse(`
		/v1/forward-auth?policy=api -> 400 X-Forwarded-For
		/v1/forward-auth?policy=api&key_header=Host -> 400 add trusted_headers=X-Forwarded-Host
		/v1/forward-auth?policy=api&trusted_headers=X-Real-IP -> 400 must give X-Forwarded-Method`,
		noCredentials, "X-Forwarded-Method: GET", "X-Forwarded-Host: made-up.test")
}

func TestForwardAuthReportsAProxysMistakes(t *testing.T) {
	t.Parallel()
	node := proxyNode(t)
	s := siteOf(t, node)
	s.converse("/v1/forward-auth?policy=api -> 401\n/v1/forward-auth?policy=api -> 401")
	s.converse("/v1/forward-auth?policy=api -> 400 X-Forwarded-For", noCredentials)
	s.converse(`
		/v1/forward-auth?policy=gold -> 400 unknown policy
		/v1/forward-auth?policy=api&address_policy=gold -> 400 unknown policy
		/v1/forward-auth -> 400 name a policy
		/v1/forward-auth?policy=api&policy=trial -> 400 one value
		/v1/forward-auth?policy=api&key=k -> 400 key=k
		/v1/forward-auth?policy=api&key_header=a,b -> 400 one header
		/v1/forward-auth?policy=api&trusted_hops=-1 -> 400 a number
		/v1/forward-auth?policy=api&trusted_proxies=10.0.0.0/33 -> 400 ranges
		/v1/forward-auth?policy=api&timeout=200 -> 400 200ms
		/v1/forward-auth?policy=api&hold=maybe -> 400 true or false
		/v1/forward-auth?policy=api&cost=x -> 400 cost
		/v1/forward-auth?policy=api&key_header=Key -> 400 at most 8 keys
		/v1/forward-auth?policy=api&cost=2 -> 200
		/v1/forward-auth?policy=api -> 429
		/v1/forward-auth?policy=api&deny_status=403 -> 403`, noCredentials, "X-Forwarded-For: 192.0.2.9", "Key: 1,2,3,4,5,6,7,8,9")
	s.expectMetrics(`
		forward_auth_errors_total{cause="credentials"} 2
		forward_auth_errors_total{cause="policy"} 2
		forward_auth_errors_total{cause="request"} 10`)
	node.AwaitLog(`cause=policy error=.*unknown policy \\"gold`)
	assert.Equal(t, 1, strings.Count(node.Log(), "cause=credentials"))
}

func digestOf(t *testing.T, key string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), harness.Binary(t), "digest")
	command.Stdin = strings.NewReader("\ufeff" + key + " \r\n")
	output, err := command.Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(output))
}

func TestOverridesAndBlocksMayNameAKeyInClear(t *testing.T) {
	t.Parallel()
	node := proxyNode(t)
	s, client := siteOf(t, node), node.Dial(t)
	const byKey, byToken = "policy=api&key_header=Key", "policy=api&key_header=Authorization"
	for key, want := range map[string]int{"staff:1": 10, "pro:1": 3, "vip": 4, "Acme, Inc": 5} {
		assert.Equal(t, want, s.admitted(byKey, "Key: "+key), key)
	}
	assert.Equal(t, 6, s.admitted(byToken, "Authorization: bearer gold"))
	assert.Equal(t, 7, s.admitted(byToken, "Authorization: token  gold2"))

	for _, subject := range []string{"bad", digestOf(t, "pro:bad"), "x, y", "Bearer bad", "Basic YQ==", "Odd b"} {
		require.Equal(t, "+OK", client.Do("RL.POLICY", "BLOCK", subject, "api", "-1").String())
	}
	for _, lines := range []string{"bad", "bad|bad", "new|bad", "bad,new", "staff:1, bad", "pro:bad", "x, y"} {
		assert.Zero(t, s.admitted(byKey, strings.Split("Key: "+strings.ReplaceAll(lines, "|", "|Key: "), "|")...), lines)
	}
	for _, value := range []string{"bad", "BEARER bad", "Bearer new, Bearer bad", "Odd bad", "basic YQ==", "Odd b"} {
		assert.Zero(t, s.admitted(byToken, "Authorization: "+value), value)
	}
	assert.Equal(t, 2, s.admitted(byKey, "Key: new"), "the denials have spent nothing")
	converse(t, client, "RL.POLICY BLOCK bad api 0 -> +OK")
	assert.Equal(t, 2, s.admitted(byKey, "Key: bad"))

	long := strings.Repeat("k", 2000)
	converse(t, client, "RL.POLICY BLOCK "+long+" api -1 -> +OK")
	assert.Zero(t, s.admitted(byKey, "Key: "+long))
	converse(t, client, "RL.POLICY RESET "+long+" api -> +OK")
	assert.Equal(t, 2, s.admitted(byKey, "Key: "+long))
}

func TestAKeyIsStoredAndShownOnlyAsItsDigest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	node := proxyNode(t, "--dir", dir)
	s, client := siteOf(t, node), node.Dial(t)
	assert.Equal(t, 3, s.admitted("policy=api&key_header=Key", "Key: pro:"+secret))
	assert.Equal(t, 2, s.admitted("policy=api&key_header=Authorization", "Authorization: token "+secret))
	assert.Equal(t, 2, s.admitted("policy=api&key_header=User&show_key=true", "User: ann"))

	shown := []string{client.Do("RL.TOP").String(), client.Do("KEYS", "*").String(), ""}
	files, err := filepath.Glob(filepath.Join(dir, "journal*"))
	require.NoError(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		shown[2] += string(content)
	}
	for _, text := range shown {
		assert.False(t, strings.Contains(text, secret))
		assert.True(t, strings.Contains(text, digestOf(t, "pro:"+secret)) && strings.Contains(text, "{ann}"))
	}
}

func TestOverridesOfRangesMatchCallers(t *testing.T) {
	t.Parallel()
	s := siteOf(t, proxyNode(t))
	for address, want := range map[string]int{
		"198.51.100.3:80": 8, "64:ff9b::198.51.100.4": 8, "198.51.101.3": 2, "[2001:db8:5::7]:1": 10, "2001:db8:6ff::1": 9, "2001:db8:7::1": 2,
	} {
		assert.Equal(t, want, s.admitted("policy=api", "X-Forwarded-For: "+address), address)
	}
	assert.Equal(t, 2, s.admitted("policy=api&key_header=Key", "Key: ip:198.51.100.9"), "a key cannot claim a range")
}

func TestMadeUpKeysAreLimitedByAddress(t *testing.T) {
	t.Parallel()
	node := proxyNode(t)
	s, client := siteOf(t, node), node.Dial(t)
	const query = "policy=api&key_header=Key&address_policy=addresses"
	assert.Equal(t, 2, s.admitted(query, "Key: a"))
	assert.Equal(t, 1, s.admitted(query, "Key: pro:b"))
	assert.Zero(t, s.admitted(query, "Key: c"))
	assert.Zero(t, s.admitted(query))
	assert.Equal(t, "2", remainingOf(client, "c", "api"))
	assert.Equal(t, 4, s.admitted(query, "Key: vip"), "a listed key is not made up")

	s.converse("/v1/forward-auth?"+query+` -> 200 "limit":2,"remaining":1`, noCredentials, "X-Forwarded-For: 192.0.2.2", "Key: d")
	assert.Equal(t, 2, s.admitted("policy=api&address_policy=api", "X-Forwarded-For: 192.0.2.3"), "an address is charged once")
}

func TestARequestThatLosesARaceForItsAddressSpendsNothingOfItsKey(t *testing.T) {
	t.Parallel()
	users := `users: {proxy: {role: decide, keys: ["pro:*", "ip:*"], password: ` + secret + "}}"
	node := proxyNode(t, "--users-file", fileWith(t, users), "--password-file", fileWith(t, secret+"2"))
	proxies := harness.NewCrowd(t, httpAddress(t, node), 30)
	node.Freeze() // so that the requests arrive together
	for i, proxy := range proxies {
		proxy.Write(fmt.Sprintf("GET /v1/forward-auth?policy=api&key_header=Key&address_policy=addresses HTTP/1.0\r\n"+
			"Sec-Sluice-Authorization: %s\r\nX-Forwarded-For: 192.0.2.1\r\nKey: pro:hidden%d\r\n\r\n", basic("proxy", secret), i))
	}
	node.Signal(syscall.SIGCONT)
	client, admitted := node.Dial(t), 0
	converse(t, client, "AUTH "+secret+"2 -> +OK")
	for i, proxy := range proxies {
		answer, err := io.ReadAll(proxy.Conn)
		require.NoError(t, err)
		left := "3"
		if strings.HasPrefix(string(answer), "HTTP/1.0 200") {
			left = "2"
			admitted++
		}
		assert.Equal(t, left, remainingOf(client, fmt.Sprint("pro:hidden", i), "api"))
	}
	assert.Equal(t, 3, admitted)
	assert.NotContains(t, client.Do("KEYS", "*").String(), "hidden", "a refund stores no key in clear")
}

func TestKeysInACluster(t *testing.T) {
	t.Parallel()
	node := steadyCluster(t, "--groups=3", "--http", "127.0.0.1:0", "--policies", fileWith(t, proxyPolicies)).Follower(0).Process
	s, client := siteOf(t, node), node.Dial(t)
	for i := range 10 {
		key := fmt.Sprint("pro:", i)
		converse(t, client, "RL.POLICY ADJUST "+key+" api 1 -> [1 3 2 0 86400000]")
		assert.Equal(t, 2, s.admitted("policy=api&key_header=Key", "Key: "+key))
		converse(t, client, "RL.POLICY RESET "+key+" api -> +OK\nRL.POLICY BLOCK "+digestOf(t, key)+" api -1 -> +OK")
		assert.Zero(t, s.admitted("policy=api&key_header=Key", "Key: "+key))
	}
}

func TestATurnThatIsTooFarAwaySpendsNothing(t *testing.T) {
	t.Parallel()
	node := proxyNode(t)
	s := siteOf(t, node)
	s.converse("/v1/forward-auth?policy=queue&hold=false -> 425", noCredentials, "X-Forwarded-For: 192.0.2.1")
	var callers sync.WaitGroup
	var admitted atomic.Int64
	for range 20 {
		callers.Go(func() { admitted.Add(int64(s.admitted("policy=queue"))) })
	}
	callers.Wait()
	assert.EqualValues(t, 1, admitted.Load())
	assert.Equal(t, "4", remainingOf(node.Dial(t), "ip:192.0.2.1", "queue"))
}

func TestAProxyIsToldToAskAgainOnlyForASubjectWithALeakyLimit(t *testing.T) {
	t.Parallel()
	policies := fileWith(t, `policies: {api: {limits: {calls: log:9/h}, plans: {paced: {calls: "leaky:1/h,burst=5"}}, penalty: [1h]}}`)
	node := harness.Sluice(t, "--http=127.0.0.1:0", "--policies", policies)
	s, client := siteOf(t, node), node.Dial(t)
	s.converse(`
		/v1/assign {"key":"own","policy":"api","limits":{"calls":"leaky:1/h,burst=5"}} -> 200
		/v1/assign {"key":"planned","policy":"api","plan":"paced"} -> 200
		/v1/assign {"key":"ip:192.0.2.2","policy":"api","plan":"paced"} -> 200`)
	const ask = "/v1/forward-auth?policy=api&key_header=Key&address_policy=api&hold=false -> "
	for _, key := range []string{"own", "own", "planned"} {
		s.converse(ask+"425", noCredentials, "X-Forwarded-For: 192.0.2.1", "Key: "+key)
		assert.Equal(t, "5", remainingOf(client, key, "api"))
	}
	s.converse(ask+"425", noCredentials, "X-Forwarded-For: 192.0.2.2", "Key: plain")
	s.converse(ask+`200 "remaining":8`, noCredentials, "X-Forwarded-For: 192.0.2.1", "Key: plain")
	assert.Contains(t, client.Do("RL.CHECK", "own", "api", "NOQUEUE").String(), "-ERR")
}

func TestKeysAreLimitedAndBlockedWhenMemoryIsFull(t *testing.T) {
	t.Parallel()
	node := proxyNode(t, "--ephemeral", "--max-memory=2MiB")
	s, client := siteOf(t, node), node.Dial(t)
	converse(t, client, "RL.POLICY BLOCK bad api -1 -> +OK")
	fillMemory(t, client)
	assert.Equal(t, 2, s.admitted("policy=api&key_header=Key&address_policy=addresses", "Key: new"))
	assert.Zero(t, s.admitted("policy=api&key_header=Key", "Key: bad"))
}

package test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// A reverseProxy runs a file of the deploy folder.
type reverseProxy struct {
	program, file string
	// frame makes the file a whole configuration that touches only its folder.
	frame string
	args  string
}

var (
	nginx = reverseProxy{"nginx", "nginx.conf", `daemon off; master_process off; pid pid; events {}
		http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t; %s }`,
		"-e stderr -p . -c proxy.yaml"}
	caddy   = reverseProxy{"caddy", "Caddyfile", "{\nadmin off\ndefault_bind 127.0.0.1\n}\n%s", "run --adapter caddyfile --config proxy.yaml"}
	haproxy = reverseProxy{"haproxy", "haproxy.cfg", "%s", "-db -f proxy.yaml"}
	traefik = reverseProxy{"traefik", "traefik.yaml", "%s",
		"--global.checknewversion=false --global.sendanonymoususage=false --entrypoints.web.address=ADDRESS --providers.file.filename=proxy.yaml"}
)

// start puts the proxy before an app that echoes a request's header and body.
// edits are pairs of old and new text for its file.
func (p reverseProxy) start(t *testing.T, node *harness.Process, edits ...string) site {
	t.Helper()
	program := harness.Program(t, p.program)
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/redirected" {
			w.Header().Set("X-Accel-Redirect", "/")
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "app: %q %v", body, r.Header)
	}))
	t.Cleanup(app.Close)
	shipped, err := os.ReadFile(filepath.Join("..", "deploy", p.file))
	require.NoError(t, err)
	action, err := filepath.Abs(filepath.Join("..", "deploy", "haproxy.lua"))
	require.NoError(t, err)
	address, dir := harness.LastingAddress(t), t.TempDir()
	_, port, _ := net.SplitHostPort(address)
	edited := strings.NewReplacer(append(edits, "127.0.0.1:8080", httpAddress(t, node), "127.0.0.1:3000", app.Listener.Addr().String(),
		"listen 8000", "listen "+address, "bind :8000", "bind "+address, "/etc/haproxy/sluice.lua", action, ":8000", ":"+port)...).Replace(fmt.Sprintf(p.frame, shipped))
	// Only Traefik minds the extension.
	require.NoError(t, os.WriteFile(filepath.Join(dir, "proxy.yaml"), []byte(edited), 0o600))
	running := harness.Start(t, program, harness.Options{
		Args: strings.Fields(strings.ReplaceAll(p.args, "ADDRESS", address)),
		Dir:  dir, Env: []string{"HOME=" + dir, "XDG_CONFIG_HOME=" + dir, "XDG_DATA_HOME=" + dir},
	})
	s := siteAt(t, address)
	harness.Eventually(t, p.program+" serves", func() bool {
		require.False(t, running.Exited())
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil && s.preflight(preflightFields...) != http.StatusNotFound
	})
	return s
}

// patiently is start with timeouts that a busy machine does not reach.
func (p reverseProxy) patiently(t *testing.T, node *harness.Process, edits ...string) site {
	t.Helper()
	return p.start(t, node, append(edits, "250ms", "20s", "200ms", "20s")...)
}

var preflightFields = []string{"Origin: https://other.test", "Access-Control-Request-Method: PUT"}

func (s site) preflight(fields ...string) (status int) {
	s.t.Helper()
	return s.send(http.MethodOptions, "/", "", fields...).status
}

func forEachProxy(t *testing.T, test func(*testing.T, reverseProxy)) {
	for _, p := range []reverseProxy{nginx, caddy, traefik, haproxy} {
		t.Run(p.program, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

func TestBehindRealProxies(t *testing.T) {
	t.Parallel()
	forEachProxy(t, func(t *testing.T, p reverseProxy) {
		node := proxyNode(t, "--password-file", fileWith(t, secret))
		s := p.patiently(t, node, `"none"`, `"Bearer `+secret+`"`)
		// None of what a caller sends may sway Sluice, but for its key.
		caller := append([]string{
			"Host: app.test", "Sec-Fetch-Site: cross-site", "Authorization: Bearer hers", noCredentials, "X-Forwarded-Method: OPTIONS",
		}, preflightFields...)
		s.converse("/a?cost=0&policy=queue -> 200 Bearer hers", append(caller, "X-Api-Key: alice")...)
		s.converse(`/b hello -> 200 app: "hello"`, append(caller, "X-Api-Key: bob")...)
		s.converse("/c?cost=0 hello -> 429", append(caller, "X-Api-Key: carol", "X-Forwarded-For: 192.0.2.1")...)
		assert.Equal(t, 4, s.passes("/", "X-Api-Key: vip"))
		assert.Zero(t, s.passes("/", "X-Api-Key: staff:1", "X-Api-Key: vip"))
		assert.Equal(t, http.StatusOK, s.preflight(preflightFields...))
		assert.Equal(t, http.StatusTooManyRequests, s.preflight())
		s.converse("/ -> 400", "X-Api-Key: 1,2,3,4,5,6,7,8,9")

		denied := s.ask("/", "")
		assert.Equal(t, http.StatusTooManyRequests, denied.status)
		assert.Equal(t, "0", denied.header.Get("X-RateLimit-Remaining"))
		assert.Equal(t, `"api";q=2;w=3600`, denied.header.Get("RateLimit-Policy"))
		assert.NotEmpty(t, denied.header.Get("Retry-After"))
		assert.NotContains(t, s.ask("/", "", "X-Api-Key: staff:1").body, secret)
	})
}

func TestProxiesNameTheHost(t *testing.T) {
	t.Parallel()
	forEachProxy(t, func(t *testing.T, p reverseProxy) {
		// The test stands for a trusted load balancer that passes on its caller's X-Forwarded-Host.
		if p == traefik {
			p.args += " --entrypoints.web.forwardedheaders.trustedips=127.0.0.1"
		}
		s := p.patiently(t, proxyNode(t), "key_header=X-Api-Key&address_policy=api", "key_header=Host", "(sluice) {", "(sluice) {\ntrusted_proxies 127.0.0.1")
		assert.Equal(t, 2, s.passes("/", "Host: a.test"))
		assert.Zero(t, s.passes("/", "Host: A.test:80", "X-Forwarded-Host: c.test"))
		assert.Equal(t, 2, s.passes("/", "Host: b.test"))
	})
}

func TestProxiesBehindALoadBalancer(t *testing.T) {
	t.Parallel()
	forEachProxy(t, func(t *testing.T, p reverseProxy) {
		if p == traefik {
			p.args += " --entrypoints.web.forwardedheaders.trustedips=127.0.0.1"
		}
		s := p.patiently(t, proxyNode(t), "address_policy=api&timeout=200ms 250ms", "address_policy=api&trusted_proxies=127.0.0.1 20s", "(sluice) {", "(sluice) {\ntrusted_proxies 127.0.0.1",
			"access_log off;", "access_log off; set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;")
		assert.Equal(t, 2, s.passes("/", "X-Forwarded-For: 192.0.2.1"))
		assert.Equal(t, 2, s.passes("/", "X-Forwarded-For: 192.0.2.1, 10.0.0.1:4711"))
		assert.Zero(t, s.passes("/", append(preflightFields, "X-Forwarded-For: 192.0.2.2, 10.0.0.1", "X-Forwarded-Method: OPTIONS")...))
	})
}

func TestProxiesWaitForALeakyTurnButNotForASluiceThatHangs(t *testing.T) {
	t.Parallel()
	forEachProxy(t, func(t *testing.T, p reverseProxy) {
		node := proxyNode(t, "--ephemeral")
		// The second request's turn comes later than the proxy's short timeout.
		s, start := p.start(t, node, "policy=api", "policy=paced", "200ms", "20s"), time.Now()
		var last page
		for range 2 {
			harness.Eventually(t, "Sluice answers in time", func() bool {
				last = s.ask("/?policy=api", "hello")
				return last.status == http.StatusOK && (p != nginx && p != haproxy || last.header.Get("X-RateLimit-Limit") == "2")
			})
			assert.Contains(t, last.body, `app: "hello"`)
		}
		assert.Greater(t, time.Since(start), 390*time.Millisecond)

		if want, canTimeOut := map[reverseProxy]string{nginx: "200 app:", caddy: "504", haproxy: "200 app:"}[p]; canTimeOut {
			node.Freeze()
			s.client.Timeout = 10 * time.Second // under half of what a turn may take
			s.converse("/ -> " + want)
		}
	})
}

func TestProxiesFollowOnFailureWhileNoDecisionComes(t *testing.T) {
	t.Parallel()
	c := steadyCluster(t, httpFlags(t, "--shards=1")...)
	survivor := c.Follower(0)
	for _, node := range c.Running() {
		if node != survivor {
			node.Freeze()
		}
	}
	s := siteOf(t, survivor.Process)
	s.converse(`
		/v1/forward-auth?timeout=50ms&policy=api -> 200
		/v1/forward-auth?timeout=50ms&policy=trial -> 200
		/v1/forward-auth?timeout=50ms&policy=strict -> 503 cannot decide`, noCredentials, "X-Forwarded-For: 192.0.2.1")
	s.expectMetrics(`
		forward_auth_undecided_total{on_failure="closed",policy="strict"} 1
		forward_auth_undecided_total{on_failure="open",policy="api"} 1`)
	forEachProxy(t, func(t *testing.T, p reverseProxy) {
		p.start(t, survivor.Process, "250ms", "20s").converse("/ -> 200 app:")
		p.start(t, survivor.Process, "250ms", "20s", "policy=api", "policy=strict").converse("/ -> 503")
	})
}

func TestProxiesOnAUnixSocket(t *testing.T) {
	t.Parallel()
	// A socket's path has room for few bytes, and a test's own folder has a long name.
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // as above
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	for _, p := range []reverseProxy{nginx, caddy, haproxy} {
		socket := filepath.Join(dir, p.program)
		s := p.patiently(t, proxyNode(t), "frontend app\n", "frontend app\nbind unix@"+socket+"\n",
			"    location / {", "listen unix:"+socket+"; location / {", "vars sluice_hold false", "bind 127.0.0.1 unix/"+socket+"\nvars sluice_hold false")
		s.client.Transport = &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}}
		harness.Eventually(t, "the socket is there", func() bool {
			_, err := os.Stat(socket)
			return err == nil
		})
		assert.Equal(t, 2, s.passes("/"), p.program)
	}
}

func TestNginxChargesOnceAndOutlivesSluice(t *testing.T) {
	t.Parallel()
	node := proxyNode(t)
	s := nginx.patiently(t, node)
	assert.Equal(t, []string{"1"}, s.ask("/redirected", "").header.Values("X-RateLimit-Remaining"))
	s.converse("/.sluice -> 404\n/.sluice/leaky -> 404\n/ -> 200\n/ -> 429")
	node.Kill()
	s.converse("/ -> 200 app:")
}

func TestHAProxyFailsOnAMistakeAndOutlivesSluice(t *testing.T) {
	t.Parallel()
	node := proxyNode(t, "--password-file", fileWith(t, secret))
	haproxy.patiently(t, node).converse("/ -> 500")
	login := []string{`"none"`, `"Bearer ` + secret + `"`}
	haproxy.start(t, node, append(login, "250ms", "soon")...).converse("/ -> 500")
	open := haproxy.patiently(t, node, login...)
	closed := haproxy.patiently(t, node, append(login, "acl sluice_passes var(txn.sluice_status) -m str unreachable", "")...)
	assert.Equal(t, []string{"1"}, closed.ask("/", "").header.Values("X-RateLimit-Remaining"))
	node.Kill()
	open.converse("/ -> 200 app:")
	closed.converse("/ -> 500")
}

func TestForwardAuthFindsTheOverrideOfAnAddressRange(t *testing.T) {
	t.Parallel()
	policies := fileWith(t, `policies: {api: {limits: [2/d], overrides: {"ip:10.0.0.0/8": unlimited, "ip:2001:db8:5::7": unlimited}}}`)
	s := siteOf(t, harness.Sluice(t, "--http=127.0.0.1:0", "--policies", policies))
	for address, limit := range map[string]string{"10.1.2.3": "-1", "2001:db8:5::7": "-1", "11.1.2.3": "2", "2001:db8:6::7": "2"} {
		s.converse(`/v1/forward-auth?policy=api {} -> 200 "limit":`+limit+",", noCredentials, "X-Forwarded-For: "+address)
	}
}

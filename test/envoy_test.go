package test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sluicedb/sluice/test/harness"
)

const envoyPolicies = `policies:
  open: {limits: [log:2/1d], overrides: {root: unlimited}}
  closed: {limits: [log:5/1d], on_failure: closed}
  trial: {limits: [log:1/1d], shadow: true, on_failure: closed}
  crowd: {limits: [log:1000/1d]}
`

func envoyFolder(t *testing.T) string {
	folder, err := filepath.Abs("testdata/envoy")
	require.NoError(t, err)
	return folder
}

func envoyFlags(t *testing.T, more ...string) []string {
	return append([]string{"--grpc=127.0.0.1:0", "--envoy-config", envoyFolder(t), "--policies", fileWith(t, envoyPolicies)}, more...)
}

func checkEnvoyDecisions(t *testing.T, nodes ...*harness.Process) {
	script, err := os.ReadFile("testdata/envoy.txt")
	require.NoError(t, err)
	p := dialGRPC(t, nodes[0])
	p.converse(string(script))
	converse(t, nodes[len(nodes)-1].Dial(t), `
		RL.POLICY PEEK p closed -> [1 5 4
		DEL envoy:edge|user=a|365d -> 1
		SET envoy:edge|user=text|365d x -> +OK`)
	p.converse("edge user=a -> OK 2/3\nedge user=text -> FailedPrecondition")

	// All race for one tenant's ten, and only the winners may have paid the policy.
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for i := range 40 {
		caller := dialGRPC(t, nodes[i%len(nodes)])
		callers.Go(func() {
			if strings.HasPrefix(caller.ask(fmt.Sprintf("edge sluice_policy=crowd,id=all tenant=race user=race%d", i)), "OK") {
				admitted.Add(1)
			}
		})
	}
	callers.Wait()
	assert.EqualValues(t, 10, admitted.Load())
	p.converse("edge sluice_policy=crowd,id=all*0 tenant=race*0 -> OK 990/1000 0/10")

	// Here the policy runs out, after the tenant has paid.
	for i := range 8 {
		caller := dialGRPC(t, nodes[i%len(nodes)])
		callers.Go(func() { caller.ask("edge tenant=undo sluice_policy=open,id=undo") })
	}
	callers.Wait()
	p.converse("edge tenant=undo*0 sluice_policy=open,id=undo*0 -> OK 8/10 0/2")
}

func TestEnvoyOnALoneNode(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, envoyFlags(t, "--shards=4")...)
	checkEnvoyDecisions(t, node)
	assert.Contains(t, node.Log(), "detailed_metric")
}

func TestEnvoyInAClusterAndItsOutage(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, envoyFlags(t, "--groups=3", "--http=127.0.0.1:0")...)
	checkEnvoyDecisions(t, c.Nodes[0].Process, c.Nodes[1].Process, c.Nodes[2].Process)

	p := dialGRPC(t, c.Nodes[0].Process)
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	var callers sync.WaitGroup
	for request, want := range map[string]string{
		"edge sluice_policy=open,id=x":          "OK 0/-",
		"edge sluice_policy=trial,id=x":         "OK 0/-",
		"edge sluice_policy=closed,id=x":        "OVER_LIMIT !0/-",
		"edge user=x sluice_policy=closed,id=x": "OVER_LIMIT 0/- !0/-",
		"edge user=x sluice_policy=open,id=x":   "Unavailable",
	} {
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			assert.Equal(t, want, p.askWith(ctx, request), request)
		})
	}
	p.converse("edge user=x -> Unavailable\nedge user=staff -> OK 4294967295/-")
	callers.Wait()
	s := siteOf(t, c.Nodes[0].Process)
	s.converse(`/v1/take {"key":"k","rule":"1/s"} -> 503`)
	s.expectMetrics(`
		envoy_undecided_total{on_failure="closed",policy="closed"} 2
		envoy_undecided_total{on_failure="open",policy="open"} 1
		envoy_undecided_total{on_failure="open",policy="trial"} 1
		gateway_unavailable_total{gateway="envoy"} 2
		gateway_unavailable_total{gateway="http"} 1`)
}

func TestEnvoyStatusesAndHeaders(t *testing.T) {
	t.Parallel()
	p := dialGRPC(t, harness.Sluice(t, envoyFlags(t, "--envoy-headers")...))
	ask := func(request *rls.RateLimitRequest) (*rls.RateLimitResponse, map[string]string) {
		response, err := p.ShouldRateLimit(t.Context(), request)
		require.NoError(t, err)
		headers := make(map[string]string)
		for _, header := range response.GetResponseHeadersToAdd() {
			headers[header.GetKey()] = header.GetValue()
		}
		return response, headers
	}
	const year = 365 * 24 * 60 * 60
	before := time.Now().Unix()
	response, headers := ask(envoyRequest("edge tenant=a user=a*3 trial=a*9 tokens=a*0"))
	after := time.Now().Unix()
	for _, s := range response.GetStatuses() {
		assert.Equal(t, rls.RateLimitResponse_RateLimit_YEAR, s.GetCurrentLimit().GetUnit())
		assert.GreaterOrEqual(t, s.GetDurationUntilReset().GetSeconds(), year-after%year)
		assert.LessOrEqual(t, s.GetDurationUntilReset().GetSeconds(), year-before%year)
	}
	assert.Equal(t, "per_user", response.GetStatuses()[1].GetCurrentLimit().GetName())
	assert.Equal(t, "0", headers["X-Ratelimit-Remaining"])
	assert.Equal(t, `"per_user";q=3;w=31536000`, headers["Ratelimit-Policy"])
	assert.NotContains(t, headers, "Retry-After")

	response, headers = ask(envoyRequest("edge tenant=a user=a"))
	assert.Equal(t, fmt.Sprint(response.GetStatuses()[1].GetDurationUntilReset().GetSeconds()), headers["Retry-After"])
	_, headers = ask(envoyRequest("edge user=a user=banned"))
	assert.Equal(t, "0", headers["X-Ratelimit-Limit"])
	_, headers = ask(envoyRequest("edge user=staff"))
	assert.Empty(t, headers)

	tooLong := envoyRequest("edge user=a@1")
	tooLong.Descriptors[0].Limit.UnitMultiplier = wrapperspb.UInt32(2)
	_, err := p.ShouldRateLimit(t.Context(), tooLong)
	assert.ErrorContains(t, err, "at most 366 days")
}

// rawCodec sends a request that is already encoded.
type rawCodec struct{ encoding.CodecV2 }

func (rawCodec) Marshal(wire any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(wire.([]byte))}, nil
}

func TestEnvoyLimitsTextThatIsNotUTF8(t *testing.T) {
	t.Parallel()
	p := dialGRPC(t, harness.Sluice(t, envoyFlags(t)...))
	send := func(wire []byte) string {
		response := new(rls.RateLimitResponse)
		return describeResponse(response, p.conn.Invoke(t.Context(), rls.RateLimitService_ShouldRateLimit_FullMethodName, wire, response,
			grpc.ForceCodecV2(rawCodec{encoding.GetCodecV2("proto")})))
	}
	// The library will not encode such text, so each ? becomes the byte afterwards.
	encode := func(request string, stray byte) []byte {
		wire, err := proto.Marshal(envoyRequest(request))
		require.NoError(t, err)
		return bytes.ReplaceAll(wire, []byte("?"), []byte{stray})
	}
	const request = "edge*2 user=caf? tenant=t*1 sluice_policy=closed,id=? ?=x any=?@7"
	assert.Equal(t, "OK 1/3 9/10 3/5 0/- 5/7", send(encode(request, 0xe9)))
	assert.Equal(t, "OK 1/3 8/10 3/5 0/- 5/7", send(encode(request, 0xff)))
	assert.Equal(t, "OVER_LIMIT !0/3 8/10 1/5 0/- 3/7", send(encode(request, 0xe9)))
	assert.Equal(t, "OK 0/-", send(encode("edge? user=a", 0xe9)))
	assert.Equal(t, "Internal", send(encode(request, 0xe9)[:10]), "cut short")
}

func TestEnvoyCountsShadowDenialsApart(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, envoyFlags(t, "--http=127.0.0.1:0")...)
	dialGRPC(t, node).converse(`
		edge*2 trial=a -> OK 0/2
		edge trial=a -> OK 0/2
		edge*5 trial=b -> OK 0/2
		edge*5 sluice_policy=trial,id=a -> OK 0/1
		edge user=banned -> OVER_LIMIT !0/0`)
	siteOf(t, node).expectMetrics(`envoy_shadow_denied_total{domain="edge",name=""} 2
		policy_decisions_total{outcome="shadow_denied",policy="trial"} 1
		decisions_total{outcome="denied"} 1`)
	assert.Contains(t, say(node.Dial(t), "RL.TOP DENIED"), "envoy:edge|trial=a|365d")
}

func TestEnvoyWaitsIncludeTheDebt(t *testing.T) {
	t.Parallel()
	p := dialGRPC(t, harness.Sluice(t, "--grpc=127.0.0.1:0", "--policies", fileWith(t, "policies: {tokens: {limits: [10/10d]}}")))
	p.converse("any sluice_policy=tokens,id=a*6 -> OK 4/10")
	response, err := p.ShouldRateLimit(t.Context(), envoyRequest("any sluice_policy=tokens,id=a*6"))
	require.NoError(t, err)
	// 12 tokens are used, and a day restores one.
	assert.InDelta(t, 8*24*time.Hour, response.GetStatuses()[0].GetDurationUntilReset().AsDuration(), float64(harness.Patience))
}

func TestEnvoyOverHTTP(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, "--http=127.0.0.1:0", "--envoy-config", envoyFolder(t), "--password-file", fileWith(t, secret))
	s := siteOf(t, node)
	order := func(value, more string) string {
		return `{"domain":"edge","descriptors":[{"entries":[{"key":"user","value":"` + value + `"}]}]` + more + `}`
	}
	s.converse("/healthcheck -> 200 OK\n/json " + order("a", "") + " -> 401")
	const login = "Authorization: Bearer " + secret
	s.converse(`
		/json `+order("a", `,"hits_addend":2`)+` -> 200 "limitRemaining"
		/json `+order("a", `,"hitsAddend":1`)+` -> 200 "per_user"
		/json `+order("\xe9", `,"hitsAddend":4`)+` -> 429 OVER_LIMIT
		/json `+order("a", `,"cost":1`)+` -> 400 unknown field
		/json {"domain":"edge"} -> 400 descriptors
		/json -> 400 not a RateLimitRequest
		/json `+order(strings.Repeat("v", 128<<10), "")+` -> 413`, login)

	denied, response := s.ask("/json", order("a", ""), login), new(rls.RateLimitResponse)
	assert.Equal(t, http.StatusTooManyRequests, denied.status)
	assert.Equal(t, "application/json", denied.header.Get("Content-Type"))
	assert.Equal(t, "OVER_LIMIT !0/3", describeResponse(response, protojson.Unmarshal([]byte(denied.body), response)))
}

func TestEnvoyBounds(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, envoyFlags(t, "--max-clients=1")...)
	p := dialGRPC(t, node)
	long := strings.Repeat("v", 100<<10)
	p.converse(`
		edge user=` + long + `1 user=` + long + `2 -> OK 2/3 2/3
		edge user=` + long + `1 sluice_policy=open,id=` + long + ` -> OK 1/3 1/2
		edge` + strings.Repeat(" user="+long, 40) + ` -> OVER_LIMIT` + strings.Repeat(" !3/3", 40) + `
		edge user=` + strings.Repeat(long, 41) + ` -> ResourceExhausted
		edge` + strings.Repeat(" user=a", 129) + ` -> InvalidArgument`)

	second := dialGRPC(t, node)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	assert.Equal(t, "DeadlineExceeded", second.askWith(ctx, "edge user=a"))
	require.NoError(t, p.conn.Close())
	second.converse("edge user=a -> OK 2/3")
}

func TestEnvoyUsersTLSAndHealth(t *testing.T) {
	t.Parallel()
	server, client := newIdentity(t), newIdentity(t)
	node := harness.Sluice(t, envoyFlags(t, "--users-file", fileWith(t, usersFile),
		"--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", client.cert)...)
	dial := func(shown ...tls.Certificate) proxy {
		return dialGRPC(t, node, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: server.pool, Certificates: shown})))
	}
	as := func(login string) context.Context {
		return metadata.AppendToOutgoingContext(t.Context(), "authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
	}
	app, p := as("web:web-"+secret), dial(client.pair)
	assert.Equal(t, "Unavailable", dialGRPC(t, node).askWith(app, "edge user=a"), "without TLS")
	assert.Equal(t, "Unavailable", dial().askWith(app, "edge user=a"), "with no certificate")
	assert.Equal(t, "Unauthenticated", p.ask("edge user=a"))
	assert.Equal(t, "Unauthenticated", p.askWith(as("web:ops-"+secret), "edge user=a"))
	assert.Equal(t, "OK 2/3", p.askWith(app, "edge user=a"))

	watch, err := grpc_health_v1.NewHealthClient(p.conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "ratelimit"})
	require.NoError(t, err)
	health, err := watch.Recv()
	require.NoError(t, err)
	assert.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.GetStatus())
	node.Signal(syscall.SIGTERM)
	health, err = watch.Recv()
	require.NoError(t, err)
	assert.Equal(t, grpc_health_v1.HealthCheckResponse_NOT_SERVING, health.GetStatus())
	assert.Zero(t, node.Wait())
	assert.NotContains(t, node.Log(), secret)
}

func TestEnvoyReloadsAConfigMap(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	publish := func(version, limit string) {
		content := "domain: d\ndescriptors: [{key: k, rate_limit: {unit: year, " + limit + "}}]"
		require.NoError(t, os.Mkdir(filepath.Join(folder, version), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, version, "d.yaml"), []byte(content), 0o600))
		require.NoError(t, os.Symlink(version, filepath.Join(folder, "..data_tmp")))
		require.NoError(t, os.Rename(filepath.Join(folder, "..data_tmp"), filepath.Join(folder, "..data")))
	}
	publish("..1", "requests_per_unit: 3")
	require.NoError(t, os.Symlink("..data/d.yaml", filepath.Join(folder, "d.yaml")))
	node := harness.Sluice(t, "--grpc=127.0.0.1:0", "--http=127.0.0.1:0", "--envoy-config", folder)
	p := dialGRPC(t, node)
	p.converse("d k=v -> OK 2/3")

	publish("..2", "burst: 3")
	require.NotNil(t, node.AwaitLog(`d.yaml: line 2: the option .*burst`))
	p.converse("d k=v -> OK 1/3")
	status := node.Dial(t)
	digest := regexp.MustCompile(`envoy_config_digest:(\w+)`).FindStringSubmatch(say(status, "INFO policies"))[1]
	assert.Contains(t, say(status, "INFO policies"), "envoy_config_refused:1")
	siteOf(t, node).expectMetrics("envoy_config_refused 1\nenvoy_config_info{digest=\"" + digest)
	siteOf(t, node).converse("/console/status -> 200 d.yaml: line 2: the option")

	publish("..3", "requests_per_unit: 9")
	require.NotNil(t, node.AwaitLog("reloaded the Envoy limits"))
	p.converse("d k=v -> OK 6/9")
	assert.Contains(t, say(status, "INFO policies"), "envoy_config_refused:0")
	assert.NotContains(t, say(status, "INFO policies"), digest)
}

func TestEnvoyFilesAreChecked(t *testing.T) {
	t.Parallel()
	output, code := harness.Run(t, harness.Binary(t), harness.Options{Args: []string{"envoy", "check", envoyFolder(t)}})
	assert.Zero(t, code)
	for _, line := range []string{
		`edge "tenant" "path"="/files/*": fixed:2/365d; shared`, `edge "user"="staff": unlimited`, `edge "vip": fixed:50/365d; replaces per_user`,
	} {
		assert.Contains(t, output, line+"\n")
	}
	output, code = harness.Run(t, harness.Binary(t), harness.Options{Args: []string{"envoy", "check", t.TempDir()}})
	assert.NotZero(t, code)
	assert.Contains(t, output, "and holds 0")
}

func TestStrangersCannotFillTheGRPCPort(t *testing.T) {
	t.Parallel()
	node := harness.Sluice(t, envoyFlags(t, "--ephemeral", "--password-file", fileWith(t, secret), "--max-clients=4")...)
	known := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+secret)
	first := dialGRPC(t, node)
	require.Equal(t, "OK 2/3", first.askWith(known, "edge user=a"))
	for range 8 {
		require.Equal(t, "Unauthenticated", dialGRPC(t, node).ask("edge user=a"))
	}
	assert.Equal(t, "OK 1/3", dialGRPC(t, node).askWith(known, "edge user=a"))
	assert.Equal(t, connectivity.Ready, first.conn.GetState(), "the first connection is the oldest, but no stranger's")
}

func TestEnvoyFlagsThatAreRefused(t *testing.T) {
	t.Parallel()
	for want, flags := range map[string][]string{
		"need --grpc":         {"--envoy-config", t.TempDir()},
		"--grpc needs limits": {"--grpc=127.0.0.1:0"},
		"and holds 0":         {"--grpc=127.0.0.1:0", "--envoy-config", t.TempDir()},
	} {
		output, code := harness.Run(t, harness.Binary(t), harness.Options{Args: append([]string{"serve", "--listen=127.0.0.1:0"}, flags...)})
		assert.Contains(t, output, want)
		assert.NotZero(t, code)
	}
}

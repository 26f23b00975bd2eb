package test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/sluicedb/sluice/test/harness"
)

// replaceFile changes a file, and waits until the node has logged a message once more.
func replaceFile(t *testing.T, node *harness.Process, path, content, message string) {
	t.Helper()
	before := strings.Count(node.Log(), message)
	require.NoError(t, os.Rename(fileWith(t, content), path))
	harness.Eventually(t, "the log says: "+message, func() bool { return strings.Count(node.Log(), message) > before })
}

func TestUsersFollowTheirFile(t *testing.T) {
	t.Parallel()
	file := fileWith(t, usersFile)
	node := harness.Sluice(t, httpFlags(t, "--ephemeral", "--users-file", file)...)
	ops, web, s := node.Dial(t), node.Dial(t), siteOf(t, node)
	converse(t, ops, "AUTH ops ops-s3cr3t -> +OK\nMULTI -> +OK\nFLUSHALL -> +QUEUED")
	converse(t, web, "AUTH web web-s3cr3t -> +OK\nFLUSHALL -> -NOPERM")

	replaceFile(t, node, file, `users:
  ops: {role: app, password: ops-s3cr3t}
  web: {role: admin, passwords: [new-s3cr3t, web-s3cr3t]}`, "reloaded the users")
	converse(t, ops, "EXEC -> [-NOPERM\nFLUSHALL -> -NOPERM")
	converse(t, web, "FLUSHALL -> +OK")
	moved, subscriber := node.Dial(t), node.Dial(t)
	converse(t, moved, "AUTH web web-s3cr3t -> +OK\nAUTH web new-s3cr3t -> +OK")
	converse(t, subscriber, "HELLO 2 AUTH web web-s3cr3t -> [\nSUBSCRIBE news -> [")

	replaceFile(t, node, file, "", "the users stay as they were")
	converse(t, node.Dial(t), "PING -> -NOAUTH\nAUTH web new-s3cr3t -> +OK")
	s.converse(`/metrics -> 200 sluice_files_refused{files="users"} 1`, "Authorization: "+basic("ops", "ops-s3cr3t"))

	replaceFile(t, node, file, "users:\n  web: {role: app, password: new-s3cr3t}", "reloaded the users")
	for _, revoked := range []*harness.Client{ops, web, subscriber} {
		_, err := revoked.TryReceive()
		assert.NotErrorIs(t, err, os.ErrDeadlineExceeded, "an idle connection ends with its user or its password")
		assert.Error(t, err)
	}
	converse(t, moved, "PING -> +PONG")
	s.converse(`/metrics -> 401`, "Authorization: "+basic("web", "web-s3cr3t"))
	converse(t, node.Dial(t), "AUTH web web-s3cr3t -> -WRONGPASS\nAUTH ops ops-s3cr3t -> -WRONGPASS")
	s.converse(`/metrics -> 401`, "Authorization: "+basic("ops", "ops-s3cr3t"))
	s.converse(`/metrics -> 200 sluice_files_refused{files="users"} 0`, "Authorization: "+basic("web", "new-s3cr3t"))
	assert.NotContains(t, node.Log(), secret)
}

func TestThePasswordFileRotatesAndAHangupReloads(t *testing.T) {
	t.Parallel()
	file := fileWith(t, "old-s3cr3t\n")
	node := harness.Sluice(t, httpFlags(t, "--ephemeral", "--password-file", file)...)
	replaceFile(t, node, file, "a-long-new-s3cr3t\r\nold-s3cr3t\r\n", "reloaded the users")
	c := node.Dial(t)
	converse(t, c, "AUTH old-s3cr3t -> +OK\nAUTH a-long-new-s3cr3t -> +OK")
	replaceFile(t, node, file, "a-long-new-s3cr3t", "reloaded the users")
	converse(t, c, "AUTH old-s3cr3t -> -WRONGPASS\nRL.CHECK k api -> [1 2 1")

	node.Signal(syscall.SIGHUP)
	require.NotNil(t, node.AwaitLog(`(?s)got SIGHUP.*reloaded the users`))
	require.NotNil(t, node.AwaitLog(`reloaded the policies`))
	converse(t, c, "RL.CHECK k api -> [1 2 0")
}

func TestAnOpenGRPCCallEndsWithItsPassword(t *testing.T) {
	t.Parallel()
	file := fileWith(t, "old-s3cr3t")
	node := harness.Sluice(t, httpFlags(t, "--ephemeral", "--grpc", "127.0.0.1:0", "--password-file", file)...)
	p, ctx := dialGRPC(t, node), metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer old-s3cr3t")
	open, err := p.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, rls.RateLimitService_ShouldRateLimit_FullMethodName)
	require.NoError(t, err)
	// This call follows the open one on the connection, so the node has accepted that one's password too.
	require.Equal(t, "OK 0/-", p.askWith(ctx, "none a=b"))

	replaceFile(t, node, file, "a-long-new-s3cr3t", "reloaded the users")
	require.NoError(t, errors.Join(open.SendMsg(envoyRequest("none a=b")), open.CloseSend()))
	assert.Equal(t, "Unauthenticated", describeResponse(nil, open.RecvMsg(new(rls.RateLimitResponse))))
	assert.Equal(t, "Unauthenticated", p.askWith(ctx, "none a=b"))
}

func TestAPasswordMayComeFromAPipe(t *testing.T) {
	t.Parallel()
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	go func() { assert.NoError(t, os.WriteFile(pipe, []byte(secret), 0o600)) }()
	file := fileWith(t, usersFile)
	node := harness.Sluice(t, "--ephemeral", "--password-file", pipe, "--users-file", file)
	replaceFile(t, node, file, usersFile+"# edited", "reloaded the users")
	converse(t, node.Dial(t), "AUTH s3cr3t -> +OK")
}

func TestCertificatesRotateOnEveryPort(t *testing.T) {
	t.Parallel()
	first, second, oldClient, newClient := newIdentity(t), newIdentity(t), newIdentity(t), newIdentity(t)
	// One file for the certificate and its key is replaced in one step.
	both, authorities := fileWith(t, contentOf(t, first.cert)+contentOf(t, first.key)), fileWith(t, contentOf(t, oldClient.cert))
	node := harness.Sluice(t, httpFlags(t, "--ephemeral", "--grpc", "127.0.0.1:0", "--tls-cert", both, "--tls-key", both, "--tls-client-ca", authorities)...)
	sessions := tls.NewLRUClientSessionCache(1)
	config := func(server, client identity) *tls.Config {
		return &tls.Config{RootCAs: server.pool, ServerName: "127.0.0.1", Certificates: []tls.Certificate{client.pair}}
	}
	dial := func(server, client identity) *harness.Client {
		resuming := config(server, client)
		resuming.ClientSessionCache = sessions
		return harness.NewClient(t, tls.Client(node.Dial(t).Conn, resuming))
	}
	open := dial(first, oldClient)
	require.True(t, answersPing(open))

	replaceFile(t, node, both, contentOf(t, second.cert)+contentOf(t, first.key), "the certificates stay as they were")
	assert.True(t, answersPing(dial(first, oldClient)), "a certificate without its key is not used")
	replaceFile(t, node, both, contentOf(t, second.cert)+contentOf(t, second.key), "reloaded the certificates")
	assert.True(t, answersPing(dial(second, oldClient)))
	replaceFile(t, node, authorities, contentOf(t, newClient.cert)+contentOf(t, oldClient.cert), "reloaded the certificates")
	assert.True(t, answersPing(open))

	oldSite := site{t, "https://" + httpAddress(t, node), &http.Client{Transport: &http.Transport{TLSClientConfig: config(second, oldClient)}}}
	oldSite.converse("/healthz -> 200")
	oldProxy := dialGRPC(t, node, grpc.WithTransportCredentials(credentials.NewTLS(config(second, oldClient))))
	oldProxy.converse("none a=b -> OK 0/-")
	replaceFile(t, node, authorities, contentOf(t, newClient.cert), "reloaded the certificates")
	assert.False(t, answersPing(dial(second, oldClient)), "a session of a removed authority is not resumed")
	assert.True(t, answersPing(dial(second, newClient)))
	open.Send("SET", "late", "v")
	_, err := open.TryReceive()
	assert.Error(t, err, "an open connection ends with its authority")
	converse(t, dial(second, newClient), "EXISTS late -> 0")
	oldSite.converse("/healthz -> 403 has been removed")
	assert.Equal(t, "Unavailable", oldProxy.ask("none a=b"))

	s := site{t, "https://" + httpAddress(t, node), &http.Client{Transport: &http.Transport{TLSClientConfig: config(second, newClient)}}}
	s.converse(fmt.Sprintf(`/metrics -> 200 sluice_certificate_expiry_timestamp_seconds{files="certificates"} %g`, float64(second.pair.Leaf.NotAfter.Unix())))
	dialGRPC(t, node, grpc.WithTransportCredentials(credentials.NewTLS(config(second, newClient)))).converse("none a=b -> OK 0/-")
}

func TestTheClusterSecretRotatesUnderARunningCluster(t *testing.T) {
	t.Parallel()
	const oldSecret, newSecret = "the-old-s3cr3t-of-the-cluster", "the-new-s3cr3t-of-the-cluster"
	c, files := harness.PlanCluster(t, 2, harness.Options{}), make(map[*harness.Node]string)
	for _, node := range c.Nodes {
		files[node] = fileWith(t, oldSecret)
		node.Options.Args = append(node.Options.Args, "--cluster-secret-file", files[node])
	}
	c.Start()
	a, b := c.Nodes[0], c.Nodes[1]
	rotate := func(node *harness.Node, content string) {
		replaceFile(t, node.Process, files[node], content, "reloaded the cluster secrets")
	}
	rotate(a, newSecret+"\n"+oldSecret)
	rotate(b, newSecret+"\n"+oldSecret)
	rotate(a, newSecret)
	for _, node := range c.Nodes {
		awaitReply(t, node.Dial(t), "SET k v", "+OK")
		assert.NotContains(t, node.Log(), "wrong cluster secret")
	}

	// A restart makes new connections, which show what the running node accepts.
	b.Kill()
	require.NoError(t, os.WriteFile(files[b], []byte(oldSecret), 0o600))
	b.Launch()
	for _, node := range c.Nodes {
		require.NotNil(t, node.AwaitLog("wrong cluster secret"))
	}
	rotate(b, newSecret)
	b.AwaitServing()
	awaitReply(t, b.Dial(t), "GET k", `"v"`)
	assert.NotContains(t, a.Log()+b.Log(), secret)
}

func TestALinkTakesUpNewCredentials(t *testing.T) {
	t.Parallel()
	id, policies := newIdentity(t), fileWith(t, globalPolicies)
	receiver := harness.Sluice(t, "--ephemeral", "--policies", policies, "--password-file", fileWith(t, secret), "--tls-cert", id.cert, "--tls-key", id.key)
	password, authority := fileWith(t, "outdated"), fileWith(t, contentOf(t, newIdentity(t).cert))
	sender := harness.Sluice(t, "--ephemeral", "--policies", policies, "--region=eu", "--regions=us="+receiver.Address,
		"--region-password-file", password, "--region-tls-ca", authority)
	require.NotNil(t, sender.AwaitLog("cannot connect to a region"))

	replaceFile(t, sender, authority, contentOf(t, id.cert), "reloaded the region credentials")
	replaceFile(t, sender, password, secret, "reloaded the region credentials")
	awaitReply(t, sender.Dial(t), "INFO regions", "up=true")
}

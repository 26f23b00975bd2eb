package test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// Every password in these tests contains secret, so that one search of a log or reply finds any leak.
const secret = "s3cr3t"

const usersFile = `users:
  ops: {role: admin, password: "ops-s3cr3t"}
  web: {role: app, password: "web-s3cr3t"}
`

func TestAPasswordComesFromTheEnvironmentOrAFile(t *testing.T) {
	for _, options := range []harness.Options{
		{Env: []string{"SLUICE_PASSWORD=" + secret}},
		{Args: []string{"--password-file", fileWith(t, "\ufeff"+secret+"\r\n")}},
	} {
		options.Env = append(options.Env, "SLUICE_LOG_LEVEL=debug")
		node := harness.SluiceWith(t, options)
		c := node.Dial(t)
		converse(t, c, `
			RL.TAKE k 1/s -> -NOAUTH
			AUTH wrong-s3cr3t -> -WRONGPASS
			RL.TAKE k 1/s -> -NOAUTH
			AUTH s3cr3t -> +OK
			FLUSHALL -> +OK`)
		assert.NotContains(t, say(c, "INFO")+say(c, "CONFIG GET *")+say(c, "CLIENT LIST")+node.Log(), secret)
	}
}

func TestAuthenticationAnswersLikeRedis(t *testing.T) {
	locked := harness.SluiceWith(t, harness.Options{Env: []string{"SLUICE_PASSWORD=" + secret}})
	answersLikeRedis(t, harness.Redis(t, "--requirepass", secret).Dial(t), locked.Dial(t), `
		PING; GET k; GET; MULTI; SELECT 1; CLIENT ID; HELLO; HELLO 3; HELLO 4; HELLO x; NOSUCH a
		AUTH; AUTH a b c; AUTH wrong; AUTH other s3cr3t; HELLO 3 AUTH default wrong; HELLO 3 AUTH s3cr3t; GET k
		AUTH default s3cr3t; GET k; AUTH wrong; GET k; RESET; GET k; AUTH s3cr3t; GET k; QUIT`)
	answersLikeRedis(t, harness.Redis(t).Dial(t), harness.Sluice(t).Dial(t), "AUTH any; AUTH default any; AUTH other any; RESET; GET k")
}

func TestFaultyAccessSettingsStopStartUpAndShowNoSecret(t *testing.T) {
	server := newIdentity(t)
	for _, c := range []struct{ env, args, cause string }{
		{"SLUICE_PASSWORD=", "", "must hold a password"},
		{"SLUICE_PASSWORD=" + strings.Repeat(secret, 200), "", "must hold a password"},
		{"SLUICE_PASSWORD=" + secret, "--password-file " + fileWith(t, secret), "not both"},
		{"", "--password-file " + fileWith(t, "\n"), "must hold a password"},
		{"", "--password-file " + fileWith(t, "user\n"+secret), "one line"},
		{"", "--password-file " + fileWith(t, "# the password of production\n"+secret), "no name or comment"},
		{"", "--password-file " + fileWith(t, strings.Repeat("a-long-enough-s3cr3t\n", 3)), "two such lines"},
		{"", "--password-file missing", "no such file"},
		{"", "--users-file " + fileWith(t, secret), "line 1"},
		{"SLUICE_PASSWORD=" + secret, "--users-file " + fileWith(t, strings.Replace(usersFile, "web:", "default:", 1)), "defined twice"},
		{"", "--tls-cert " + server.cert, "--tls-key"},
		{"", "--tls-client-ca " + server.cert, "needs --tls-cert"},
		{"", "--tls-cert " + server.cert + " --tls-key " + newIdentity(t).key, "does not match"},
		{"", "--tls-cert " + server.cert + " --tls-key " + server.key + " --tls-client-ca " + fileWith(t, secret), "no PEM certificate"},
		{"", "--listen 0.0.0.0:0", "there is no password"},
		{"", "--listen :0", "there is no password"},
		{"", "--listen [::]:0", "there is no password"},
	} {
		output, code := harness.Run(t, harness.Binary(t), harness.Options{
			Args: strings.Fields("serve " + c.args),
			Env:  strings.Fields("SLUICE_LISTEN=127.0.0.1:0 " + c.env),
		})
		assert.NotZero(t, code, c.args)
		assert.Contains(t, output, c.cause)
		assert.NotContains(t, output, secret)
	}
}

func TestAnAppCannotDoWhatAnAdminCan(t *testing.T) {
	c := harness.Sluice(t, "--users-file", fileWith(t, usersFile)).Dial(t)
	converse(t, c, `
		AUTH ops-s3cr3t -> -WRONGPASS
		AUTH web ops-s3cr3t -> -WRONGPASS
		HELLO 2 AUTH web web-s3cr3t -> ["server"
		RL.TAKE k 1/d -> [1
		FLUSHALL -> -NOPERM User web has no permissions to run the 'flushall' command
		FLUSHDB -> -NOPERM
		CLIENT KILL USER ops -> -NOPERM
		SLUICE.DUMP -> -NOPERM
		SLUICE.LOAD x -> -NOPERM
		BGSAVE -> -NOPERM
		SCRIPT FLUSH -> -NOPERM
		MULTI -> +OK
		FLUSHALL -> -NOPERM
		EXEC -> -EXECABORT
		AUTH ops ops-s3cr3t -> +OK
		MULTI -> +OK
		AUTH web web-s3cr3t -> +QUEUED
		FLUSHALL -> +QUEUED
		EXEC -> [+OK -NOPERM
		DBSIZE -> 1
		AUTH ops ops-s3cr3t -> +OK
		FLUSHALL -> +OK
		DBSIZE -> 0
		BGSAVE -> +Background saving started`)
	harness.Eventually(t, "the snapshot is taken", func() bool { return c.Info("snapshots_taken") == 1 })
}

func TestAScriptHasOnlyItsCallersRole(t *testing.T) {
	c := harness.Sluice(t, "--users-file", fileWith(t, usersFile)).Dial(t)
	converse(t, c, `
		AUTH web web-s3cr3t -> +OK
		SET k v -> +OK`)
	assert.Contains(t, say(c, "EVAL return(redis.call('FLUSHALL')) 0"), "no permissions")
	assert.Contains(t, say(c, "EVAL return(redis.call('AUTH','ops','ops-s3cr3t')) 0"), "not allowed from script")
	converse(t, c, `
		DBSIZE -> 1
		AUTH ops ops-s3cr3t -> +OK
		EVAL return(redis.call('FLUSHALL')) 0 -> +OK`)
}

func TestLimitsAreSmallUntilAuth(t *testing.T) {
	node := harness.SluiceWith(t, harness.Options{Env: []string{"SLUICE_PASSWORD=" + secret}})
	const large = "*2\r\n$4\r\nECHO\r\n$5000\r\n"
	for _, request := range []string{large, "*11\r\n", strings.Repeat("x", 5000)} {
		c := node.Dial(t)
		c.Write(request)
		replies := c.ReceiveAll()
		require.Len(t, replies, 1)
		assert.Contains(t, replies[0].Text, "Protocol error")
	}

	value := strings.Repeat("v", 1<<20)
	for _, login := range [][]string{{"AUTH", secret}, {"HELLO", "3", "AUTH", "default", secret}} {
		c := node.Dial(t)
		replies := c.Pipeline(login, []string{"SET", "k", value}, []string{"GET", "k"}, []string{"RESET"})
		assert.Len(t, replies[2].Text, len(value))
		c.Write(large)
		assert.Contains(t, c.Receive().Text, "at most 4096 bytes")
	}
}

// An identity is a self-signed certificate for 127.0.0.1. cert and key are the paths of its files.
type identity struct {
	cert, key string
	pair      tls.Certificate
	pool      *x509.CertPool
}

func newIdentity(t *testing.T) identity {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	save := func(kind string, content []byte) string {
		return fileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})))
	}
	id := identity{cert: save("CERTIFICATE", cert), key: save("PRIVATE KEY", key), pool: x509.NewCertPool()}
	id.pair, err = tls.LoadX509KeyPair(id.cert, id.key)
	require.NoError(t, err)
	id.pool.AddCert(id.pair.Leaf)
	return id
}

func answersPing(c *harness.Client) bool {
	_ = c.TryWrite(harness.Encode("PING"))
	reply, _ := c.TryReceive()
	return reply.Text == "PONG"
}

func TestTLSAndClientCertificates(t *testing.T) {
	server, client := newIdentity(t), newIdentity(t)
	dial := func(node *harness.Process, shown ...tls.Certificate) *harness.Client {
		config := &tls.Config{RootCAs: server.pool, ServerName: "127.0.0.1", Certificates: shown}
		return harness.NewClient(t, tls.Client(node.Dial(t).Conn, config))
	}
	open := harness.Sluice(t, "--tls-cert", server.cert, "--tls-key", server.key)
	assert.False(t, answersPing(open.Dial(t)), "without TLS")
	value := strings.Repeat("v", 1<<20)
	assert.Len(t, dial(open).Pipeline([]string{"SET", "k", value}, []string{"GET", "k"})[1].Text, len(value))

	strict := harness.Sluice(t, "--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", client.cert)
	assert.False(t, answersPing(dial(strict)), "with no certificate")
	assert.False(t, answersPing(dial(strict, newIdentity(t).pair)), "with a stranger's certificate")
	c := dial(strict, client.pair)
	assert.True(t, answersPing(c))
	harness.Eventually(t, "the refused connections are gone", func() bool { return c.Info("connected_clients") == 1 })
}

func dialTLS(t *testing.T, address string, server identity) *harness.Client {
	t.Helper()
	return harness.NewClient(t, tls.Client(harness.Dial(t, address).Conn, &tls.Config{RootCAs: server.pool, ServerName: "127.0.0.1"}))
}

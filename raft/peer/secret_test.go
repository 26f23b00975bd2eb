package peer

import (
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// knownSecrets derives each key once, since that is slow.
var knownSecrets = sync.OnceValues(func() (*Secrets, error) {
	return NewSecrets(strings.Repeat("a", minSecretSize), strings.Repeat("b", minSecretSize), strings.Repeat("c", minSecretSize))
})

// secretsOf returns the secrets that the letters name.
func secretsOf(t *testing.T, letters string) *Secrets {
	known, err := knownSecrets()
	require.NoError(t, err)
	held := new(Secrets)
	for _, letter := range letters {
		held.names = append(held.names, known.names[letter-'a'])
		held.certificates = append(held.certificates, known.certificates[letter-'a'])
	}
	return held
}

// networkWith listens with the secrets that the letters name.
func networkWith(t *testing.T, letters string) (*Network, *harness.Log) {
	if letters == "" {
		return echoNetwork(t, nil)
	}
	held := secretsOf(t, letters)
	return echoNetwork(t, func() *Secrets { return held })
}

// echoNetwork sends back whatever a connection sends it.
func echoNetwork(t *testing.T, secrets func() *Secrets) (*Network, *harness.Log) {
	log := new(harness.Log)
	n, err := Listen(nil, "127.0.0.1:0", secrets, slog.New(slog.NewTextHandler(log, nil)))
	require.NoError(t, err)
	t.Cleanup(n.Close)
	go n.Serve(admitToEcho)
	return n, log
}

func admitToEcho(Hello) (serve func(net.Conn), refusal error) {
	return func(conn net.Conn) {
		_, _ = io.Copy(conn, conn)
		_ = conn.Close()
	}, nil
}

func TestNodesConnectIfTheyShareAnySecret(t *testing.T) {
	for _, pair := range [][2]string{{"a", "a"}, {"a", "ba"}, {"ba", "a"}, {"ab", "ba"}, {"b", "ab"}, {"ab", "cb"}} {
		caller, callerLog := networkWith(t, pair[0])
		called, calledLog := networkWith(t, pair[1])
		harness.Eventually(t, "the nodes connect", func() bool {
			_, err := caller.Dial(t.Context(), called.Address(), Hello{Purpose: Greeting})
			return err == nil
		})
		assert.Empty(t, callerLog.String()+calledLog.String(), pair)
	}
}

func TestAWrongSecretIsNamedOnBothSides(t *testing.T) {
	for _, c := range []struct{ caller, called, callerLogs, calledLogs string }{
		{"a", "b", "no cluster secret in common", "no cluster secret in common"},
		{"ab", "c", "no cluster secret in common", "no cluster secret in common"},
		{"", "a", "", "the other one has none"},
		{"a", "", "", "this one has none"},
	} {
		caller, callerLog := networkWith(t, c.caller)
		called, calledLog := networkWith(t, c.called)
		harness.Eventually(t, "both logs name the cause", func() bool {
			_, err := caller.Dial(t.Context(), called.Address(), Hello{Purpose: Greeting})
			require.Error(t, err)
			return strings.Contains(err.Error(), "cluster secret") &&
				strings.Contains(callerLog.String(), c.callerLogs) && strings.Contains(calledLog.String(), c.calledLogs)
		})
	}
}

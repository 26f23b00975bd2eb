package peer

import (
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

func connect(t *testing.T, caller, called *Network) (conn net.Conn) {
	harness.Eventually(t, "the nodes connect", func() bool {
		var err error
		conn, err = caller.Dial(t.Context(), called.Address(), Hello{Purpose: Greeting})
		return err == nil
	})
	return conn
}

func echoes(conn net.Conn) bool {
	_, _ = conn.Write([]byte{1}) // the read fails too
	_, err := conn.Read(make([]byte, 1))
	return err == nil
}

func (n *Network) countUnder(secret string) (count int) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, held := range n.conns {
		if held.secret == secret {
			count++
		}
	}
	return count
}

func TestARotationEndsOnlyTheConnectionsOfThoseWhoLackTheNewSecret(t *testing.T) {
	t.Parallel()
	var secrets atomic.Pointer[Secrets]
	secrets.Store(secretsOf(t, "a"))
	first, _ := echoNetwork(t, secrets.Load)
	second, _ := echoNetwork(t, secrets.Load)
	outsider, _ := networkWith(t, "a")
	kept := []net.Conn{connect(t, first, second), connect(t, first, second), connect(t, second, first)}
	ended := []net.Conn{connect(t, outsider, first), connect(t, second, outsider)}

	secrets.Store(secretsOf(t, "ba"))
	old := secretsOf(t, "a").names[0]
	harness.Eventually(t, "only the outsider's connections are under the old secret", func() bool {
		return first.countUnder(old) == 1 && second.countUnder(old) == 1
	})
	for _, conn := range ended {
		assert.True(t, echoes(conn), "the old secret is still valid")
	}

	secrets.Store(secretsOf(t, "b"))
	for _, conn := range ended {
		harness.Eventually(t, "the outsider's connection ends", func() bool { return !echoes(conn) })
	}
	for _, conn := range kept {
		assert.True(t, echoes(conn))
	}
}

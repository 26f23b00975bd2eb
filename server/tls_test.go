package server

import (
	"crypto/tls"
	"io"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// An interceptedConn lets a test choose how a client's records reach the socket.
type interceptedConn struct {
	net.Conn
	deliver func([]byte)
}

func (c *interceptedConn) Write(data []byte) (int, error) {
	c.deliver(data)
	return len(data), nil
}

func (c *interceptedConn) send(data []byte) { _, _ = c.Conn.Write(data) }

// withTLS runs a test on each driver, with a client that has yet to shake hands.
func withTLS(t *testing.T, test func(*testing.T, *node, *interceptedConn, *tls.Conn)) {
	certificateSource := httptest.NewTLSServer(nil)
	certificateSource.Close()
	onEachDriver(t, func(t *testing.T, n *node) {
		n.config.TLS = &tls.Config{Certificates: certificateSource.TLS.Certificates}
		n.serve()
		line := &interceptedConn{Conn: harness.Dial(t, n.address).Conn}
		line.deliver = line.send
		test(t, n, line, tls.Client(line, &tls.Config{InsecureSkipVerify: true}))
	})
}

func TestARequestMayArriveWithTheEndOfTheHandshake(t *testing.T) {
	withTLS(t, func(t *testing.T, _ *node, line *interceptedConn, session *tls.Conn) {
		var held []byte
		line.deliver = func(hello []byte) {
			line.send(hello)
			line.deliver = func(data []byte) { held = append(held, data...) }
		}
		c := harness.NewClient(t, session)
		c.Write("PING\r\n")
		line.send(held)
		assert.Equal(t, "+PONG", c.Receive().String())
	})
}

func TestRecordsMayArriveInPieces(t *testing.T) {
	withTLS(t, func(t *testing.T, _ *node, line *interceptedConn, session *tls.Conn) {
		line.deliver = func(data []byte) {
			for piece := range slices.Chunk(data, 1+len(data)/50) {
				line.send(piece)
			}
		}
		c := harness.NewClient(t, session)
		for _, text := range []string{"a", strings.Repeat("b", 200_000), "c"} {
			assert.Equal(t, text, c.Do("ECHO", text).Text)
		}
	})
}

func TestATLSClientThatSaysGoodbyeGetsItsReplies(t *testing.T) {
	withTLS(t, func(t *testing.T, _ *node, _ *interceptedConn, session *tls.Conn) {
		c := harness.NewClient(t, session)
		askForMuch(t, c, moreThanSocketsHold)
		require.NoError(t, session.CloseWrite())
		assert.Len(t, c.ReceiveAll(), moreThanSocketsHold+1)
	})
}

func TestADamagedRecordIsNotRun(t *testing.T) {
	withTLS(t, func(t *testing.T, n *node, line *interceptedConn, session *tls.Conn) {
		c := harness.NewClient(t, session)
		expect(t, c, "+PONG", "PING")
		line.deliver = func(data []byte) { line.send(append(data[:len(data)-1], ^data[len(data)-1])) }
		c.Write("PING\r\n")
		_, err := io.ReadAll(session)
		require.ErrorContains(t, err, "bad record MAC")
		assert.EqualValues(t, 1, n.config.Shards.Counts().Commands.Load())
	})
}

func TestAFarewellIsEncrypted(t *testing.T) {
	withTLS(t, func(t *testing.T, n *node, _ *interceptedConn, session *tls.Conn) {
		c := harness.NewClient(t, session)
		expect(t, c, "+OK", "CLIENT", "FAREWELL")
		n.stop()
		assert.Regexp(t, "^-GOODBYE ", c.Receive().String())
	})
}

func TestShutdownSaysGoodbyeAndWaitsForNoHandshake(t *testing.T) {
	withTLS(t, func(t *testing.T, n *node, line *interceptedConn, session *tls.Conn) {
		silent := harness.Dial(t, n.address)
		expect(t, harness.NewClient(t, session), "+PONG", "PING")
		n.stop()
		last, err := io.ReadAll(line.Conn)
		require.NoError(t, err)
		assert.NotEmpty(t, last)
		n.wait()
		_, err = silent.Conn.Read(make([]byte, 1))
		require.Error(t, err)
	})
}

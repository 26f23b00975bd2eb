package client

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

// A lossyProxy stands before a server, and can break a connection while a take or an adjustment
// is under way.
type lossyProxy struct {
	// losesReply breaks the connection after the next of those has run, and losesCall before it has.
	losesReply, losesCall atomic.Bool
	// staysDown makes the proxy set isDown at that moment. It then refuses connections.
	staysDown, isDown atomic.Bool
}

func startLossyProxy(listener net.Listener, server string) *lossyProxy {
	p := new(lossyProxy)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go p.relay(near, server)
		}
	}()
	return p
}

func (p *lossyProxy) relay(near net.Conn, server string) {
	defer func() { _ = near.Close() }()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer func() { _ = far.Close() }()
	go func() { _, _ = io.Copy(near, far) }()
	for buffer := make([]byte, bufferSize); !p.isDown.Load(); {
		size, err := near.Read(buffer)
		if err != nil {
			return
		}
		isCharge := bytes.Contains(buffer[:size], []byte("RL.TAKE")) || bytes.Contains(buffer[:size], []byte("RL.ADJUST"))
		ran := isCharge && p.losesReply.Swap(false)
		if ran {
			runAside(server, buffer[:size])
		}
		if ran || isCharge && p.losesCall.Swap(false) {
			p.isDown.Store(p.staysDown.Load())
			return
		}
		_, _ = far.Write(buffer[:size])
	}
}

// runAside has the server run some calls on a connection of their own.
func runAside(server string, calls []byte) {
	if conn, err := net.Dial("tcp", server); err == nil {
		_, _ = conn.Write(append(calls, "QUIT\r\n"...))
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.Close()
	}
}

func TestACallThatMayHaveRunIsChargedOnce(t *testing.T) {
	t.Parallel()
	// The node advertises the proxy's address, so that the client has no other way to it.
	listener, cluster := harness.Listen(t), harness.PlanCluster(t, 1, harness.Options{})
	node := cluster.Nodes[0]
	node.Options.Args = append(node.Options.Args, "--advertise", listener.Addr().String())
	startAll(t, cluster)
	proxy := startLossyProxy(listener, node.Address)
	c, limit := connect(t, Options{}, listener.Addr().String()), Limit{Rule: "9/300d"}

	for _, test := range []struct {
		name      string
		loss      *atomic.Bool
		option    Option
		staysDown bool
		source    Source
	}{
		{"no ID", &proxy.losesReply, Cost(1), false, FailedLocal},
		{"retried", &proxy.losesReply, ID("a"), false, FromServer},
		{"ran before an outage", &proxy.losesReply, ID("a"), true, FailedLocal},
		{"lost before an outage", &proxy.losesCall, ID("a"), true, FailedLocal},
	} {
		proxy.staysDown.Store(test.staysDown)
		test.loss.Store(true)
		expect(t, test.source, true, 8)(c.Take(t.Context(), test.name, limit, test.option))
		proxy.isDown.Store(false)
		awaitServer(t, c, "other")
		assert.EqualValues(t, 1, used(t, c, test.name, limit), test.name)
	}

	// The first take begins an outage, and the second is reported after it. That report's reply is lost.
	proxy.losesCall.Store(true)
	expect(t, FailedLocal, true, 8)(c.Take(t.Context(), "begins", limit))
	harness.Eventually(t, "the client has no connection", func() bool { return c.router.err() != nil })
	expect(t, FailedLocal, true, 8)(c.Take(t.Context(), "reported", limit))
	proxy.losesReply.Store(true)
	proxy.isDown.Store(false)
	harness.Eventually(t, "the report ends before its ID is forgotten", func() bool {
		for _, report := range c.fallback.dueReports(limiterID{key: "reported"}.digest()) {
			return report.expiresAt <= endOfRepeats()
		}
		return false
	})
}

func TestAnIdleClientTakesAFarewell(t *testing.T) {
	t.Parallel()
	server, c := startServer(t)
	conn := c.router.routes.Load().connections[0]
	server.Signal(syscall.SIGTERM)
	<-conn.failed
	assert.ErrorIs(t, conn.failure, errFarewell)
}

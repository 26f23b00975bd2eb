package server

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/protocol"
	"github.com/sluicedb/sluice/test/harness"
)

func TestRequestSizeLimit(t *testing.T) {
	limit := protocol.DefaultLimits.RequestBytes
	header := func(size int) string { return fmt.Sprintf("*2\r\n$4\r\nECHO\r\n$%d\r\n", size) }
	largest := limit - len(header(limit)) - len("\r\n")
	onEachDriver(t, func(t *testing.T, n *node) {
		c := n.start()
		assert.Equal(t, largest, len(c.Do("ECHO", strings.Repeat("x", largest)).Text))
		c.Write(header(largest + 1))
		expectErrorAndClose(t, c, fmt.Sprintf("at most %d bytes", limit))
	})
}

func TestInlineSizeLimit(t *testing.T) {
	text := strings.Repeat("x", protocol.MaxInlineBytes-len("ECHO "))
	onEachDriver(t, func(t *testing.T, n *node) {
		c := n.start()
		c.Write("ECHO " + text + "\r\n")
		assert.Equal(t, len(text), len(c.Receive().Text))
		c.Write("ECHO " + text + "x")
		expectErrorAndClose(t, c, "too big inline request")
	})
}

func TestArgumentLimit(t *testing.T) {
	limit := protocol.DefaultLimits.Arguments
	args := append([]string{"EXISTS"}, slices.Repeat([]string{"k"}, limit-1)...)
	onEachDriver(t, func(t *testing.T, n *node) {
		c := n.start()
		expect(t, c, "0", args...)
		c.Write(fmt.Sprintf("*%d\r\n", limit+1))
		expectErrorAndClose(t, c, fmt.Sprintf("at most %d arguments", limit))
	})
}

func TestConnectionLimit(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		n.config.MaxClients = 2
		first, second := n.start(), n.dial()
		expectErrorAndClose(t, harness.Dial(t, n.address), "max number of clients reached")
		assert.Equal(t, 1, first.Info("rejected_connections"))

		second.Close()
		awaitInfo(t, first, "connected_clients", 1)
		n.dial()
	})
}

func TestUnsentRepliesLimit(t *testing.T) {
	const limit = MaxUnsentBytes / mebibyte
	onEachDriver(t, func(t *testing.T, n *node) {
		bystander, c := n.start(), n.dial()
		askForMuch(t, c, limit-1)
		awaitKey(t, bystander, "asked")
		const replySize = len("$1048576\r\n\r\n") + mebibyte
		_, err := io.CopyN(io.Discard, c.Conn, int64((limit-1)*replySize))
		require.NoError(t, err)
		assert.Equal(t, "+OK", c.Receive().String())

		askForMuch(t, c, limit+moreThanSocketsHold)
		harness.Eventually(t, "the client is given up", func() bool { return strings.Contains(n.log.String(), "does not read its replies") })
		c.Close()
		awaitInfo(t, bystander, "mem_clients_normal", 0)
	})
}

func TestRepliesPastClientMemoryAreRefused(t *testing.T) {
	for name, size := range map[string]int{"large replies": 900 << 10, "small replies": 10 << 10} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, 1)
			n.config.MaxClientMemory = mebibyte
			c := newDirectConn(n)
			c.serve(harness.Encode("SET", "k", strings.Repeat("x", size)))
			replies := c.serve(strings.Repeat("GET k\r\n", 4000))
			assert.Less(t, len(replies), 2*mebibyte)
			assert.True(t, strings.HasSuffix(replies, errUnsent.Error()+"\r\n"))
		})
	}
}

func TestClientMemoryLimitClosesTheHog(t *testing.T) {
	partialEcho := func(sent int) string {
		return fmt.Sprintf("*2\r\n$4\r\nECHO\r\n$%d\r\n%s", sent+1, strings.Repeat("x", sent))
	}
	onEachDriver(t, func(t *testing.T, n *node) {
		const hogged, modest = 11 * mebibyte / 2, 3 * mebibyte
		n.config.MaxClientMemory = 8 * mebibyte
		observer, hog, innocent := n.start(), n.dial(), n.dial()
		hog.Write(partialEcho(hogged))
		harness.Eventually(t, "the hog is charged", func() bool { return observer.Info("mem_clients_normal") >= hogged })
		assert.Equal(t, 3, observer.Info("connected_clients"))

		// It is the innocent client that takes the sum past the limit.
		innocent.Write(partialEcho(modest))
		_, err := hog.TryReceive()
		require.Error(t, err)
		assert.Contains(t, n.log.String(), "client="+hog.Conn.LocalAddr().String())
		innocent.Write("x\r\n")
		assert.Equal(t, modest+1, len(innocent.Receive().Text))
		awaitInfo(t, observer, "mem_clients_normal", 0)
	})
}

func TestClientMemoryLimitClosesAClientThatNeverReads(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		n.config.MaxClientMemory = 4 * mebibyte
		observer, hog := n.start(), n.dial()
		request := harness.Encode("ECHO", strings.Repeat("x", 1000))
		harness.Eventually(t, "the hog is closed", func() bool { return hog.TryWrite(strings.Repeat(request, 1000)) != nil })
		awaitInfo(t, observer, "connected_clients", 1)
		awaitInfo(t, observer, "mem_clients_normal", 0)
	})
}

func TestAClientThatNeverReadsStallsNoOne(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		n.config.Loops = min(1, n.config.Loops)
		bystander := n.start()
		askForMuch(t, n.dial(), moreThanSocketsHold)
		awaitKey(t, bystander, "asked")
		harness.Eventually(t, "replies are waiting", func() bool { return bystander.Info("mem_clients_normal") > mebibyte })
		expect(t, bystander, "1", "DEL", "large")
	})
}

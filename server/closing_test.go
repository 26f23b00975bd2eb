package server

import (
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestAHalfClosedClientGetsItsReplies(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		observer := n.start()
		for _, count := range []int{0, moreThanSocketsHold} {
			c := n.dial()
			askForMuch(t, c, count)
			c.Write("SET unfinished 1")
			c.CloseWrite()
			assert.Equal(t, count+1, len(c.ReceiveAll()))
		}
		expect(t, observer, "0", "EXISTS", "unfinished")
	})
}

func TestShutdownSendsTheRepliesThatAreDue(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		idle, owed := n.start(), n.dial()
		askForMuch(t, owed, moreThanSocketsHold)
		awaitKey(t, idle, "asked")

		n.stop()
		assert.Empty(t, idle.ReceiveAll())
		// Input that is never run must not reset the connection.
		owed.Write("*2\r\n$4\r\nECHO\r\n")
		assert.Equal(t, moreThanSocketsHold+1, len(owed.ReceiveAll()))
		n.wait()
	})
}

func TestShutdownAnswersEveryCommandThatRan(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		n.start().Close()
		ranBefore := n.config.Shards.Counts().Commands.Load()
		crowd := harness.NewCrowd(t, n.address, 20)
		for _, c := range crowd {
			require.EqualValues(t, 0, c.Do("EXISTS", "k").Int)
		}
		for _, c := range crowd {
			c.Write(strings.Repeat("INCR k\r\n", 5000))
		}
		n.stop()
		answered := len(crowd)
		for _, c := range crowd {
			answered += len(c.ReceiveAll())
			c.Close()
		}
		n.wait()
		assert.EqualValues(t, n.config.Shards.Counts().Commands.Load()-ranBefore, answered)
	})
}

func TestShutdownEndsWithAFarewellIfAsked(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		c := n.start()
		expect(t, c, "+OK", "CLIENT", "FAREWELL")
		ranBefore := n.config.Shards.Counts().Commands.Load()
		c.Write(strings.Repeat("INCR k\r\n", 5000))
		n.stop()
		replies := c.ReceiveAll()
		c.Close()
		n.wait()
		require.NotEmpty(t, replies)
		assert.Regexp(t, "^-GOODBYE ", replies[len(replies)-1].String())
		assert.Len(t, replies[1:], int(n.config.Shards.Counts().Commands.Load()-ranBefore))
	})
}

// onAPipe runs a test on a stream that buffers nothing, in simulated time.
func onAPipe(t *testing.T, test func(*testing.T, *Server, *harness.Client)) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, 0)
		n.config.MaxClientMemory = mebibyte
		n.createShards()
		s := newServer(nil, n.config)
		near, far := net.Pipe()
		s.admit(t.Context(), far)
		test(t, s, harness.NewClient(t, near))
	})
}

func TestAClientMayBeSlowToReadAfterQuit(t *testing.T) {
	onAPipe(t, func(t *testing.T, _ *Server, c *harness.Client) {
		c.Write("PING\r\nQUIT\r\n")
		time.Sleep(time.Hour)
		assert.Len(t, c.ReceiveAll(), 2)
	})
}

func TestShutdownGivesUpOnAClientThatNeverReads(t *testing.T) {
	for _, input := range []string{"PING\r\n", "QUIT\r\n"} {
		onAPipe(t, func(t *testing.T, s *Server, c *harness.Client) {
			c.Write(input)
			time.Sleep(time.Second)
			start := time.Now()
			s.clients.closeAllGracefully()
			assert.Equal(t, lastRepliesTimeout, time.Since(start))
		})
	}
}

func TestAClientPastItsUnsentRepliesIsNotWaitedFor(t *testing.T) {
	onAPipe(t, func(t *testing.T, s *Server, c *harness.Client) {
		expect(t, c, "+OK", "SET", "k", strings.Repeat("x", 600<<10))
		c.Write("GET k\r\nGET k\r\n")
		time.Sleep(lastRepliesTimeout + time.Second)
		assert.Empty(t, s.clients.all())
		assert.Zero(t, s.clients.memory.Used())
	})
}

func TestNothingOutlivesItsConnection(t *testing.T) {
	descriptors := func() int {
		entries, err := os.ReadDir("/dev/fd")
		require.NoError(t, err)
		return len(entries)
	}
	endings := []func(*harness.Client){
		func(*harness.Client) {},
		func(c *harness.Client) { c.Write("*2\r\n$4\r\nECHO\r\n$100\r\nunfinished") },
		func(c *harness.Client) { c.Write("QUIT\r\n") },
		func(c *harness.Client) { c.Write("*x\r\n") },
		func(c *harness.Client) { c.Write("WATCH a b c\r\nMULTI\r\nINCR a\r\n") },
		func(c *harness.Client) { askForMuch(t, c, 8) },
	}
	onEachDriver(t, func(t *testing.T, n *node) {
		unstarted, goroutines := descriptors(), runtime.NumGoroutine()
		observer := n.start()
		started := descriptors()
		for _, linger := range []int{-1, 0} { // with 0, a close resets the connection
			for _, end := range endings {
				c := n.dial()
				end(c)
				require.NoError(t, c.Conn.(*net.TCPConn).SetLinger(linger))
				c.Close()
			}
		}
		awaitInfo(t, observer, "connected_clients", 1)
		awaitInfo(t, observer, "mem_clients_normal", 0)
		harness.Eventually(t, "the sockets are closed", func() bool { return descriptors() <= started })

		observer.Close()
		n.stop()
		n.wait()
		harness.Eventually(t, "all is released", func() bool { return descriptors() <= unstarted && runtime.NumGoroutine() <= goroutines })
	})
}

package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

const anyLoopbackPort = "127.0.0.1:0"

// Listen listens on a free loopback port until the test ends.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", anyLoopbackPort)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// LastingAddress returns a loopback address that stays free for this test until it ends, even while
// nothing listens there. It is for a program that cannot choose its own port, or that restarts.
func LastingAddress(t testing.TB) string { return loopback(LastingPorts(t, 0)) }

// LastingPorts is LastingAddress for a program that derives several ports from one. It reserves the
// port at each offset from the one that it returns.
func LastingPorts(t testing.TB, offsets ...int) (base int) {
	// These ports are below those that the kernel gives to connections and to listeners on port 0.
	const first, count = 10_000, 22_000
	Eventually(t, "the ports are free", func() bool {
		base = first + rand.N(count)
		for _, offset := range offsets {
			if !reserve(t, loopback(base+offset)) {
				return false
			}
		}
		return true
	})
	return base
}

// reserve reports whether a TCP address is free. It holds the UDP port of the same number until the
// test ends, which keeps the tests of every process from reserving that address too.
func reserve(t testing.TB, address string) bool {
	claim, err := net.ListenPacket("udp", address)
	if err != nil {
		return false
	}
	t.Cleanup(func() { _ = claim.Close() })
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

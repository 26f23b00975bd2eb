package harness

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Node keeps its addresses and its data through restarts. Its Process is the one that was started last.
type Node struct {
	*Process
	Name, PeerAddress string
	// Options are used by the next Start or Launch.
	Options Options
	t       testing.TB
}

// PlanLoneNode returns a lone node that has not started, so that its options may still change.
func PlanLoneNode(t testing.TB, flags ...string) *Node {
	args := append([]string{"serve", "--listen", LastingAddress(t)}, flags...)
	return &Node{Name: "lone", Options: Options{Args: args, Dir: t.TempDir()}, t: t}
}

// LoneNode starts a lone node. Unlike one from Sluice, it can be killed and started again at the same address.
func LoneNode(t testing.TB) *Node {
	t.Helper()
	n := PlanLoneNode(t)
	n.Start()
	return n
}

// Running reports whether the node has started and has not exited.
func (n *Node) Running() bool { return n.Process != nil && !n.Exited() }

// Start starts a node that is not running, and waits until it serves.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.AwaitServing()
}

// Launch is Start without the wait.
func (n *Node) Launch() {
	n.t.Helper()
	n.Process = Start(n.t, Binary(n.t), n.Options)
}

// AwaitServing waits until the node takes clients.
func (n *Node) AwaitServing() {
	n.t.Helper()
	n.awaitAddress()
}

// Stop sends SIGTERM, and waits until the node has exited without an error.
func (n *Node) Stop() {
	n.t.Helper()
	n.Signal(syscall.SIGTERM)
	require.Zero(n.t, n.Wait(), "the exit code of node %s", n.Name)
}

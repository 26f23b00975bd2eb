package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/test/harness"
)

// A cluster's nodes reach each other through a network that can be cut.
type cluster struct {
	*harness.Cluster
	*network
}

// newCluster starts three nodes. Each setting is a flag, or a variable for the faultHooks.
func newCluster(t *testing.T, settings ...string) cluster {
	c := planCluster(t, settings...)
	c.Start()
	return c
}

func planCluster(t *testing.T, settings ...string) cluster {
	// Most of these tests allow for an election at any time, and their faults are timed for the default.
	setup := harness.Options{Args: []string{fmt.Sprint("--election-timeout=", group.DefaultTimeout)}}
	for _, setting := range settings {
		if strings.HasPrefix(setting, "--") {
			setup.Args = append(setup.Args, setting)
		} else {
			setup.Env = append(setup.Env, setting)
		}
	}
	c := cluster{harness.PlanCluster(t, 3, setup), newNetwork(t)}
	var peers []string
	for _, n := range c.Nodes {
		peers = append(peers, n.Name+"="+c.listenFor(n.Name))
		c.connect(n)
	}
	for _, n := range c.Nodes {
		n.Options.Args[slices.Index(n.Options.Args, "--peers")+1] = strings.Join(peers, ",")
		n.Options.Args = append(n.Options.Args, "--peer-listen", n.PeerAddress)
	}
	return c
}

func (c cluster) join() *harness.Node {
	n := c.Join("--peer-advertise", c.listenFor(string(rune('a'+len(c.Nodes)))))
	c.connect(n)
	return n
}

func (c cluster) others(n *harness.Node) []*harness.Node {
	return slices.DeleteFunc(c.Running(), func(other *harness.Node) bool { return other == n })
}

// remove asks for a node's removal, and does not wait for the node to leave.
func (c cluster) remove(n *harness.Node) {
	// The reply is not checked, because an earlier attempt with an unknown outcome may have succeeded.
	c.insist(c.others(n)[0], "CLUSTER", "REMOVE", n.Name)
}

// awaitWhole waits until the cluster's members are exactly the running nodes, and no replica is moving.
func (c cluster) awaitWhole() {
	c.t.Helper()
	harness.Eventually(c.t, "the running nodes are the members", func() bool {
		running := c.Running()
		return !slices.ContainsFunc(running, func(n *harness.Node) bool {
			members := c.Status(n).Nodes
			return len(members) != len(running) || slices.ContainsFunc(members, func(m command.ClusterNode) bool { return !m.Up || m.Leaving })
		})
	})
	c.AwaitSettled()
}

// awaitService waits until each of these nodes can write to every shard.
func (c cluster) awaitService(nodes ...*harness.Node) {
	c.t.Helper()
	for _, n := range nodes {
		shards := len(c.Status(n).Shards)
		for shard := range shards {
			c.insist(n, "SET", harness.KeyOn(shard, shards, "probe"), "1")
		}
	}
}

// insist repeats a command until its outcome is known. The command must be safe to run twice.
func (c cluster) insist(n *harness.Node, args ...string) (reply harness.Reply) {
	c.t.Helper()
	client := n.Dial(c.t)
	defer client.Close()
	harness.Eventually(c.t, strings.Join(args, " ")+" is answered", func() bool {
		reply = client.Do(args...)
		return !isUndecided(reply)
	})
	return reply
}

// expect checks lines of the form "COMMAND -> start of the reply" on one connection. It repeats a
// command that meets an election, unless the line expects TRYAGAIN.
func (c cluster) expect(n *harness.Node, lines string) {
	c.t.Helper()
	client := n.Dial(c.t)
	defer client.Close()
	for line := range strings.Lines(lines) {
		command, want, isCall := strings.Cut(strings.TrimSpace(line), " -> ")
		if !isCall {
			continue
		}
		var reply harness.Reply
		harness.Eventually(c.t, command+" is executed", func() bool {
			reply = client.Do(strings.Fields(command)...)
			return !isUndecided(reply) || strings.HasPrefix(want, "-TRYAGAIN")
		})
		assert.True(c.t, harness.StartsAs(reply.String(), want), "%s on %s gave %v, not %s", command, n.Name, reply, want)
	}
}

// run runs a subcommand of sluice against a node, and returns its output. It must succeed.
func (c cluster) run(n *harness.Node, args ...string) string {
	c.t.Helper()
	output, code := harness.Run(c.t, harness.Binary(c.t), harness.Options{Args: append(args, "--address", n.Address)})
	require.Zero(c.t, code, "sluice %s: %s", args, output)
	return output
}

// skew sets how far a node's wall clock is ahead of the true time.
func (c cluster) skew(n *harness.Node, by time.Duration) {
	writeFaultFile(c.t, n, skewFile, by.String())
}

// writeFaultFile replaces one of the files that the faultHooks read.
func writeFaultFile(t testing.TB, n *harness.Node, file, content string) {
	path := filepath.Join(n.Options.Dir, file)
	require.NoError(t, os.WriteFile(path+".new", []byte(content), 0o600))
	require.NoError(t, os.Rename(path+".new", path))
}

// self returns a node as it describes itself.
func (c cluster) self(n *harness.Node) command.ClusterNode {
	nodes := c.Status(n).Nodes
	if i := slices.IndexFunc(nodes, func(member command.ClusterNode) bool { return member.Self }); i >= 0 {
		return nodes[i]
	}
	return command.ClusterNode{}
}

// keepOnly removes the other nodes, so that whatever is read afterwards comes from this one's copy.
func (c cluster) keepOnly(kept *harness.Node) {
	for _, n := range c.others(kept) {
		c.remove(n)
		require.Zero(c.t, n.Wait())
	}
}

// wipe kills a node and deletes its data, as if its disk had been replaced.
func (c cluster) wipe(n *harness.Node) {
	n.Kill()
	require.NoError(c.t, os.RemoveAll(dataOf(n)))
	// The member that it once joined through may be gone.
	if i := slices.Index(n.Options.Args, "--join"); i >= 0 {
		n.Options.Args[i+1] = c.Running()[0].PeerAddress
	}
}

func dataOf(n *harness.Node) string { return filepath.Join(n.Options.Dir, "sluice-data") }

// isUndecided reports whether a reply says that the call did not run, or may not have run.
func isUndecided(reply harness.Reply) bool {
	return isError(reply, "TRYAGAIN") || isError(reply, "UNKNOWN")
}

func isError(reply harness.Reply, code string) bool {
	return reply.Kind == harness.Error && strings.HasPrefix(reply.Text, code+" ")
}

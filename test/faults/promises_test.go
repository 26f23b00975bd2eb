package faults

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/test/harness"
)

// hangLimit is far longer than the cluster needs. It only tells a slow reply from a hang.
const hangLimit = 10 * time.Second

func TestWithoutAMajorityClientsGetErrors(t *testing.T) {
	t.Parallel()
	for _, ack := range []string{"majority", "leader"} {
		t.Run(ack, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, "--ack="+ack)
			leader := c.Leader(0)
			client := leader.Dial(t)
			c.cut(isolate(leader.Name))

			cutAt, reply := time.Now(), harness.Reply{}
			for sent := cutAt; reply.Kind != harness.Error; sent = time.Now() {
				if reply = client.Do("INCR", "count"); reply.Kind != harness.Error {
					require.Equal(t, "leader", ack, "a write was acknowledged without a majority")
					require.Less(t, sent.Sub(cutAt), hangLimit, "the leader goes on acknowledging")
				}
			}
			for !isError(reply, "TRYAGAIN") {
				require.True(t, isError(reply, "UNKNOWN"), "got %v", reply)
				reply = client.Do("INCR", "count")
			}
			for _, reply := range client.Pipeline([]string{"GET", "count"}, []string{"RL.TAKE", "never", "0/s"}) {
				assert.True(t, isError(reply, "TRYAGAIN"), "got %v", reply)
			}
			assert.Less(t, time.Since(cutAt), 2*hangLimit)

			// The others have gone on without the isolated leader's last writes, and those must not come back.
			kept := c.insist(c.others(leader)[0], "GET", "count")
			c.heal()
			assert.Equal(t, kept, c.insist(leader, "GET", "count"))
		})
	}
}

// logged returns the bytes in a node's Raft log. Its files are padded with zeros, so it counts what is not.
func logged(t *testing.T, n *harness.Node) (size int) {
	segments, err := filepath.Glob(filepath.Join(dataOf(n), "log", "journal.*"))
	require.NoError(t, err)
	require.NotEmpty(t, segments)
	for _, segment := range segments {
		content, err := os.ReadFile(segment)
		require.NoError(t, err)
		size += len(content) - bytes.Count(content, []byte{0})
	}
	return size
}

func TestAFloodOfDenialsIsNotLogged(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steadyLeaders)
	leader := c.Leader(0)
	take := []string{"RL.TAKE", "flooded", "0/s,burst=1"}
	c.insist(leader, take...)
	// One call at a time, so that each would need an entry of its own.
	const denials = 200
	for _, n := range []*harness.Node{leader, c.others(leader)[0]} {
		before, client := logged(t, leader), n.Dial(t)
		for range denials {
			if reply := client.Do(take...); reply.Kind != harness.Error {
				require.Zero(t, reply.Items[0].Int)
			}
		}
		// An election on a busy machine logs a few entries.
		const entrySize = 64
		assert.Less(t, logged(t, leader)-before, 10*entrySize, "bytes logged for calls to %s", n.Name)
	}
}

func TestAFailoverToASkewedClockKeepsQuotas(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{48 * time.Hour, -48 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			leader := c.Leader(0)
			c.insist(leader, "RL.TAKE", "daily", "1/d", "ID", "first")
			for _, n := range c.others(leader) {
				n.Kill()
				c.skew(n, skew)
				n.Start()
				n.AwaitLog("wall clock differs|wall clocks of a majority")
			}
			c.Leader(0)
			leader.Kill()
			successor := c.Leader(0)

			daily := c.insist(successor, "RL.TAKE", "daily", "1/d")
			assert.Zero(t, daily.Items[0].Int, "the quota was reset")
			assert.InDelta(t, (24 * time.Hour).Milliseconds(), daily.Items[3].Int, float64(time.Hour.Milliseconds()))
			for range 3 {
				harness.Eventually(t, "a limiter refills", func() bool { return c.insist(successor, "RL.TAKE", "brisk", "1/50ms").Items[0].Int == 1 })
			}
		})
	}
}

func TestANodeElectedAsItStartsKeepsQuotas(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	leader := c.Leader(0)
	behind, successor := c.others(leader)[0], c.others(leader)[1]
	c.insist(leader, "SET", "one", "1")
	c.insist(leader, "SET", "two", "2")
	harness.Eventually(t, "all replicas have had the shard's time", func() bool {
		shard := c.Status(leader).Groups()[0]
		return shard.Keys == 2 && !slices.ContainsFunc(shard.Replicas, func(r command.ClusterReplica) bool { return r.Lag > 0 })
	})
	// Only the successor can be elected, because its log is longer. After its restart it has had no
	// leader to take the time from.
	c.cut(isolate(behind.Name))
	c.insist(leader, "RL.TAKE", "daily", "1/d", "ID", "first")
	c.insist(leader, "SET", "more", "entries")
	leader.Kill()
	successor.Kill()
	c.heal()
	c.skew(successor, 48*time.Hour)
	successor.Start()
	assert.Zero(t, c.insist(successor, "RL.TAKE", "daily", "1/d").Items[0].Int, "the quota was reset")
}

func TestARollingRestartShowsNoErrors(t *testing.T) {
	t.Parallel()
	// A busy machine starves no leader for this long, and no failover is quick enough to pass for a handover.
	c := newCluster(t, "--shards=3", "--groups=3", steadyLeaders)
	for range c.Nodes {
		n := c.Leader(0)
		c.insist(n, "FLUSHALL")
		load := c.startWorkload(1, c.others(n)...)
		load.awaitProgress(callsPerKeySet)
		n.Stop()
		load.awaitProgress(callsPerKeySet)
		n.Start()
		c.awaitWhole()
		assert.Empty(t, load.finish())
		assert.Empty(t, load.failures)
	}
}

func TestARestartedNodeNeverDeniesALoadedScript(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	call := []string{"EVALSHA", c.insist(c.Nodes[0], "SCRIPT", "LOAD", "return 7").Text, "0"}
	n := c.Follower(0)
	n.Kill()
	c.cut(firewall(n.Name))
	n.Start()
	reply := n.Dial(t).Do(call...)
	assert.True(t, isError(reply, "TRYAGAIN") || reply.Text == "7", "got %v", reply)
	c.heal()
	assert.Equal(t, "7", c.insist(n, call...).Text)
}

func TestSnapshotsBoundTheLogAndRestoreEverything(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	leader := c.Leader(0)
	absent := c.others(leader)[0]
	absent.Kill()

	// The log may reach back two snapshots, each after 32 MiB, in files of 16 MiB.
	const keys, valueSize, written, bound = 4, 1 << 20, 160 << 20, 128 << 20
	value := func(i int) string { return fmt.Sprint(i, strings.Repeat("v", valueSize)) }
	const writes = written / valueSize
	for i := range writes {
		require.Equal(t, "OK", c.insist(leader, "SET", strconv.Itoa(i%keys), value(i)).Text)
	}
	harness.Eventually(t, "the log has been cut short", func() bool {
		c.insist(leader, "SET", "filler", value(0))
		// The files that are kept for reuse are not counted, since their number depends on how fast the writes came.
		segments, _ := filepath.Glob(filepath.Join(dataOf(leader), "log", "journal.*"))
		var size int64
		for _, segment := range segments {
			size += folderSize(segment)
		}
		return size < bound
	})

	absent.Start()
	harness.Eventually(t, "a snapshot is installed", func() bool { return folderSize(dataOf(absent), "snapshots") > keys*valueSize })
	for _, n := range c.Nodes {
		n.Signal(syscall.SIGTERM)
	}
	for _, n := range c.Nodes {
		require.Zero(t, n.Wait())
	}
	c.Start()
	// What is left is the copy that came from the snapshot.
	c.keepOnly(absent)
	for i := writes - keys; i < writes; i++ {
		assert.True(t, value(i) == c.insist(absent, "GET", strconv.Itoa(i%keys)).Text, "the value of write %d", i)
	}
}

func folderSize(path ...string) (size int64) {
	_ = filepath.WalkDir(filepath.Join(path...), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

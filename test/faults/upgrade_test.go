package faults

import (
	"archive/zip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// The samples of format 1 were made at this time, by nodes with these peer addresses.
var (
	sampleTime  = time.Unix(1798873403, 0)
	samplePeers = []string{"127.0.0.1:9381", "127.0.0.1:9382", "127.0.0.1:9383"}
)

const samples = "testdata/format1"

var samplePeersInUse sync.Mutex

// planSampleCluster returns three nodes that have the folders of a six-group cluster of format 1.
func planSampleCluster(t *testing.T) cluster {
	// The folders fix the peer addresses, so tests have to take turns. Those of this process wait for
	// as long as it takes, and the UDP port keeps other processes out.
	samplePeersInUse.Lock()
	t.Cleanup(samplePeersInUse.Unlock)
	harness.Eventually(t, "the sample's addresses are free", func() bool {
		claim, err := net.ListenPacket("udp", samplePeers[0])
		if err == nil {
			t.Cleanup(func() { _ = claim.Close() })
		}
		return err == nil
	})
	archive, err := zip.OpenReader(filepath.Join(samples, "cluster.zip"))
	require.NoError(t, err)
	defer func() { _ = archive.Close() }()
	c := cluster{harness.PlanCluster(t, len(samplePeers), harness.Options{}), newNetwork(t)}
	for i, n := range c.Nodes {
		n.PeerAddress = samplePeers[i]
		n.Options.Args[slices.Index(n.Options.Args, "--peers")+1] = "a=" + samplePeers[0] + ",b=" + samplePeers[1] + ",c=" + samplePeers[2]
		folder, err := fs.Sub(archive, n.Name)
		require.NoError(t, errors.Join(err, os.CopyFS(dataOf(n), folder)))
		padLogs(t, dataOf(n))
	}
	return c
}

// padLogs gives the log files back the zeros at their ends, which the archive leaves out.
func padLogs(t *testing.T, dir string) {
	const allocated = 16 << 20
	logs, err := filepath.Glob(filepath.Join(dir, "*", "log", "*.wal"))
	require.NoError(t, err)
	for _, path := range logs {
		require.NoError(t, os.Truncate(path, max(allocated, folderSize(path))))
	}
}

func (c cluster) goBackTo(at time.Time) {
	for _, n := range c.Nodes {
		c.skew(n, time.Until(at))
	}
}

func (c cluster) holdsTheSample(n *harness.Node) {
	c.t.Helper()
	checks, err := os.ReadFile(filepath.Join(samples, "check.txt"))
	require.NoError(c.t, err)
	c.expect(n, string(checks))
}

// killDuringUpgrades kills a node later and later in its start, until it gets as far as serving.
func (c cluster) killDuringUpgrades(n *harness.Node) {
	for delay := time.Millisecond; n.Process == nil || !strings.Contains(n.Log(), "msg=serving"); delay = delay * 3 / 2 {
		c.goBackTo(sampleTime)
		n.Launch()
		require.NotNil(c.t, n.AwaitLog("upgrading the folder|listening for peers"), "the node exited")
		time.Sleep(delay)
		require.False(c.t, n.Exited(), "the node exited")
		n.Kill()
		require.NotContains(c.t, n.Log(), "damaged")
	}
}

func TestAClusterOfFormat1IsUpgradedThroughKillsAndBecomesOneGroup(t *testing.T) {
	t.Parallel()
	c := planSampleCluster(t)
	a, b, behind := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	c.killDuringUpgrades(a)
	// Of the two nodes that start, only a has the last changes, so any loss in its upgrade would show.
	c.goBackTo(sampleTime)
	began := time.Now()
	a.Start()
	behind.Start()
	c.holdsTheSample(behind)
	assert.Len(t, c.Status(a).Groups(), 6)
	former, _ := filepath.Glob(filepath.Join(dataOf(a), "*", "log"))
	assert.Empty(t, former, "the folders of format 1 are deleted")

	b.Start()
	a.Kill()
	c.holdsTheSample(b)

	backup := filepath.Join(t.TempDir(), "backup")
	c.SpreadLeaders()
	c.run(b, "backup", backup)
	single := planCluster(t, harness.SteadyLeaders)
	single.goBackTo(sampleTime.Add(time.Since(began) + time.Second))
	single.Start()
	single.run(single.Nodes[0], "restore", backup)
	single.holdsTheSample(single.Follower(0))
	single.expect(single.Follower(0), "MSET early 1 late 2 bucket 3 -> +OK")
}

func TestABackupOfFormat1IsRestored(t *testing.T) {
	t.Parallel()
	c := planCluster(t, harness.SteadyLeaders)
	c.goBackTo(sampleTime)
	c.Start()
	backup, err := filepath.Abs(filepath.Join(samples, "backup"))
	require.NoError(t, err)
	c.run(c.Follower(0), "restore", backup)
	c.holdsTheSample(c.Leader(0))
}

func TestALoneNodesFolderFoundsACluster(t *testing.T) {
	t.Parallel()
	c := cluster{harness.PlanCluster(t, 1, harness.Options{}), newNetwork(t)}
	founder := c.Nodes[0]
	require.NoError(t, os.CopyFS(dataOf(founder), os.DirFS("../../shard/testdata/format1/data")))
	founding := founder.Options.Args
	founder.Options.Args = []string{"serve", "--listen=127.0.0.1:0"}
	founder.Start()
	c.expect(founder, "RL.TAKE spent 0/s,burst=3 COST 3 -> [1 3 0\nSELECT 5 -> +OK\nSET elsewhere v -> +OK")
	founder.Kill()

	founder.Options.Args = append(slices.Clone(founding[:len(founding)-1]), "a="+founder.PeerAddress+",b=127.0.0.1:1")
	founder.Launch()
	assert.NotZero(t, founder.Wait())
	assert.Contains(t, founder.Log(), "name only this node in --peers")

	founder.Options.Args = founding
	c.killDuringUpgrades(founder)
	founder.Start()
	c.Join()
	c.Join()
	c.awaitWhole()
	assert.NoFileExists(t, filepath.Join(dataOf(founder), "snapshot"))
	// What is left are the copies of those that joined.
	founder.Kill()
	c.expect(c.Nodes[1], `
		RL.TAKE spent 0/s,burst=3 -> [0 3 0
		RL.PEEK never 0/s,burst=5 -> [1 5 3
		RL.PEEK banned 100/h -> [0 100 0 -1 -1]
		MGET string counter -> ["value" "42"]
		LRANGE large-list 0 -1 -> ["x" "z" "y" "b" "c"]
		EVALSHA 930269f31393d0be681588b6ab08dccee7d6bb67 0 -> 1
		SELECT 5 -> +OK
		GET elsewhere -> "v"`)
}

// firstReleaseMessage is how a node of the first release frames what it says to a peer.
func firstReleaseMessage(body string) string {
	return string(binary.BigEndian.AppendUint16([]byte("sluice-peer/1\n"), uint16(len(body)))) + body
}

func TestNodesOfTheFirstReleaseAreRefusedBothWays(t *testing.T) {
	t.Parallel()
	const advice = "cannot work together (peer protocols 1 and "
	old, address := harness.Listen(t), harness.LastingAddress(t)
	n := harness.Start(t, harness.Binary(t), harness.Options{
		Args: []string{"serve", "--node=new", "--listen=127.0.0.1:0", "--peer-listen", address, "--join", old.Addr().String()},
	})
	called, err := old.Accept()
	require.NoError(t, err)
	harness.NewClient(t, called).Write(firstReleaseMessage(`"unknown purpose"`))
	require.NotNil(t, n.AwaitLog(`level=ERROR msg="refusing a peer".*`+regexp.QuoteMeta(advice)))

	caller := harness.Dial(t, address)
	caller.Write(firstReleaseMessage(`{"Purpose":"greeting","Cluster":"","From":"","To":"","Group":0}`))
	answer, err := io.ReadAll(caller.Conn)
	require.NoError(t, err)
	// The first release reads a bare string, and logs it.
	var refusal string
	require.NoError(t, json.Unmarshal(answer[len(firstReleaseMessage("")):], &refusal))
	assert.Contains(t, refusal, advice)
}

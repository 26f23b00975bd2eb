package faults

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/test/harness"
)

const firstSegment = "log/journal.0000000000"

// A harm damages a file at an offset.
type harm func(file *os.File, offset int64) error

func flipBit(file *os.File, offset int64) error {
	var content [1]byte
	_, err := file.ReadAt(content[:], offset)
	if content[0] ^= 1 << (offset % 8); err == nil {
		_, err = file.WriteAt(content[:], offset)
	}
	return err
}

func zeroSector(file *os.File, offset int64) error {
	const size = 512
	_, err := file.WriteAt(make([]byte, size), offset/size*size)
	return err
}

func cutShort(file *os.File, offset int64) error { return file.Truncate(offset) }
func lose(file *os.File, _ int64) error          { return os.Remove(file.Name()) }

// damage harms one of a node's files, at a fraction of the way through its content.
func damage(t *testing.T, n *harness.Node, name string, apply harm, at float64) {
	path := filepath.Join(dataOf(n), name)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	require.NoError(t, apply(file, int64(at*float64(len(bytes.TrimRight(content, "\x00"))))))
	require.NoError(t, file.Close())
}

func awaitDamage(t *testing.T, n *harness.Node, name string) {
	t.Helper()
	require.NotNil(t, n.AwaitLog(`level=ERROR msg="this node's data is damaged.*`+regexp.QuoteMeta(name)+" is bad"))
}

// exhaust spends the whole quota of new keys, one call at a time, and returns the checks that they stay so.
func (c cluster) exhaust(n *harness.Node, prefix string, keys int) (checks string) {
	for i := range keys {
		key := fmt.Sprint(prefix, i)
		require.EqualValues(c.t, 1, c.insist(n, "RL.TAKE", key, "1/366d", "ID", "only").Items[0].Int)
		checks += "RL.TAKE " + key + " 1/366d -> [0 1 0\n"
	}
	return checks
}

// The one other node that is up has missed the charges, and needs just the damaged node's vote.
func TestADamagedNodeNeitherVotesNorLeadsAndThenRefills(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	stale, absent, damaged := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	stale.Kill()
	checks := c.exhaust(absent, "key", 20)
	absent.Kill()
	damaged.Kill()
	damage(t, damaged, firstSegment, zeroSector, 0.9)
	before := folderSize(dataOf(damaged))

	damaged.Launch()
	awaitDamage(t, damaged, firstSegment)
	stale.Start()
	c.expect(stale, "RL.TAKE key19 1/366d -> -TRYAGAIN")
	assert.Equal(t, before, folderSize(dataOf(damaged)), "nothing is touched while the others cannot do without it")

	absent.Start()
	damaged.AwaitServing()
	c.awaitWhole()
	assert.FileExists(t, filepath.Join(dataOf(damaged), "damaged", firstSegment))
	c.keepOnly(damaged)
	c.expect(damaged, checks)
}

// The leader reads the entry only when a follower that was down needs it.
func TestDamageThatALeaderFindsWhileItRunsDoesNotSpread(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steadyLeaders)
	leader := c.Leader(0)
	behind, id := c.others(leader)[0], c.self(leader).ID
	behind.Kill()
	// The entry is past the first message that waits for that follower, and too old to be in memory.
	checks := c.exhaust(leader, "key", 600)
	content, err := os.ReadFile(filepath.Join(dataOf(leader), firstSegment))
	require.NoError(t, err)
	offset := int64(strings.Index(string(content), "key300"))
	damage(t, leader, firstSegment, func(file *os.File, _ int64) error { return flipBit(file, offset) }, 0)

	behind.Start()
	awaitDamage(t, leader, firstSegment)
	c.expect(behind, checks)
	harness.Eventually(t, "the node is a new member", func() bool { return c.self(leader).ID != id && c.self(leader).ID != "" })
	c.awaitWhole()
	c.keepOnly(leader)
	c.expect(leader, checks)
}

func TestADamagedNodeWithNoOtherCopySaysSoAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := cluster{harness.NewCluster(t, 1), newNetwork(t)}
	n := c.Nodes[0]
	c.exhaust(n, "key", 5)
	n.Kill()
	damage(t, n, firstSegment, cutShort, 0.99)
	before := folderSize(dataOf(n))
	n.Launch()
	assert.NotZero(t, n.Wait())
	assert.Regexp(t, firstSegment+" is bad.*sluice restore", n.Log())
	assert.Equal(t, before, folderSize(dataOf(n)))
}

// The node that missed the charges could be elected with the old copy's vote, but has seen the later log.
func TestANodeOnAnOldCopyOfItsFolderDoesNotVoteAndThenRefills(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	stale, absent, restored := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	id, oldCopy := c.self(restored).ID, t.TempDir()
	restored.Kill()
	require.NoError(t, os.CopyFS(oldCopy, os.DirFS(dataOf(restored))))
	restored.Start()
	// With one node down, whatever is acknowledged is on the disks of both others.
	absent.Kill()
	checks := c.exhaust(stale, "early", 5)
	c.awaitSeen(stale, restored)
	stale.Stop()
	absent.Start()
	checks += c.exhaust(absent, "late", 5)
	absent.Kill()
	restored.Kill()
	require.NoError(t, errors.Join(os.RemoveAll(dataOf(restored)), os.CopyFS(dataOf(restored), os.DirFS(oldCopy))))

	const verdict = `this node's data is damaged.*it is an old copy`
	restored.Launch()
	stale.Start()
	require.NotNil(t, restored.AwaitLog(verdict))
	c.expect(stale, "RL.TAKE late4 1/366d -> -TRYAGAIN")

	// It remembers that, even while no peer is there to tell it.
	stale.Kill()
	restored.Kill()
	restored.Launch()
	require.NotNil(t, restored.AwaitLog(verdict))

	c.Start()
	c.awaitWhole()
	assert.NotEqual(t, id, c.self(restored).ID)
	c.keepOnly(restored)
	c.expect(restored, checks)
}

// awaitSeen waits until one node has a report of another that is from after the call.
func (c cluster) awaitSeen(observer, n *harness.Node) {
	since := time.Now().UnixMilli()
	harness.Eventually(c.t, "a new report has arrived", func() bool {
		return slices.ContainsFunc(c.Status(observer).Nodes, func(seen command.ClusterNode) bool {
			return seen.Name == n.Name && seen.CountedAtMillis > since
		})
	})
}

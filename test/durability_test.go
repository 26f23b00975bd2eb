package test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// A counter is a number that one client increments. It may be kept in several keys, which must change together.
type counter struct {
	// increment is the encoded requests that add one to the number.
	increment string
	// read returns the number as each key has it.
	read func(c *harness.Client) []int64
	// acknowledged is what the client knows the number to have reached.
	acknowledged atomic.Int64
}

func requests(lines ...string) (encoded string) {
	for _, line := range lines {
		encoded += harness.Encode(strings.Fields(line)...)
	}
	return encoded
}

func usage(c *harness.Client, key, rule string) int64 {
	decision := c.Do("RL.PEEK", key, rule).Items
	return decision[1].Int - decision[2].Int
}

func valueOf(c *harness.Client, key string) int64 { return c.Do("INCRBY", key, "0").Int }

// These rules restore nothing while a test runs.
const lastingBucket, lastingLog = "0/s,burst=1000000000", "log:1000000000/366d"

func newCounters() []*counter {
	return []*counter{
		{
			increment: requests("RL.TAKE quota " + lastingBucket),
			read:      func(c *harness.Client) []int64 { return []int64{usage(c, "quota", lastingBucket)} },
		},
		{
			increment: requests("RL.TAKEALL user " + lastingLog + " 1 tenant " + lastingBucket + " 1"),
			read: func(c *harness.Client) []int64 {
				return []int64{usage(c, "user", lastingLog), usage(c, "tenant", lastingBucket)}
			},
		},
		{
			increment: requests("MULTI", "INCR a", "INCR b", "RPUSH c item", "INCR d", "EXEC"),
			read: func(c *harness.Client) []int64 {
				return []int64{valueOf(c, "a"), valueOf(c, "b"), c.Do("LLEN", "c").Int, valueOf(c, "d")}
			},
		},
		{
			increment: harness.Encode("EVAL", "for _, key in ipairs(KEYS) do redis.call('INCR', key) end", "3", "e", "f", "g"),
			read:      func(c *harness.Client) []int64 { return []int64{valueOf(c, "e"), valueOf(c, "f"), valueOf(c, "g")} },
		},
	}
}

// incrementUntilCutOff returns when the connection ends or a reply is an error.
func (n *counter) incrementUntilCutOff(c *harness.Client) (last harness.Reply) {
	for c.TryWrite(n.increment) == nil {
		for range strings.Count("\n"+n.increment, "\n*") {
			var err error
			if last, err = c.TryReceive(); err != nil || last.Kind == harness.Error {
				return last
			}
		}
		n.acknowledged.Add(1)
	}
	return last
}

// check compares the keys with what was acknowledged. The one call that was under way may have run too.
func (n *counter) check(t *testing.T, c *harness.Client) {
	t.Helper()
	numbers, acknowledged := n.read(c), n.acknowledged.Load()
	require.Contains(t, []int64{acknowledged, acknowledged + 1}, numbers[0], "%q", n.increment)
	for _, number := range numbers {
		require.Equal(t, numbers[0], number, "%q was torn: %v", n.increment, numbers)
	}
	n.acknowledged.Store(numbers[0])
}

// ballast fills the journal quickly, and gives a snapshot 8 MiB to write.
func ballast(number int) string {
	return harness.Encode("SET", fmt.Sprint("ballast", number%32), strings.Repeat("x", 256<<10))
}

func isSnapshotting(dir string) bool {
	parts, _ := filepath.Glob(filepath.Join(dir, "snapshot.*.part"))
	return len(parts) > 0
}

// killUnderLoad kills the node once all counters have risen and await has returned.
func killUnderLoad(t *testing.T, node *harness.Process, counters []*counter, await func()) {
	var load sync.WaitGroup
	defer load.Wait()
	defer node.Kill()
	for _, counter := range counters {
		c, before := node.Dial(t), counter.acknowledged.Load()
		load.Go(func() { assert.NotEqual(t, harness.Error, counter.incrementUntilCutOff(c).Kind) })
		harness.Eventually(t, "a counter rises", func() bool { return counter.acknowledged.Load() > before })
	}
	c := node.Dial(t)
	load.Go(func() {
		for number := 0; c.TryWrite(ballast(number)) == nil; number++ {
			_, _ = c.TryReceive()
		}
	})
	await()
}

func TestKillsLoseNothingAcknowledgedAndTearNothing(t *testing.T) {
	const kills, killsInSnapshots, mostKills = 8, 2, 100
	for _, syncAlways := range []string{"--sync-always=false", "--sync-always"} {
		t.Run(syncAlways, func(t *testing.T) {
			dir, counters, random := t.TempDir(), newCounters(), rand.New(rand.NewPCG(1, 0))
			for round, inSnapshots := 0, 0; ; round++ {
				node := harness.Sluice(t, "--dir", dir, syncAlways, "--shards", strconv.Itoa(1+random.IntN(9)))
				for _, counter := range counters {
					counter.check(t, node.Dial(t))
				}
				if round >= kills && inSnapshots >= killsInSnapshots {
					return
				}
				require.Less(t, round, mostKills, "too few kills came during a snapshot")
				killUnderLoad(t, node, counters, func() {
					if round%3 == 2 {
						harness.Eventually(t, "a snapshot begins", func() bool { return isSnapshotting(dir) })
					} else {
						time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
					}
				})
				if isSnapshotting(dir) {
					inSnapshots++
				}
			}
		})
	}
}

func TestDowntimeCountsAsTime(t *testing.T) {
	const downtime, hour = 300, 3_600_000
	node := harness.Sluice(t)
	c := node.Dial(t)
	c.Do("SET", "brief", "1", "PX", strconv.Itoa(downtime/2))
	c.Do("RL.TAKE", "refilled", fmt.Sprintf("1/%dms", downtime/2))
	c.Do("RL.TAKE", "spent", "1/h", "ID", "call")
	c.Do("RL.BLOCK", "blocked", strconv.Itoa(hour))
	node.Kill()
	time.Sleep(downtime * time.Millisecond)

	c = harness.SluiceWith(t, harness.Options{Dir: node.Dir}).Dial(t)
	assert.Zero(t, c.Do("EXISTS", "brief", "refilled").Int)
	for _, key := range []string{"spent", "blocked"} {
		wait := c.Do("RL.TAKE", key, "1/h").Items[3].Int
		assert.Positive(t, wait, key)
		assert.LessOrEqual(t, wait, int64(hour-downtime+1), key)
	}
	assert.EqualValues(t, 1, c.Do("RL.TAKE", "spent", "1/h", "ID", "call").Items[0].Int, "a repeat is granted")
}

func TestLoadedScriptsOutliveKillsAndSnapshots(t *testing.T) {
	node := harness.Sluice(t)
	c := node.Dial(t)
	restart := func() {
		node.Kill()
		node = harness.SluiceWith(t, harness.Options{Dir: node.Dir})
		c = node.Dial(t)
	}
	scanned := c.Do("SCRIPT", "LOAD", "return 1").Text
	c.Do("BGSAVE")
	harness.Eventually(t, "a snapshot is taken", func() bool { return c.Info("snapshots_taken") > 0 })
	journaled := c.Do("SCRIPT", "LOAD", "return 2").Text
	restart()
	assert.Equal(t, "1", c.Do("EVALSHA", scanned, "0").String())
	assert.Equal(t, "2", c.Do("EVALSHA", journaled, "0").String())

	c.Do("SCRIPT", "FLUSH")
	restart()
	assert.Equal(t, "[0 0]", c.Do("SCRIPT", "EXISTS", scanned, journaled).String())
}

func TestEphemeralWritesNoFile(t *testing.T) {
	node := harness.Sluice(t, "--ephemeral")
	node.Dial(t).Do("SET", "k", "v")
	assert.Empty(t, folderContents(t, node.Dir))
}

func folderContents(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	contents := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		contents[entry.Name()] = string(content)
	}
	return contents
}

func refusedStart(t *testing.T, dir string) (output string) {
	t.Helper()
	output, code := harness.Run(t, harness.Binary(t), harness.Options{Args: []string{"serve", "--listen", "127.0.0.1:0", "--dir", dir}})
	assert.Equal(t, 1, code, output)
	return output
}

func TestASecondProcessIsRefused(t *testing.T) {
	dir := t.TempDir()
	first := harness.Sluice(t, "--dir", dir)
	assert.Contains(t, refusedStart(t, dir), dir+" is in use by another Sluice process")
	assert.Equal(t, "+OK", first.Dial(t).Do("SET", "k", "v").String())
}

// The journal's own tests try every byte. These try what the operator sees.
func TestDamageStopsStartUpAndChangesNothing(t *testing.T) {
	const segment = "journal.0000000000"
	sound := t.TempDir()
	node := harness.Sluice(t, "--dir", sound)
	node.Dial(t).Do("SET", "k", "v")
	node.Signal(syscall.SIGTERM)
	require.Zero(t, node.Wait())

	edited := func(file string, edit func(content []byte) []byte) (dir string) {
		dir = t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(sound)))
		path := filepath.Join(dir, file)
		require.NoError(t, os.Remove(path))
		if content := edit([]byte(folderContents(t, sound)[file])); content != nil {
			require.NoError(t, os.WriteFile(path, content, 0o600))
		}
		return dir
	}
	for _, damage := range []struct {
		name, advice string
		edit         func(content []byte) []byte
	}{
		{"truncated", "sluice restore", func(content []byte) []byte { return content[:len(content)-1] }},
		{"flipped", "sluice restore", func(content []byte) []byte { content[len(content)-1] ^= 1; return content }},
		{"missing", "sluice restore", func([]byte) []byte { return nil }},
		{"newer", "Run the version", func(content []byte) []byte { content[len("SLUICE?")]++; return content }},
	} {
		for _, file := range []string{"snapshot", segment} {
			dir := edited(file, damage.edit)
			before, output := folderContents(t, dir), refusedStart(t, dir)
			assert.Contains(t, output, filepath.Join(dir, file), damage.name)
			assert.Contains(t, output, damage.advice, damage.name)
			assert.Equal(t, before, folderContents(t, dir), damage.name)
		}
	}
	torn := edited(segment, func(content []byte) []byte { return append(content, "the start of a frame that was torn"...) })
	assert.Equal(t, "v", harness.Sluice(t, "--dir", torn).Dial(t).Do("GET", "k").Text)
}

func TestTheFolderStaysPrivateAndBounded(t *testing.T) {
	// It has room for two snapshots, and for the journal between them in whole segments.
	const snapshots, mostBytes = 6, 2*(9<<20) + 6*(17<<20)
	dir := filepath.Join(t.TempDir(), "data")
	c := harness.Sluice(t, "--dir", dir).Dial(t)
	for number := 0; c.Info("snapshots_taken") < snapshots; number++ {
		c.Write(ballast(number))
		require.Equal(t, "+OK", c.Receive().String())
		harness.Eventually(t, "the snapshot ends", func() bool { return c.Info("journal_bytes") < 48<<20 })
	}
	var size int64
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
			assert.Zero(t, info.Mode().Perm()&0o077, path)
		} else if !os.IsNotExist(err) {
			return err
		}
		return nil
	}))
	assert.Less(t, size, int64(mostBytes))
}

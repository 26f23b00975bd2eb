package test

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

	"github.com/sluicedb/sluice/shard/frame"
	"github.com/sluicedb/sluice/test/harness"
)

func runOn(t *testing.T, node *harness.Process, args ...string) (output string, exitCode int) {
	t.Helper()
	output, exitCode = harness.Run(t, harness.Binary(t), harness.Options{Args: append(args, "--address", node.Address)})
	assert.NotContains(t, output, secret)
	return output, exitCode
}

func succeedsOn(t *testing.T, node *harness.Process, args ...string) string {
	t.Helper()
	output, code := runOn(t, node, args...)
	require.Zero(t, code, output)
	return output
}

func failsOn(t *testing.T, node *harness.Process, cause string, args ...string) {
	t.Helper()
	output, code := runOn(t, node, args...)
	assert.NotZero(t, code, output)
	assert.Contains(t, output, cause)
}

func backUp(t *testing.T, node *harness.Process, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup")
	succeedsOn(t, node, append([]string{"backup", path}, flags...)...)
	return path
}

// fillWithEveryType makes small and large values, with and without a TTL.
func fillWithEveryType(c *harness.Client) {
	for db, size := range map[string]int{"0": 3, "2": 1024, "15": 5000} {
		commands := [][]string{{"SELECT", db}, {"SET", "\x00\xff\r\n", ""}, {"SET", "", "no name"}}
		for _, name := range []string{"lasting", "expiring"} {
			hash, set, list, sorted := []string{"HSET", name + ":hash"}, []string{"SADD", name + ":set"}, []string{"RPUSH", name + ":list"}, []string{"ZADD", name + ":zset", "-inf", "least"}
			for i := range size {
				item := fmt.Sprint("item", i)
				hash, set, list = append(hash, item, strings.Repeat("v", i%2000)), append(set, item), append(list, item)
				sorted = append(sorted, fmt.Sprint(float64(i)/3), item)
			}
			for _, command := range [][]string{hash, set, list, sorted, {"SET", name + ":string", strings.Repeat("text", 16*size)}} {
				commands = append(commands, command)
				if name == "expiring" {
					commands = append(commands, []string{"EXPIRE", command[1], "86400"})
				}
			}
		}
		c.Pipeline(commands...)
	}
	say(c, "SELECT 0")
}

func assertSameKeys(t *testing.T, want, got *harness.Client, slack time.Duration) {
	t.Helper()
	reads := map[string][]string{"string": {"GET"}, "hash": {"HGETALL"}, "set": {"SMEMBERS"}, "list": {"LRANGE", "0", "-1"}, "zset": {"ZRANGE", "0", "-1", "WITHSCORES"}}
	contents := func(c *harness.Client, key string) (items []string) {
		kind := c.Do("TYPE", key).Text
		require.Contains(t, reads, kind, key)
		reply, width := c.Do(slices.Insert(slices.Clone(reads[kind]), 1, key)...), 1
		if kind == "hash" {
			width = 2
		}
		for item := range slices.Chunk(reply.Items, width) {
			items = append(items, fmt.Sprint(item))
		}
		if kind == "hash" || kind == "set" {
			slices.Sort(items)
		}
		return append(items, kind, reply.Text)
	}
	for db := range 16 {
		answersLikeRedis(t, want, got, fmt.Sprintf("SELECT %d; DBSIZE", db))
		for _, key := range want.Do("KEYS", "*").Items {
			assert.True(t, slices.Equal(contents(want, key.Text), contents(got, key.Text)), "%q in database %d", key.Text, db)
			assert.InDelta(t, want.Do("PEXPIRETIME", key.Text).Int, got.Do("PEXPIRETIME", key.Text).Int, float64(slack.Milliseconds()), key.Text)
		}
	}
}

func TestABackupRestoresEveryTypeUnderOtherShardsAndLasts(t *testing.T) {
	t.Parallel()
	source, target := harness.Sluice(t, "--shards=8"), harness.Sluice(t, "--shards=3")
	fillWithEveryType(source.Dial(t))
	path := backUp(t, source)
	about, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), about.Mode())
	assert.Contains(t, succeedsOn(t, target, "restore", path), "restored 36 keys in")
	target.Kill()
	assertSameKeys(t, source.Dial(t), harness.SluiceWith(t, harness.Options{Dir: target.Dir}).Dial(t), 0)
}

func TestABackupKeepsUsageBlocksAndIDs(t *testing.T) {
	t.Parallel()
	source, target := harness.Sluice(t), harness.Sluice(t)
	c := source.Dial(t)
	converse(t, c, `
		RL.TAKE bucket 10/366d COST 4 ID first -> [1 10 6
		RL.TAKE log log:10/366d COST 9 -> [1 10 1
		RL.ACQUIRE slots 1 86400000 holder -> [1`)
	require.NotEqual(t, harness.Error, c.Do("RL.BLOCK", "blocked", "86400000").Kind)
	succeedsOn(t, target, "restore", backUp(t, source))
	converse(t, target.Dial(t), `
		RL.TAKE bucket 10/366d COST 4 ID first -> [1 10 6
		RL.TAKE bucket 10/366d -> [1 10 5
		RL.TAKE log log:10/366d COST 2 -> [0 10 1
		RL.ACQUIRE slots 1 86400000 other -> [0
		RL.TAKE blocked 10/s -> [0`)
}

func TestABackupKeepsLoadedScripts(t *testing.T) {
	t.Parallel()
	source, target := harness.Sluice(t), harness.Sluice(t)
	sha := source.Dial(t).Do("SCRIPT", "LOAD", "return 42").Text
	succeedsOn(t, target, "restore", backUp(t, source))
	assert.Equal(t, "42", say(target.Dial(t), "EVALSHA "+sha+" 0"))
}

func TestTheLargestStringIsRestored(t *testing.T) {
	t.Parallel()
	source, target := harness.Sluice(t, "--ephemeral"), harness.Sluice(t, "--ephemeral")
	c, half := source.Dial(t), strings.Repeat("01234567", 2<<20)
	require.EqualValues(t, 32<<20, c.Pipeline([]string{"SELECT", "4"}, []string{"SET", "k", half, "EX", "86400"}, []string{"APPEND", "k", half})[2].Int)
	succeedsOn(t, target, "restore", backUp(t, source))
	assertSameKeys(t, c, target.Dial(t), 0)
}

func TestABackupUnderLoadIsOfOneInstant(t *testing.T) {
	t.Parallel()
	source, target := harness.SluiceWith(t, severalLoops), harness.Sluice(t)
	// These make the backup take many steps.
	ballast := []string{"MSET"}
	for i := range 20_000 {
		ballast = append(ballast, fmt.Sprint(i), strings.Repeat("v", 400))
	}
	c, restored := source.Dial(t), target.Dial(t)
	c.Do(ballast...)
	defer keepBusy(harness.NewCrowd(t, source.Address, 4), func(c *harness.Client, round int) {
		moveMoney(c, round)
		c.Pipeline([]string{"MULTI"}, []string{"RPUSH", "queue", fmt.Sprint(round)}, []string{"INCR", "pushes"}, []string{"EXEC"})
	})()
	harness.Eventually(t, "the list is large", func() bool { return c.Do("LLEN", "queue").Int > 1000 })
	for range 3 {
		before := c.Do("LLEN", "queue").Int
		succeedsOn(t, target, "restore", "--replace", backUp(t, source))
		assert.Zero(t, balance(restored))
		assert.Equal(t, say(restored, "INCRBY pushes 0"), say(restored, "LLEN queue"))
		assert.GreaterOrEqual(t, restored.Do("LLEN", "queue").Int, before)
		assert.Equal(t, "20003", fmt.Sprint(restored.Do("DBSIZE").Int-accounts))
	}
}

func TestNothingIsOverwrittenUnasked(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(t *testing.T) (*harness.Process, func() []string){
		"restore": func(t *testing.T) (*harness.Process, func() []string) {
			source := harness.Sluice(t)
			return source, func() []string { return []string{"restore", backUp(t, source)} }
		},
		"import": func(t *testing.T) (*harness.Process, func() []string) {
			source := harness.Redis(t)
			return source, func() []string { return []string{"import", "--from", "redis://" + source.Address} }
		},
	} {
		t.Run(name, func(t *testing.T) {
			source, command := prepare(t)
			say(source.Dial(t), "RPUSH both new")
			args, target := command(), harness.Sluice(t)
			c := target.Dial(t)
			say(c, "MSET both old own old")
			failsOn(t, target, "already has 2 keys", args...)
			failsOn(t, target, "can't be used together", append(args, "--merge", "--replace")...)
			converse(t, c, `GET both -> "old"`)
			succeedsOn(t, target, append(args, "--merge")...)
			converse(t, c, "LRANGE both 0 -1 -> [\"new\"]\nEXISTS own -> 1")
			succeedsOn(t, target, append(args, "--replace")...)
			converse(t, c, `KEYS * -> ["both"]`)
		})
	}
	node, path := harness.Sluice(t), fileWith(t, "precious")
	failsOn(t, node, "use --overwrite", "backup", path)
	failsOn(t, node, "not a regular file", "backup", "--overwrite", t.TempDir())
	succeedsOn(t, node, "backup", "--overwrite", path)
	assert.Contains(t, succeedsOn(t, node, "restore", path), "restored 0 keys")
}

func emptyBackupAt(t *testing.T, at time.Time) string {
	path := filepath.Join(t.TempDir(), "backup")
	image, err := frame.CreateImage(path, frame.Header{Type: frame.Backup})
	require.NoError(t, err)
	defer image.Close()
	require.NoError(t, image.Publish(at.UnixMilli()))
	return path
}

func TestAnUnusableBackupLeavesTheNodeAlone(t *testing.T) {
	t.Parallel()
	source, target := harness.Sluice(t), harness.Sluice(t, "--max-memory=1MiB")
	source.Dial(t).Do("SET", "k", strings.Repeat("v", 2<<20))
	c, path := target.Dial(t), backUp(t, source)
	say(c, "SET own 1")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	for file, cause := range map[string]string{
		path:      "--max-memory is 1.0 MiB",
		"missing": "no such file",
		fileWith(t, "REDIS0012"+strings.Repeat("x", 50)):                 "another kind of file",
		fileWith(t, string(content[:len(content)-frame.Overhead])):       "cut short",
		fileWith(t, strings.Replace(string(content), "vvvv", "vwvv", 1)): "damaged",
	} {
		failsOn(t, target, cause, "restore", "--replace", file)
	}
	converse(t, c, `KEYS * -> ["own"]`)
}

func TestRestoreWaitsForAClockThatIsALittleBehind(t *testing.T) {
	t.Parallel()
	node, taken := harness.Sluice(t), time.Now().Add(time.Second).Truncate(time.Millisecond)
	succeedsOn(t, node, "restore", emptyBackupAt(t, taken))
	assert.GreaterOrEqual(t, node.Dial(t).Do("TIME").Items[0].Text, fmt.Sprint(taken.Unix()))
}

func TestTheToolsLogInOverTLS(t *testing.T) {
	t.Parallel()
	server, client := newIdentity(t), newIdentity(t)
	node := harness.Sluice(t, "--users-file", fileWith(t, usersFile), "--tls-cert", server.cert, "--tls-key", server.key, "--tls-client-ca", client.cert)
	path := filepath.Join(t.TempDir(), "backup")
	as := func(user, password string) []string {
		return []string{"--tls-ca", server.cert, "--tls-client-cert", client.cert, "--tls-client-key", client.key, "--user", user, "--password-file", fileWith(t, password)}
	}
	backup := []string{"backup", path}
	failsOn(t, node, "does it expect TLS?", backup...)
	failsOn(t, node, "unknown authority", append(backup, "--tls")...)
	failsOn(t, node, "it needs a password", append(backup, as("", "")[:6]...)...)
	failsOn(t, node, "WRONGPASS", append(backup, as("ops", secret)...)...)
	failsOn(t, node, "NOPERM", append(backup, as("web", "web-s3cr3t")...)...)
	left, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Empty(t, left)
	backUp(t, node, as("ops", "ops-s3cr3t")...)
}

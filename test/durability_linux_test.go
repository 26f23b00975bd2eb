package test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/sluicedb/sluice/test/harness"
)

// surviveFullDisk has a node write until its disk is full, gives it room again, and crashes it.
func surviveFullDisk(t *testing.T, dir, cause string, fill, free func(node *harness.Process)) {
	counters := newCounters()
	for _, syncAlways := range []string{"--sync-always=false", "--sync-always"} {
		node := harness.Sluice(t, "--dir", dir, syncAlways)
		c := node.Dial(t)
		c.Do("SET", "old", "v")
		fill(node)
		for i, counter := range counters {
			refusal := counter.incrementUntilCutOff(node.Dial(t)).Text
			assert.Regexp(t, "^(UNKNOWN|MISCONF) .*"+cause, refusal)
			assert.Equal(t, i > 0, refusal[0] == 'M', "only the first change to fail is in doubt")
		}
		assert.Regexp(t, "^-MISCONF", c.Do("SET", "refused", "v").String())
		assert.Equal(t, "v", c.Do("GET", "old").Text)
		assert.Equal(t, 1, c.Info("journal_failing"))

		free(node)
		harness.Eventually(t, "writes resume", func() bool { return c.Do("SET", "new", syncAlways).Kind == harness.Status })
		node.AwaitLog("(?s)the disk has failed.*the disk has recovered")

		// The crash leaves part of a frame at the journal's end, and the disk full.
		fill(node)
		assert.Equal(t, harness.Error, counters[0].incrementUntilCutOff(c).Kind)
		node.Kill()
		node = harness.Sluice(t, "--dir", dir)
		free(node)
		c = node.Dial(t)
		assert.Equal(t, `["v" nil "`+syncAlways+`"]`, c.Do("MGET", "old", "refused", "new").String())
		for _, counter := range counters {
			counter.check(t, c)
		}
		node.Kill()
	}
}

func TestAFullDiskRefusesWritesUntilItHasRoom(t *testing.T) {
	const size = 1 << 20
	disk := t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=1m"); err != nil {
		t.Skipf("cannot mount a small tmpfs: %v", err)
	}
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	filler := filepath.Join(disk, "filler")
	surviveFullDisk(t, filepath.Join(disk, "data"), "no space left on device",
		func(*harness.Process) {
			require.ErrorIs(t, os.WriteFile(filler, bytes.Repeat([]byte{1}, size), 0o600), unix.ENOSPC)
		},
		func(*harness.Process) { require.NoError(t, os.RemoveAll(filler)) })
}

func TestAFileSizeLimitRefusesWritesUntilItIsLifted(t *testing.T) {
	dir := t.TempDir()
	limit := func(node *harness.Process, size uint64) {
		var limits unix.Rlimit
		require.NoError(t, unix.Prlimit(node.PID(), unix.RLIMIT_FSIZE, nil, &limits))
		limits.Cur = min(size, limits.Max)
		require.NoError(t, unix.Prlimit(node.PID(), unix.RLIMIT_FSIZE, &limits, nil))
	}
	surviveFullDisk(t, dir, "file too large",
		func(node *harness.Process) {
			info, err := os.Stat(filepath.Join(dir, "journal.0000000000"))
			require.NoError(t, err)
			limit(node, uint64(info.Size())+5000)
		},
		func(node *harness.Process) { limit(node, unix.RLIM_INFINITY) })
}

package harness

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// QuickFolder returns a temporary folder, in memory if there is room. There, a busy disk's slow syncs
// cannot hold up commits and elections. A killed process leaves the same files as it would on a disk.
func QuickFolder(t testing.TB) string {
	const memory, room = "/dev/shm", 4 << 30
	var space syscall.Statfs_t
	if syscall.Statfs(memory, &space) != nil || space.Bavail*uint64(space.Bsize) < room {
		return t.TempDir()
	}
	folder, err := os.MkdirTemp(memory, "sluice-test-") //nolint:usetesting // t.TempDir cannot choose the place
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

package reload

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func watch(t *testing.T, path string) *Value[string] {
	value := open(t, path)
	go value.Watch(t.Context(), slog.New(slog.DiscardHandler))
	return value
}

func open(t *testing.T, path string) *Value[string] {
	value, err := Open(Source[string]{
		List:    func() ([]string, error) { return []string{path}, nil },
		MaxSize: 1 << 20,
		Parse:   func(files []File, _ *string) (*string, error) { return new(string(files[0].Content)), nil },
		Digest:  func(content *string) string { return *content },
	})
	require.NoError(t, err)
	return value
}

func TestFilesThatWereLongStillAreStillWatched(t *testing.T) {
	path := filepath.Join(t.TempDir(), "limits")
	write := func(content string) { require.NoError(t, os.WriteFile(path, []byte(content), 0o600)) }
	write("a")
	synctest.Test(t, func(t *testing.T) {
		value := watch(t, path)
		after := func(change func()) Status {
			time.Sleep(time.Minute)
			synctest.Wait()
			change()
			time.Sleep(time.Second)
			synctest.Wait()
			return value.Status()
		}
		require.Equal(t, "bb", after(func() { write("bb") }).Digest)
		missing := after(func() { require.NoError(t, os.Remove(path)) })
		require.Equal(t, "bb", missing.Digest)
		require.Contains(t, missing.Problem, "no such file")
		mended := after(func() { write("c") })
		require.Equal(t, "c", mended.Digest)
		require.Empty(t, mended.Problem)
		require.True(t, mended.Loaded.After(missing.Loaded))
	})
}

func TestAFileIsReadOnceThereIsRoomForIt(t *testing.T) {
	path, large := filepath.Join(t.TempDir(), "limits"), strings.Repeat("b", 1<<20)
	require.NoError(t, os.WriteFile(path, []byte("a"), 0o600))
	synctest.Test(t, func(t *testing.T) {
		value := watch(t, path)
		usual := debug.SetMemoryLimit(32 << 20)
		require.NoError(t, os.WriteFile(path, []byte(large), 0o600))
		time.Sleep(time.Second)
		synctest.Wait()
		debug.SetMemoryLimit(usual)
		require.Contains(t, value.Status().Problem, "does not have free")

		time.Sleep(roomInterval + time.Second)
		synctest.Wait()
		require.Empty(t, value.Status().Problem)
		require.Len(t, *value.Current(), len(large))
	})
}

func TestAHangupReloadsAtOnceAndCallsTheHooks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "limits")
	require.NoError(t, os.WriteFile(path, []byte("a"), 0o600))
	synctest.Test(t, func(t *testing.T) {
		hangups, value, reopened := make(chan os.Signal), open(t, path), 0
		set := NewSet(t.Context(), hangups, slog.New(slog.DiscardHandler))
		set.Watch(value)
		set.OnHangup(func() { reopened++ })
		require.NoError(t, os.WriteFile(path, []byte("b"), 0o600))

		hangups <- syscall.SIGHUP
		synctest.Wait()
		require.Equal(t, "b", *value.Current())
		require.Len(t, value.Changed(), 1)
		require.Equal(t, 1, reopened)
	})
}

package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/shard/commit"
	"github.com/sluicedb/sluice/shard/frame"
)

// files maps the names in a folder to their contents.
type files map[string]string

func readFiles(t *testing.T, dir string) files {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	found := files{}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		found[entry.Name()] = string(content)
	}
	return found
}

func (f files) write(t *testing.T) (dir string) {
	dir = t.TempDir()
	for name, content := range f {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), privateFile))
	}
	return dir
}

// openText opens a journal whose records are text, with two frames to a segment.
func openText(dir string, syncData func(*os.File) error) (j *Journal, text string, err error) {
	options := Options{Dir: dir, Log: slog.New(slog.DiscardHandler), SegmentSize: 2 * frame.Overhead, SyncData: syncData}
	j, err = Open(options, func(records []byte, _ int64) error {
		text += string(records)
		return nil
	})
	return j, text, err
}

func noSync(*os.File) error { return nil }

func textSource(text string) Source {
	return func(_ context.Context, sink frame.Sink) error { return sink([]byte(text), 0) }
}

func commitLetters(t *testing.T, j *Journal, letters string) {
	for _, letter := range []byte(letters) {
		require.NoError(t, j.prepareNext())
		j.Append([]byte{letter}, 0)
		require.NoError(t, j.Commit(1).Wait())
	}
}

const (
	syncedText = "SNAPabcde"
	wholeText  = syncedText + "fgh"
	letterSize = frame.Overhead + 1
)

func segmentName(number int) string { return fmt.Sprintf("journal.%010d", number) }

// crashedFolder has the segments ab, cd, ef and gh, and is synced up to the e.
func crashedFolder(t *testing.T) files {
	dir := t.TempDir()
	j, _, err := openText(dir, noSync)
	require.NoError(t, err)
	require.NoError(t, j.snapshot(t.Context(), textSource("SNAP")))
	commitLetters(t, j, "abcde")
	require.NoError(t, j.syncAndMark())
	commitLetters(t, j, "fgh")
	j.closeFiles()
	require.NoError(t, os.Remove(filepath.Join(dir, segmentName(4))), "the one that was made ready")
	return readFiles(t, dir)
}

// keptBefore returns what survives damage at an offset in a file, or "" if start-up must stop.
func keptBefore(name string, offset int) string {
	for number := range 4 {
		kept := len("SNAP") + 2*number + max(0, offset-frame.HeaderSize)/letterSize
		if name == segmentName(number) && kept >= len(syncedText) {
			return wholeText[:kept]
		}
	}
	return ""
}

func assertRefused(t *testing.T, dir string, mentions ...string) {
	t.Helper()
	before := readFiles(t, dir)
	_, _, err := openText(dir, noSync)
	for _, mention := range mentions {
		require.ErrorContains(t, err, mention)
	}
	require.Equal(t, before, readFiles(t, dir))
}

func assertOpens(t *testing.T, dir, want string) {
	t.Helper()
	j, text, err := openText(dir, noSync)
	require.NoError(t, err)
	require.Equal(t, want, text)
	// This frame ends where the next one of a dropped tail began.
	commitLetters(t, j, "!")
	require.NoError(t, j.Close())
	j, text, err = openText(dir, noSync)
	require.NoError(t, err)
	require.Equal(t, want+"!", text)
	require.NoError(t, j.Close())
}

const versionOffset = len("SLUICE") + 1

func withByte(content string, offset int, b byte) string {
	return content[:offset] + string([]byte{b}) + content[offset+1:]
}

func TestDamageAtAnyByteIsATailOrStopsStartUp(t *testing.T) {
	folder := crashedFolder(t)
	assertOpens(t, folder.write(t), wholeText)
	for _, name := range []string{SnapshotName, segmentName(0), segmentName(1), segmentName(2), segmentName(3)} {
		content := folder[name]
		require.NotEmpty(t, content)
		for offset := range len(content) {
			flipped := withByte(content, offset, content[offset]^1<<(offset%versionOffset))
			for _, folder[name] = range []string{content[:offset], flipped} {
				if kept := keptBefore(name, offset); kept != "" {
					assertOpens(t, folder.write(t), kept)
				} else {
					assertRefused(t, folder.write(t), name, "sluice restore")
				}
			}
		}
		folder[name] = content
	}
}

func TestAMissingFileStopsStartUpUnlessItWasNeverSynced(t *testing.T) {
	for name := range crashedFolder(t) {
		folder := crashedFolder(t)
		if delete(folder, name); name == segmentName(3) {
			assertOpens(t, folder.write(t), syncedText+"f")
		} else {
			assertRefused(t, folder.write(t), name, "missing", "sluice restore")
		}
	}
	assertRefused(t, files{markName: crashedFolder(t)[markName]}.write(t), SnapshotName, "missing")
}

func TestANewerFormatStopsStartUp(t *testing.T) {
	for name, content := range crashedFolder(t) {
		folder := crashedFolder(t)
		folder[name] = withByte(content, versionOffset, frame.Version+1)
		assertRefused(t, folder.write(t), name, "newer format", "Run the version")
		if name == markName {
			// A later format may have other names for the rest.
			assertRefused(t, files{name: folder[name]}.write(t), name, "newer format")
		}
	}
}

func TestTheMarkOutlivesOneTornCopy(t *testing.T) {
	folder := crashedFolder(t)
	mark := folder[markName]
	for _, offset := range []int{0, markCopyOffset} {
		folder[markName] = withByte(mark, offset, 0)
		assertOpens(t, folder.write(t), wholeText)
	}
	folder[markName] = withByte(folder[markName], 0, 0)
	assertRefused(t, folder.write(t), markName, "damaged")
}

func TestAFolderTellsWhenItWasLastWritten(t *testing.T) {
	dir, longAgo := t.TempDir(), time.Now().Add(-time.Hour).Truncate(time.Second)
	assert.Zero(t, LastWritten(dir))
	assertOpens(t, dir, "")
	require.NoError(t, os.Chtimes(filepath.Join(dir, markName), longAgo, longAgo))
	assert.Equal(t, longAgo, LastWritten(dir))
	assertOpens(t, dir, "!")
	assert.True(t, LastWritten(dir).After(longAgo))

	// A node notes the clock at its first start after a boot, even if it then changes no key.
	require.NoError(t, os.Chtimes(filepath.Join(dir, markName), longAgo, longAgo))
	j, _, err := openText(dir, nil)
	require.NoError(t, err)
	require.NoError(t, errors.Join(j.SetClockNote(ClockNote{Boot: "this"}), j.Close()))
	assert.True(t, LastWritten(dir).After(longAgo))
}

func TestAFirstStartThatWasCutShortIsMadeAgain(t *testing.T) {
	assertOpens(t, files{markName: "SLU", "snapshot.1.part": "SLU"}.write(t), "")
}

func TestOnlyItsOwnLeftoversAreRemoved(t *testing.T) {
	folder, strangers := crashedFolder(t), []string{"journal.7", "spare.1", "snapshot.bak", "notes"}
	leftovers := []string{"spare.0000000001", "snapshot.123.part", segmentName(9)}
	for _, name := range slices.Concat(strangers, leftovers) {
		folder[name] = "text"
	}
	dir := folder.write(t)
	assertOpens(t, dir, wholeText)
	for _, name := range strangers {
		assert.FileExists(t, filepath.Join(dir, name))
	}
	for _, name := range leftovers {
		assert.NoFileExists(t, filepath.Join(dir, name))
	}
}

func TestSnapshotsKeepTheNumberOfFilesBounded(t *testing.T) {
	dir := t.TempDir()
	j, _, err := openText(dir, noSync)
	require.NoError(t, err)
	commitLetters(t, j, strings.Repeat("a", 100))
	for range 20 {
		commitLetters(t, j, "abcdef")
		require.NoError(t, j.snapshot(t.Context(), textSource("SNAP")))
		require.LessOrEqual(t, len(readFiles(t, dir)), maxSpares+4)
	}
	require.NoError(t, j.Close())
	assertOpens(t, dir, "SNAP")
}

func TestRunRefusesChangesWhileSyncsFailAndThenRecovers(t *testing.T) {
	var failing atomic.Bool
	dir := t.TempDir()
	j, _, err := openText(dir, func(*os.File) error {
		if failing.Load() {
			return syscall.EIO
		}
		return nil
	})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	failing.Store(true)
	commitLetters(t, j, "a")
	go func() {
		defer close(stopped)
		j.Run(ctx, textSource("SNAP"))
	}()

	require.Eventually(t, func() bool { return j.Status().Snapshots > 0 }, time.Minute, time.Millisecond)
	j.Append([]byte("?"), 0)
	require.Error(t, j.Commit(1).Wait(), "a snapshot alone does not show that the journal can be synced")
	failing.Store(false)
	require.Eventually(t, func() bool { return j.Err() == nil }, time.Minute, time.Millisecond)
	commitLetters(t, j, "b")

	stop()
	<-stopped
	require.NoError(t, j.Close())
	j, text, err := openText(dir, noSync)
	require.NoError(t, err)
	assert.Regexp(t, `^SNAP\??b$`, text)
	require.NoError(t, j.Close())
}

func TestWithSyncAlwaysCommitWaitsForNoSyncAndAllWhoComeMeanwhileShareOne(t *testing.T) {
	var syncs atomic.Int32
	var gate sync.Mutex
	j, err := Open(Options{Dir: t.TempDir(), SyncAlways: true, Log: slog.New(slog.DiscardHandler), SyncData: func(*os.File) error {
		syncs.Add(1)
		gate.Lock()
		defer gate.Unlock()
		return nil
	}}, func([]byte, int64) error { return nil })
	require.NoError(t, err)
	syncs.Store(0)
	gate.Lock()
	var tickets []*commit.Ticket
	for range 500 {
		j.Append([]byte("change"), 0)
		tickets = append(tickets, j.Commit(1))
	}
	for _, ticket := range tickets {
		resolved, _ := ticket.Outcome()
		require.False(t, resolved)
	}
	gate.Unlock()
	for _, ticket := range tickets {
		require.NoError(t, ticket.Wait())
	}
	assert.LessOrEqual(t, syncs.Load(), int32(2))
	require.NoError(t, j.Close())
}

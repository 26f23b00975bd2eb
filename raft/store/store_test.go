package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tryOpen(dir string, end int64, syncData func(*os.File) error) (*Store, error) {
	options := Options{Dir: dir, End: end}
	options.SyncData = syncData
	return Open(options)
}

func openStore(t *testing.T, dir string, end int64, syncData func(*os.File) error) *Store {
	t.Helper()
	s, err := tryOpen(dir, end, syncData)
	require.NoError(t, err)
	return s
}

func newStore(t *testing.T) *Store { return openStore(t, t.TempDir(), 0, noSync) }

func reopen(t *testing.T, s *Store) *Store {
	t.Helper()
	end, err := s.Close()
	require.NoError(t, err)
	return openStore(t, s.dir, end, noSync)
}

// hosted returns the log of a new replica with these commands.
func hosted(t *testing.T, s *Store, group int, commands ...string) *Log {
	t.Helper()
	log := s.Log(group)
	require.NoError(t, log.Update(func(s *State) { s.Hosted = true }))
	add(t, log, commands...)
	return log
}

func add(t *testing.T, log *Log, commands ...string) {
	t.Helper()
	for _, command := range commands {
		require.NoError(t, log.StoreLog(&raft.Log{Index: log.lastEntry().Index + 1, Term: 1, Data: []byte(command)}))
	}
	require.NoError(t, log.store.Sync())
}

func commandsOf(t *testing.T, log *Log) (commands []string) {
	t.Helper()
	for index := log.snapshot.Index + 1; index <= log.lastEntry().Index; index++ {
		var entry raft.Log
		require.NoError(t, log.Read(index, &entry))
		commands = append(commands, string(entry.Data))
	}
	return commands
}

func flipLast(t *testing.T, path string) {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	last := len(content) - 1
	for content[last] == 0 {
		last--
	}
	content[last] ^= 1
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

func TestAnIdleGroupPinsNoSegments(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	hosted(t, s, 0, "first", "second")
	busy, megabyte := hosted(t, s, 1), string(make([]byte, 1<<20))
	const written, mostSegments = 150, 7
	for range written {
		add(t, busy, megabyte)
		if s.Maintain(); s.CheckpointDue() {
			last := busy.lastEntry().Index
			require.NoError(t, errors.Join(busy.Snapshot(last, last, contentAt(last)), s.Checkpoint()))
		}
	}
	segments, _ := filepath.Glob(filepath.Join(s.dir, logFolder, "journal.*"))
	assert.LessOrEqual(t, len(segments), mostSegments)
	assert.NoFileExists(t, filepath.Join(s.dir, logFolder, "journal.0000000000"))
	s = reopen(t, s)
	assert.Equal(t, []string{"first", "second"}, commandsOf(t, s.Log(0)))
}

func TestACheckpointKeepsAnEmptyEntryAtItsVeryEdge(t *testing.T) {
	s := newStore(t)
	commands := []string{strings.Repeat("x", 8<<10), ""}
	log := hosted(t, s, 0, commands...)
	s.Maintain()
	add(t, log, "last")
	require.NoError(t, s.Checkpoint())
	s = reopen(t, s)
	assert.Equal(t, append(commands, "last"), commandsOf(t, s.Log(0)))
}

func TestHasCommandPassesOverOtherEntries(t *testing.T) {
	log := hosted(t, newStore(t), 0, "first")
	require.NoError(t, log.StoreLog(&raft.Log{Index: 2, Term: 1, Type: raft.LogNoop}))
	add(t, log, "third")
	assert.True(t, log.HasCommand(0, 2))
	assert.False(t, log.HasCommand(1, 2))
	assert.True(t, log.HasCommand(1, 3))
}

func TestAnIdleStoreNeitherWritesNorSyncs(t *testing.T) {
	t.Parallel()
	var syncs atomic.Int32
	s := openStore(t, t.TempDir(), 0, func(*os.File) error { syncs.Add(1); return nil })
	hosted(t, s, 0, "command")
	s.Maintain()
	before := readFiles(t, s.dir)
	syncs.Store(0)
	s.Maintain()
	require.NoError(t, s.Sync())
	assert.Zero(t, syncs.Load())
	assert.Equal(t, before, readFiles(t, s.dir))
}

func TestAVoteIsStoredWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	log := hosted(t, s, 0)
	require.NoError(t, errors.Join(log.SetUint64([]byte(voteTermKey), 3), log.Set(nil, []byte("a"))))
	require.NoError(t, log.SetUint64([]byte(voteTermKey), 4))
	state := reopen(t, s).Log(0).State()
	assert.EqualValues(t, 3, state.VoteTerm)
	assert.Equal(t, "a", string(state.Vote))
}

func TestADroppedReplicaVotesOnlyOnceItHasItsEntriesBack(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	require.NoError(t, hosted(t, s, 0, "a", "b").Drop())
	log := hosted(t, reopen(t, s), 0, "a")
	require.ErrorIs(t, log.SetUint64([]byte(voteTermKey), 2), errMayNotVote)
	add(t, log, "b")
	require.NoError(t, log.SetUint64([]byte(voteTermKey), 2))
}

func TestAnEntryThatRotsWhileTheStoreIsOpenIsNeverHandedOut(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	hosted(t, s, 0, "command")
	s = reopen(t, s)
	segment := filepath.Join(s.dir, logFolder, "journal.0000000000")
	flipLast(t, segment)
	var entry raft.Log
	require.NoError(t, s.Log(0).GetLog(1, &entry), "the library would panic")
	assert.Empty(t, entry.Data)
	damage, _ := errors.AsType[*DamageError](s.Err())
	require.NotNil(t, damage)
	assert.Equal(t, segment, damage.Path)
}

func TestADamagedSnapshotIsNotInstalled(t *testing.T) {
	t.Parallel()
	leader, follower := hosted(t, newStore(t), 0, "a"), hosted(t, newStore(t), 0)
	require.NoError(t, leader.Snapshot(1, 1, contentAt(1)))
	install := func() error {
		_, content, err := leader.Open("")
		require.NoError(t, err)
		sink, err := follower.Create(0, 0, 0, raft.Configuration{}, 0, nil)
		require.NoError(t, err)
		_, err = io.Copy(sink, content)
		return errors.Join(err, content.Close(), sink.Close())
	}
	flipLast(t, leader.snapshotPath())
	require.Error(t, install())
	assert.Zero(t, follower.State().SnapshotIndex)
	require.NoError(t, follower.store.Err())
	leader.CheckSnapshot()
	require.ErrorContains(t, leader.store.Err(), leader.snapshotPath())
}

func TestAfterAFailedSyncAStoreOpensWithJustWhatWasSynced(t *testing.T) {
	t.Parallel()
	var failure error
	s := openStore(t, t.TempDir(), 0, func(*os.File) error { return failure })
	log := hosted(t, s, 0, "synced")
	failure = syscall.EIO
	require.NoError(t, log.StoreLog(&raft.Log{Index: 2, Term: 1, Data: []byte("in doubt")}))
	require.ErrorIs(t, s.Sync(), syscall.EIO)
	end, _ := s.Close()

	s = openStore(t, s.dir, end, noSync)
	add(t, s.Log(0), "later")
	assert.Equal(t, []string{"synced", "later"}, commandsOf(t, s.Log(0)))
	// A node that could not start on this store tries again with the same end.
	s.journal.Abandon()
	s = openStore(t, s.dir, end, noSync)
	assert.Equal(t, []string{"synced", "later"}, commandsOf(t, s.Log(0)))
}

func TestAGroupThatStartsWithAStateCannotBeCopiedFromItsLogAlone(t *testing.T) {
	t.Parallel()
	log := hosted(t, newStore(t), 0)
	require.NoError(t, log.Seed(FirstEntry, raft.Configuration{}, FirstEntry.Index, contentAt(0)))
	require.ErrorIs(t, log.GetLog(1, new(raft.Log)), raft.ErrLogNotFound)
}

func TestAParentKeepsItsSnapshotAndLogUntilTheNewGroupHasItsOwn(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	commands := slices.Repeat([]string{string(make([]byte, 8<<10))}, 8)
	parent := hosted(t, s, 0)
	for _, command := range commands {
		add(t, parent, command)
		s.Maintain()
	}
	_, forked := parent.Fork(1, 6, 8, raft.Configuration{})
	require.True(t, forked)
	require.NoError(t, s.Checkpoint())

	s = reopen(t, s)
	parent = s.Log(0)
	assert.Equal(t, commands, commandsOf(t, parent))
	require.ErrorIs(t, parent.Snapshot(8, 8, contentAt(8)), ErrPinned)
	require.ErrorIs(t, parent.Drop(), ErrPinned)
	require.NoError(t, s.Log(1).Snapshot(FirstEntry.Index, FirstEntry.Index, contentAt(0)))
	require.NoError(t, parent.Snapshot(8, 8, contentAt(8)))
}

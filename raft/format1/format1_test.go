package format1

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/raft/store"
)

// oldFolder returns a group's folder, whose log has been filled by write as the first release would.
func oldFolder(t *testing.T, write func(*oldLog) error) string {
	dir := t.TempDir()
	logDir := filepath.Join(dir, "log")
	require.NoError(t, os.Mkdir(logDir, 0o700))
	log, err := openLog(logDir)
	require.NoError(t, err)
	require.NoError(t, errors.Join(write(log), log.close()))
	return dir
}

// entries returns the entries of one term from one index to another. Each holds "term/index".
func entries(term, first, last uint64) (all []*raft.Log) {
	for index := first; index <= last; index++ {
		all = append(all, &raft.Log{Term: term, Index: index, Data: fmt.Appendf(nil, "%d/%d", term, index)})
	}
	return all
}

func newTarget(t *testing.T) *store.Log {
	opened, err := store.Open(store.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = opened.Close() })
	return opened.Log(2)
}

// commandsAfter returns the data of the entries that follow an index.
func commandsAfter(t *testing.T, log *store.Log, index uint64) (commands []string) {
	require.NoError(t, log.Commands(index, log.LastEntry().Index, func(_, _ uint64, command []byte) error {
		commands = append(commands, string(command))
		return nil
	}))
	return commands
}

func TestAShardKeepsItsEntriesTermAndVote(t *testing.T) {
	t.Parallel()
	dir := oldFolder(t, func(log *oldLog) error {
		return errors.Join(log.StoreLogs(entries(3, 1, 2)), log.SetUint64([]byte("CurrentTerm"), 5),
			log.SetUint64([]byte("LastVoteTerm"), 4), log.Set([]byte("LastVoteCand"), []byte("b")))
	})
	target := newTarget(t)
	require.NoError(t, CopyShard(dir, target))

	assert.Equal(t, []string{"3/1", "3/2"}, commandsAfter(t, target, 0))
	state := target.State()
	assert.True(t, state.Hosted)
	assert.Equal(t, []int{2, 3}, []int{state.First, state.End}, "the group's shards")
	assert.Equal(t, []uint64{5, 4}, []uint64{state.Term, state.VoteTerm})
	assert.Equal(t, "b", string(state.Vote))
}

func TestTheRosterKeepsItsSnapshotAndTheEntriesAfterIt(t *testing.T) {
	t.Parallel()
	const roster = `{"members":[]}`
	dir := oldFolder(t, func(log *oldLog) error { return log.StoreLogs(entries(1, 1, 4)) })
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, hclog.NewNullLogger())
	require.NoError(t, err)
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 3, 1, raft.Configuration{}, 0, nil)
	require.NoError(t, err)
	_, err = sink.Write([]byte(roster))
	require.NoError(t, errors.Join(err, sink.Close()))

	target := newTarget(t)
	require.NoError(t, CopyRoster(dir, target))
	var content []byte
	index, err := target.ReadSnapshot(func(records []byte, _ int64) error {
		content = append(content, records...)
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, roster, string(content))
	assert.Equal(t, []string{"1/4"}, commandsAfter(t, target, index))
}

func TestALogWhoseEndWasCutOffIsCopied(t *testing.T) {
	t.Parallel()
	dir := oldFolder(t, func(log *oldLog) error {
		return errors.Join(log.StoreLogs(entries(1, 1, 4)), log.DeleteRange(3, 4), log.StoreLogs(entries(2, 3, 3)))
	})
	target := newTarget(t)
	require.NoError(t, CopyShard(dir, target))
	assert.Equal(t, []string{"1/1", "1/2", "2/3"}, commandsAfter(t, target, 0))
}

func TestALogThatEndsWithAFullSegmentIsCopied(t *testing.T) {
	t.Parallel()
	filling := &raft.Log{Term: 1, Index: 1, Data: bytes.Repeat([]byte{'x'}, segmentSize)}
	dir := oldFolder(t, func(log *oldLog) error { return log.StoreLog(filling) })
	target := newTarget(t)
	require.NoError(t, CopyShard(dir, target))
	assert.Equal(t, store.EntryID{Term: 1, Index: 1}, target.LastEntry())
}

func TestAFolderWithoutItsLogIsRefused(t *testing.T) {
	t.Parallel()
	assert.ErrorContains(t, CopyShard(t.TempDir(), newTarget(t)), "has lost its log")
}

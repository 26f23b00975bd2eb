package replica

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard"
)

const patience = time.Minute

func leadAlone(t *testing.T, ackLeader bool) *leadership { return leadAloneBy(t, ackLeader, nil) }

func leadAloneBy(t *testing.T, ackLeader bool, wall shard.WallClock) *leadership {
	self := group.Peer{ID: "a"}
	opened, err := store.Open(store.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = opened.Close() })
	require.NoError(t, group.Found(opened.Log(0), []group.Peer{self}))
	r, err := Open(Config{
		Shards: shard.NewClusterSet(2, memory.NewBudget(1<<20)), AckLeader: ackLeader,
		Wall: wall, Walls: func() ([]shard.Span, int) { return []shard.Span{wall.Read()}, 1 },
		Member: func(log *store.Log) group.Config {
			return group.Config{Log: log, Self: self, Timeout: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
		},
		FormerScripts: func() ([]byte, bool) { return nil, true },
	}, opened.Log(0), command.Extent{End: 2})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	require.NoError(t, r.Start())
	require.Eventually(t, r.Leads, patience, time.Millisecond)
	return r.leadership.Load()
}

func TestAStuckCommitHoldsRepliesAndThenRefusesCalls(t *testing.T) {
	for name, ackLeader := range map[string]bool{"majority": false, "leader": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := leadAlone(t, ackLeader)
			r := l.replica
			serves := func() bool {
				r.Upkeep()
				return r.Serves(r.Extent())
			}
			r.machine.mutex.Lock() // no entry is confirmed without it
			l.Append((&record.Record{Op: record.FlushScripts}).AppendTo(nil), 0)
			assert.Equal(t, ackLeader, l.Commit(1) == nil)
			time.Sleep(maxAckLag)
			held := l.Commit(1)
			assert.NotNil(t, held)

			assert.Eventually(t, func() bool { return !serves() }, patience, 10*time.Millisecond)
			assert.ErrorIs(t, held.Wait(), ErrUnconfirmed)

			r.machine.mutex.Unlock()
			require.Eventually(t, serves, patience, time.Millisecond)
			assert.NoError(t, l.Commit(1).Wait())
		})
	}
}

func TestReadsWriteNothing(t *testing.T) {
	l := leadAlone(t, false)
	before := l.replica.LastIndex()
	for range 10 {
		require.NoError(t, l.Commit(1).Wait())
	}
	assert.Equal(t, before, l.replica.LastIndex())
}

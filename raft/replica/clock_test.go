package replica

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
)

func TestARebuiltReplicaMakesEachStepOnce(t *testing.T) {
	t.Parallel()
	var wrongBy atomic.Int64
	l := leadAloneBy(t, false, func() time.Time { return time.Now().Add(time.Duration(wrongBy.Load())) })
	r := l.replica
	put := record.AppendPut(nil, 0, uint8(keyspace.String), (r.clock.Now() + time.Hour).Milliseconds(), []byte("k"), nil)
	require.NoError(t, r.shards.Replay(put, 0))
	l.Append(put, 0)
	require.NoError(t, l.Commit(1).Wait())

	setWall := func(by time.Duration) {
		wrongBy.Store(int64(by))
		require.Eventually(t, func() bool {
			r.Upkeep()
			return r.ClockOffset().Abs() < time.Minute && r.Leads()
		}, patience, 10*time.Millisecond)
	}
	// One step is in the snapshot, and one in the log after it.
	setWall(9 * day)
	require.NoError(t, r.Snapshot())
	setWall(2 * day)
	require.NoError(t, r.runExclusive(t.Context(), exclusiveTask{work: func(*leadership) error {
		r.machine.mutex.Lock()
		defer r.machine.mutex.Unlock()
		return r.machine.reload(r.machine.Index)
	}}))

	assert.Less(t, r.ClockOffset().Abs(), time.Minute)
	var found record.Record
	require.NoError(t, r.shards.Scan(t.Context(), func(records []byte, _ int64) (err error) {
		if len(records) > 0 {
			_, err = found.Decode(records)
		}
		return err
	}))
	assert.InDelta(t, time.Hour, time.Duration(found.ExpiresAt)*time.Millisecond-r.clock.Now(), float64(5*time.Minute))
}

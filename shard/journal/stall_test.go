package journal

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoMoreThanASecondOfChangesIsAcknowledgedAheadOfTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A sync takes no time until the test says otherwise. It covers what was written before it began.
		var syncTime atomic.Int64
		j, _, err := openText(t.TempDir(), func(*os.File) error {
			time.Sleep(time.Duration(syncTime.Load()))
			return nil
		})
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { j.watchForHangs(ctx) })
		change := func() (took time.Duration, err error) {
			began := time.Now()
			j.Append([]byte("a"), 0)
			err = j.Commit(1).Wait()
			return time.Since(began), err
		}

		require.NoError(t, j.syncAndMark())
		syncTime.Store(int64(hangTime / 2))
		time.Sleep(maxUnsynced)
		took, err := change()
		require.NoError(t, err)
		assert.Zero(t, took, "a change within the second waits for no sync")

		time.Sleep(time.Millisecond)
		took, err = change()
		require.NoError(t, err)
		assert.Equal(t, hangTime/2, took, "a later one waits for a slow sync")

		syncTime.Store(int64(time.Minute))
		time.Sleep(time.Millisecond)
		took, err = change()
		require.ErrorIs(t, err, errHanging)
		assert.InDelta(t, hangTime, took, float64(2*hangInterval))

		syncTime.Store(0)
		time.Sleep(time.Minute)
		require.NoError(t, j.heal(ctx, textSource("")))
		took, err = change()
		require.NoError(t, err)
		assert.Zero(t, took)

		stop()
		running.Wait()
		require.NoError(t, j.Close())
	})
}

func TestAPauseOfTheProcessIsNotTakenForAHangingDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, _, err := openText(t.TempDir(), nil)
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { j.watchForHangs(ctx) })

		// A process that was stopped in mid-sync wakes to find that the sync began long ago.
		j.syncWatch.start()
		j.syncWatch.began.Add(-int64(time.Minute))
		time.Sleep(hangTime / 2)
		require.NoError(t, j.Err())
		time.Sleep(hangTime)
		require.ErrorIs(t, j.Err(), errHanging, "the sync has now been seen to hang")

		stop()
		running.Wait()
		require.NoError(t, j.Close())
	})
}

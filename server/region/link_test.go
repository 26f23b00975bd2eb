package region

import (
	"encoding/binary"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/tally"
)

// idleLink returns a link that is not running, and has nothing to send.
func idleLink() *link {
	l := newLink("us", nil, &Config{Log: slog.New(slog.DiscardHandler)})
	l.rescan = false
	return l
}

func TestABacklogListsAKeyOnceAndBecomesAScanWhenCutOff(t *testing.T) {
	l, now := idleLink(), time.Now()
	l.answered = now.Add(-time.Hour)
	l.add([]string{"a", "b"}, now, false)
	l.add([]string{"b", "c"}, now.Add(-time.Minute), false)
	assert.Equal(t, []string{"a", "b", "c"}, l.pending.keys)

	var keys []string
	for i := range maxWhileCutOff {
		keys = append(keys, strconv.Itoa(i))
	}
	l.add(keys, now, false)
	status := l.status()
	assert.GreaterOrEqual(t, status.Lag, time.Minute)
	assert.Equal(t, Status{Region: "us", Lag: status.Lag, Resyncing: true}, status)
}

func TestAChangeIsListedOnceUntilItsStripeIsTaken(t *testing.T) {
	var o outbox
	o.start()
	takeAll := func() (all []string) {
		for i := range o.stripes {
			keys, _ := o.stripes[i].take()
			all = append(all, keys...)
		}
		return all
	}
	marks := make(map[string]uint64)
	for i := range 300 {
		marks[strconv.Itoa(i)+strings.Repeat("k", i*i/4)] = 0
	}
	for range 2 {
		for range 3 {
			for key, mark := range marks {
				marks[key] = o.Queue([]byte(key), nil, "", binary.LittleEndian.AppendUint64(nil, mark), false)
			}
		}
		require.Equal(t, slices.Sorted(maps.Keys(marks)), slices.Sorted(slices.Values(takeAll())))
	}
	assert.Empty(t, takeAll())
}

func TestOnlyAFallenWitnessRestoresARegion(t *testing.T) {
	l := idleLink()
	first, second := l.probe(), l.probe()
	l.noteCount(second, 2)
	l.noteCount(first, 1)
	require.False(t, l.resyncing(), "the replies were only handled out of order")
	require.EqualValues(t, tally.Ordinary, l.probe().mark)

	l.noteCount(l.probe(), 1)
	require.True(t, l.resyncing())
	require.EqualValues(t, tally.Restoring, l.probe().mark)

	l.rescan = false
	assert.EqualValues(t, tally.Restoring, l.newFlight(nil, l.resyncSince).mark, "what the scan found is sent again")
	assert.EqualValues(t, tally.Ordinary, l.newFlight(nil, l.lost.Add(interval)).mark)
}

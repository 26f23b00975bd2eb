package shard

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/event"
)

func TestEventsAreLoggedOnlyAfterACommitThatSucceeds(t *testing.T) {
	l, log := newLab(t, 4, labStart), new(manualLog)
	l.Serve(log)
	var keys []string
	batch, caller := l.NewBatch(brokerHost{}, nil), &Caller{Room: math.MaxInt32}
	caller.Start(&access.User{Name: "default"})
	batch.LogEvents(func(events *event.Buffer) {
		for record := range event.Each(events.Records) {
			keys = append(keys, string(record.Event().Key))
		}
	})
	block := func(key string, outcome error) {
		batch.Add(caller, bytes.Fields([]byte("RL.BLOCK "+key+" -1")))
		batch.Execute()
		require.False(t, batch.Commit())
		assert.NotContains(t, keys, key)
		log.last.Resolve(outcome)
		require.True(t, batch.Poll())
		batch.Reset()
	}
	block("lost", errors.New("no space left"))
	block("kept", nil)
	assert.Equal(t, []string{"kept"}, keys)
}

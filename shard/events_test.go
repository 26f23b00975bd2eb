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

// A keptEvents is an EventLog that keeps the keys of its events.
type keptEvents struct {
	keys     []string
	dropped  int64
	shedding bool
}

func (k *keptEvents) ShedsDenials() bool { return k.shedding }

func (k *keptEvents) Add(events *event.Buffer) {
	k.dropped += events.Dropped
	for record := range event.Each(events.Records) {
		k.keys = append(k.keys, string(record.Event().Key))
	}
}

func TestDenialsAreOnlyCountedWhileTheLogShedsThem(t *testing.T) {
	l, events := newLab(t, 4, labStart), &keptEvents{shedding: true}
	l.batch.LogEvents(events)
	l.run("RL.TAKE a 0/d", "RL.TAKE b 0/d", "RL.PEEK c 0/d")
	l.run("RL.ACQUIRE d 1 1000 first", "RL.ACQUIRE d 1 1000 second", "RL.BLOCK blocked -1")
	events.shedding = false
	l.run("RL.TAKE later 0/d")
	assert.Equal(t, &keptEvents{keys: []string{"blocked", "later"}, dropped: 3}, events)
}

func TestEventsAreLoggedOnlyAfterACommitThatSucceeds(t *testing.T) {
	l, log := newLab(t, 4, labStart), new(manualLog)
	l.Serve(log)
	var events keptEvents
	batch, caller := l.NewBatch(brokerHost{}, nil), &Caller{Room: math.MaxInt32}
	caller.Start(&access.User{Name: "default"})
	batch.LogEvents(&events)
	block := func(key string, outcome error) {
		batch.Add(caller, bytes.Fields([]byte("RL.BLOCK "+key+" -1")))
		batch.Execute()
		require.False(t, batch.Commit())
		assert.NotContains(t, events.keys, key)
		log.last.Resolve(outcome)
		require.True(t, batch.Poll())
		batch.Reset()
	}
	block("lost", errors.New("no space left"))
	block("kept", nil)
	assert.Equal(t, []string{"kept"}, events.keys)
}

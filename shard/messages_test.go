package shard

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/shard/commit"
)

// A recordingBroker notes the payloads that are published.
type recordingBroker struct {
	command.Broker
	payloads []string
}

func (*recordingBroker) NewMessage(channel, payload string) (message *command.Message, receivers, work int) {
	return &command.Message{Channel: channel, Payload: payload}, 0, 0
}

func (r *recordingBroker) Publish(messages []*command.Message) {
	for _, message := range messages {
		r.payloads = append(r.payloads, message.Payload)
	}
}

type brokerHost struct {
	command.Host
	broker *recordingBroker
}

func (h brokerHost) Broker() command.Broker { return h.broker }

// A manualLog leaves it to the test to resolve its commits.
type manualLog struct {
	memoryLog
	last *commit.Ticket
}

func (m *manualLog) Commit(int) *commit.Ticket {
	m.last = new(commit.Ticket)
	return m.last
}

func TestMessagesLeaveInOrderAndOnlyAfterTheirCommits(t *testing.T) {
	l, log, broker := newLab(t, 4, labStart), new(manualLog), new(recordingBroker)
	l.Serve(log)
	// start runs a batch up to its commit, and returns the function that ends that.
	start := func(commands ...string) (resolve func(error) (replies string)) {
		batch, caller := l.NewBatch(brokerHost{broker: broker}, nil), &Caller{Room: math.MaxInt32}
		caller.Start(&access.User{Name: "default"})
		for _, line := range commands {
			var args [][]byte
			for arg := range strings.FieldsSeq(line) {
				args = append(args, []byte(arg))
			}
			batch.Add(caller, args)
		}
		batch.Execute()
		require.False(t, batch.Commit())
		ticket := log.last
		return func(err error) string {
			ticket.Resolve(err)
			require.True(t, batch.Poll())
			return string(batch.Replies(0, len(commands)))
		}
	}

	failing := start("SET a 1", "PUBLISH news lost")
	first := start("SET a 2", "PUBLISH news first")
	second := start("EVAL redis.call('set','b',1);redis.call('publish','news','second') 0")
	third := start("MULTI", "PUBLISH news third", "SET c 1", "EXEC")
	assert.Empty(t, broker.payloads)

	assert.Equal(t, 2, strings.Count(failing(errors.New("no space")), "-UNKNOWN"))
	assert.Empty(t, broker.payloads)
	second(nil)
	assert.Equal(t, []string{"first", "second"}, broker.payloads)
	first(nil)
	assert.Equal(t, []string{"first", "second"}, broker.payloads)
	third(nil)
	assert.Equal(t, []string{"first", "second", "third"}, broker.payloads)
	assert.Empty(t, l.published.waiting)
}

func (brokerHost) Policies() *policy.Set { return nil }

package shard

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/memory"
)

func TestBatchesShareTheRoomForLargeReplies(t *testing.T) {
	const valueSize, room = 10_000, 8 << 20
	l := newLab(t, 1, labStart)
	l.run("SET k " + strings.Repeat("x", valueSize))
	// ask reports whether the replies fit, and leaves them in the batch.
	ask := func(batch *Batch, calls int, command string) bool {
		caller := &Caller{Room: room}
		caller.Start(l.caller.User)
		var args [][]byte
		for arg := range strings.FieldsSeq(command) {
			args = append(args, []byte(arg))
		}
		for range calls {
			batch.Add(caller, args)
		}
		batch.Run()
		return !caller.Overflowed
	}
	const most = room * 3 / 4 / valueSize
	for calls, command := range map[int]string{most: "GET k", 1: "MGET" + strings.Repeat(" k", most)} {
		account := memory.NewClientAccount(room)
		first, second := l.NewBatch(nil, account), l.NewBatch(nil, account)
		assert.True(t, ask(first, calls, command))
		assert.False(t, ask(second, calls, command), "beside the first")
		assert.True(t, ask(second, 3, "GET k"), "another caller's small replies")
		first.Reset()
		second.Reset()
		assert.True(t, ask(second, calls, command), "once the first have gone")
		second.Reset()
	}
}

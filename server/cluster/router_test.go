package cluster

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/raft"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/test/harness"
)

const replyRoom = 8 << 20

var onlyGroup = command.Extent{End: 2}

// startRouters founds a cluster of one group in this process.
func startRouters(t *testing.T, names ...string) []*Router {
	founders := make(map[string]string)
	for _, name := range names {
		founders[name] = harness.LastingAddress(t)
	}
	routers := make([]*Router, len(names))
	var starting sync.WaitGroup
	for i, name := range names {
		config := raft.Config{
			Dir: harness.QuickFolder(t), Name: name, Address: founders[name], Founders: founders, Shards: onlyGroup.End, Groups: 1, Replicas: len(names),
			ElectionTimeout: group.MostTimeout, PolicyDigest: func() string { return "" },
			Memory: memory.NewBudget(1 << 30), Log: slog.New(slog.DiscardHandler),
		}
		starting.Go(func() {
			r, err := Start(t.Context(), config)
			if assert.NoError(t, err) {
				t.Cleanup(func() { assert.NoError(t, r.node.Close()) })
				account := memory.NewClientAccount(2 * replyRoom) // a cluster holds each reply twice
				r.SetBatches(func() *shard.Batch { return r.node.Shards().NewBatch(nil, account) })
				routers[i] = r
			}
		})
	}
	starting.Wait()
	require.NotContains(t, routers, (*Router)(nil))
	return routers
}

// leaderAndFollower starts two nodes.
func leaderAndFollower(t *testing.T) (leader, follower *Router) {
	routers := startRouters(t, "a", "b")
	harness.Eventually(t, "a node leads", func() bool {
		if leader, follower = routers[0], routers[1]; follower.Serves(onlyGroup) {
			leader, follower = follower, leader
		}
		return leader.Serves(onlyGroup)
	})
	return leader, follower
}

func newCaller(room int) *shard.Caller {
	caller := &shard.Caller{Room: room}
	caller.Start(&access.User{Name: "ops", Role: access.Admin})
	return caller
}

func words(text string) [][]byte { return bytes.Fields([]byte(text)) }

// begin runs a call, and leaves its reply in a batch that has yet to be reset.
func (r *Router) begin(call string) *shard.Batch {
	batch := r.newBatch()
	batch.Add(newCaller(partRoom), words(call))
	batch.Run()
	return batch
}

func (r *Router) do(call string) string {
	batch := r.begin(call)
	defer batch.Reset()
	return string(batch.Replies(0, 1))
}

func TestRepliesCountUntilTheirBatchIsReset(t *testing.T) {
	t.Parallel()
	leader, follower := leaderAndFollower(t)
	value := strings.Repeat("v", replyRoom/4)
	require.Equal(t, "+OK\r\n", leader.do("set large "+value))
	for name, r := range map[string]*Router{"the leader": leader, "a follower": follower} {
		var batches []*shard.Batch
		var whole []bool
		for range 6 {
			batch := r.begin("get large")
			batches, whole = append(batches, batch), append(whole, len(batch.Replies(0, 1)) > len(value))
		}
		assert.Equal(t, []bool{true, true, true, false, false, false}, whole, name)
		assert.Equal(t, ":0\r\n", r.do("exists small"), name)
		for _, batch := range batches {
			batch.Reset()
		}
		assert.Greater(t, len(r.do("get large")), len(value), "%s gives the room back", name)
	}
}

func TestOneCallersLargeRepliesCostNoOtherItsOwn(t *testing.T) {
	t.Parallel()
	_, follower := leaderAndFollower(t)
	require.Equal(t, "+OK\r\n", follower.do("set large "+strings.Repeat("v", 1<<20)))
	greedy, modest, batch := newCaller(1<<10), newCaller(1<<10), follower.newBatch()
	batch.Add(greedy, words("get large"))
	batch.Add(modest, words("incr small"))
	batch.Run()
	assert.Empty(t, batch.Replies(0, 1))
	assert.True(t, greedy.Overflowed)
	assert.Equal(t, ":1\r\n", string(batch.Replies(1, 2)))
}

func TestALeaderThatHasHandedOverDeniesNothingByItself(t *testing.T) {
	t.Parallel()
	old, successor := leaderAndFollower(t)
	const take, allowed = "rl.take key 0/s,burst=1", "*5\r\n:1\r\n"
	require.True(t, strings.HasPrefix(old.do(take), allowed))
	harness.Eventually(t, "the other node leads", func() bool {
		old.node.StepAside(t.Context())
		return successor.Serves(onlyGroup)
	})
	require.Equal(t, ":1\r\n", successor.do("del key"))
	assert.True(t, strings.HasPrefix(old.do(take), allowed))
}

func TestAMessageForAnotherLayoutDoesNotRun(t *testing.T) {
	t.Parallel()
	leader, _ := leaderAndFollower(t)
	request := command.Request{Profile: &newCaller(0).Profile, Call: command.Call{Args: words("incr key")}}
	m, answered := newMessage(command.Extent{End: 1}), make(chan struct{})
	m.add(&request, partRoom, true)
	m.done = func() { close(answered) }
	leader.runHere(m)
	<-answered
	assert.False(t, request.Answered())
	assert.Equal(t, ":0\r\n", leader.do("exists key"))
}

func TestAMessageThatIsCutWithinARequestIsRefused(t *testing.T) {
	t.Parallel()
	r := startRouters(t, "a")[0]
	m, profile := newMessage(onlyGroup), &newCaller(0).Profile
	whole := map[int]bool{len(m.data): true}
	for _, request := range []command.Request{
		{Profile: profile, Call: command.Call{Args: words("ping")}},
		{Profile: profile, Call: command.Call{Args: words("echo text")}},
		{Profile: profile, Call: command.Call{Args: words("exec")}, Token: 7, Watches: []command.Watch{{Token: 1, Shard: 1}}, Queue: []command.Call{{Args: words("ping")}}},
	} {
		m.add(&request, partRoom, false)
		whole[len(m.data)] = true
	}
	for size := range len(m.data) + 1 {
		a := &forwardedBatch{batch: r.newBatch()}
		assert.Equal(t, whole[size], a.decode(m.data[:size], onlyGroup.End) == nil, "cut at byte %d", size)
	}
}

package group

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard/frame"
)

const patience = time.Minute

func entry(term, index uint64) store.EntryID { return store.EntryID{Term: term, Index: index} }

// A testNet joins the members of one group by pipes.
type testNet struct {
	t       *testing.T
	running sync.Map
}

func (n *testNet) dial(_ context.Context, to Peer) (Conn, error) {
	g, up := n.running.Load(to.ID)
	if !up {
		return nil, errors.New("the peer is down")
	}
	near, far := net.Pipe()
	go g.(*Group).Accept(far)
	return pipe{near}, nil
}

type pipe struct{ net.Conn }

func (pipe) Retired() bool { return false }

// A member is a Group on a disk whose syncs the test can hold up.
type member struct {
	*Group
	config Config
	// held, if set, gives the next sync its outcome.
	held atomic.Pointer[heldSync]
}

type heldSync struct {
	reached chan struct{}
	release chan error
}

func (m *member) holdDisk() *heldSync {
	held := &heldSync{make(chan struct{}), make(chan error, 1)}
	m.held.Store(held)
	return held
}

func (n *testNet) plan(id string, founders ...string) *member {
	m := new(member)
	opened, err := store.Open(store.Options{Dir: n.t.TempDir(), Disk: store.Disk{SyncData: func(*os.File) error {
		held := m.held.Swap(nil)
		if held == nil {
			return nil
		}
		close(held.reached)
		return <-held.release
	}}})
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _, _ = opened.Close() })
	m.config = Config{Log: opened.Log(0), Self: Peer{ID: id}, Timeout: LeastTimeout, Dial: n.dial, Logger: slog.New(slog.DiscardHandler)}
	var peers []Peer
	for _, founder := range founders {
		peers = append(peers, Peer{ID: founder})
	}
	if peers != nil {
		require.NoError(n.t, Found(m.config.Log, peers))
	}
	return m
}

func (n *testNet) start(m *member) *member {
	require.NoError(n.t, m.config.Log.Update(func(s *store.State) { s.Hosted = true }))
	g, err := Start(m.config, emptyMachine{})
	require.NoError(n.t, err)
	m.Group = g
	n.running.Store(m.config.Self.ID, g)
	n.t.Cleanup(func() { n.stop(g) })
	return m
}

func (n *testNet) stop(g *Group) {
	if n.running.CompareAndDelete(g.config.Self.ID, g) {
		assert.NoError(n.t, g.Close())
	}
}

func (m *member) commits() bool {
	_, _, err := m.Propose(nil).Wait()
	return err == nil
}

type emptyMachine struct{}

func (emptyMachine) Apply(uint64, uint64, []byte) error { return nil }
func (emptyMachine) Restore() error                     { return nil }

// An outsider sends a member the messages of a leader or a candidate.
type outsider struct {
	*member
	t         *testing.T
	transport *transport
	to        raft.Server
}

func (n *testNet) outsider(to *member) outsider {
	m := n.plan("outsider")
	transport := newTransport(m.config)
	n.t.Cleanup(func() { assert.NoError(n.t, transport.Close()) })
	return outsider{m, n.t, transport, to.config.Self.server()}
}

func (o outsider) send(term uint64, after store.EntryID, count uint64) (accepted bool, err error) {
	request := raft.AppendEntriesRequest{RPCHeader: o.transport.header, Term: term, PrevLogTerm: after.Term, PrevLogEntry: after.Index}
	for i := range count {
		request.Entries = append(request.Entries, &raft.Log{Term: term, Index: after.Index + 1 + i})
	}
	var answer raft.AppendEntriesResponse
	err = o.transport.sendAppend(o.to.ID, o.to.Address, &request, &answer)
	return answer.Success, err
}

func (o outsider) appends(term uint64, after store.EntryID, count uint64) bool {
	accepted, err := o.send(term, after, count)
	require.NoError(o.t, err)
	return accepted
}

func (o outsider) getsVote(term uint64, last store.EntryID) bool {
	request := raft.RequestVoteRequest{RPCHeader: o.transport.header, Term: term, LastLogTerm: last.Term, LastLogIndex: last.Index, LeadershipTransfer: true}
	var answer raft.RequestVoteResponse
	require.NoError(o.t, o.transport.RequestVote(o.to.ID, o.to.Address, &request, &answer))
	return answer.Granted
}

// snapshot returns the file of one that ends at an entry.
func (o outsider) snapshot(end store.EntryID) []byte {
	log := o.config.Log
	require.NoError(o.t, log.Update(func(s *store.State) { s.Hosted = true }))
	require.NoError(o.t, log.Seed(end, raft.Configuration{}, 0, func(sink frame.Sink) (int64, error) { return 0, sink([]byte("state"), 0) }))
	_, file, err := log.Open("")
	require.NoError(o.t, err)
	content, err := io.ReadAll(file)
	require.NoError(o.t, errors.Join(err, file.Close()))
	return content
}

func (o outsider) stream(end store.EntryID, size int, content io.Reader) error {
	request := raft.InstallSnapshotRequest{
		RPCHeader: o.transport.header, SnapshotVersion: raft.SnapshotVersionMax, Term: end.Term, LastLogTerm: end.Term, LastLogIndex: end.Index,
		Configuration: raft.EncodeConfiguration(raft.Configuration{}), Size: int64(size),
	}
	return o.transport.InstallSnapshot(o.to.ID, o.to.Address, &request, new(raft.InstallSnapshotResponse), content)
}

func (o outsider) install(end store.EntryID) error {
	content := o.snapshot(end)
	return o.stream(end, len(content), bytes.NewReader(content))
}

func TestADroppedMemberKeepsItsPromise(t *testing.T) {
	n := &testNet{t: t}
	m := n.start(n.plan("a"))
	require.True(t, n.outsider(m).appends(5, entry(0, 0), 10))
	// The second member is dropped while it is still empty.
	for range 2 {
		n.stop(m.Group)
		require.NoError(t, m.config.Log.Drop())
		n.start(m)
	}

	o := n.outsider(m)
	assert.False(t, o.appends(4, entry(0, 0), 1), "a leader of an earlier term")
	assert.False(t, o.getsVote(6, entry(4, 3)), "a candidate that lacks what was acknowledged")
	require.True(t, o.appends(6, entry(0, 0), 1))
	assert.True(t, o.getsVote(7, entry(6, 1)), "once the member has caught up")
}

func TestTheFirstMessageAfterASnapshotMayBeRepeated(t *testing.T) {
	n := &testNet{t: t}
	o, end := n.outsider(n.start(n.plan("a"))), entry(2, 100)
	require.NoError(t, o.install(end))
	assert.True(t, o.appends(2, end, 3))
	assert.True(t, o.appends(2, end, 4))
}

func TestALateSnapshotTakesNoAcknowledgedEntryAway(t *testing.T) {
	n := &testNet{t: t}
	m := n.start(n.plan("a"))
	o := n.outsider(m)
	require.True(t, o.appends(2, entry(0, 0), 10))
	require.NoError(t, o.install(entry(2, 5)))
	assert.True(t, m.config.Log.Holds(entry(2, 10)))
}

func TestADamagedSnapshotIsNotInstalled(t *testing.T) {
	n := &testNet{t: t}
	m := n.start(n.plan("a"))
	o, end := n.outsider(m), entry(2, 100)
	content := bytes.Replace(o.snapshot(end), []byte("state"), []byte("stale"), 1)
	require.ErrorContains(t, o.stream(end, len(content), bytes.NewReader(content)), "damaged")
	assert.Zero(t, m.LastIndex())
}

func TestALeaderThatFreezesWhileSendingASnapshotIsLeftBehind(t *testing.T) {
	t.Parallel()
	n := &testNet{t: t}
	m := n.start(n.plan("a"))
	content, feed := io.Pipe()
	frozen, candidate := n.outsider(m), n.outsider(m)
	sent := make(chan error)
	go func() { sent <- frozen.stream(entry(1, 100), 1<<30, content) }()
	_, err := feed.Write(make([]byte, 1<<20))
	require.NoError(t, err)

	time.Sleep(messageTime / 2) // so that the vote's own time does not run out at the same moment
	assert.True(t, candidate.getsVote(2, entry(1, 100)))
	require.NoError(t, feed.Close())
	assert.Error(t, <-sent)
}

func TestHandoversToADeadPeerLeaveTheLeaderWorking(t *testing.T) {
	t.Parallel()
	n := &testNet{t: t}
	founders := []string{"a", "b", "dead"}
	a, b := n.start(n.plan("a", founders...)), n.start(n.plan("b", founders...))
	eitherCommits := func() bool { return a.commits() || b.commits() }
	require.Eventually(t, eitherCommits, patience, retryInterval)
	for range 3 {
		assert.Error(t, a.HandOver(Peer{ID: "dead"}))
		assert.Error(t, b.HandOver(Peer{ID: "dead"}))
	}
	require.Eventually(t, eitherCommits, patience, retryInterval)
	for _, pair := range [][2]*member{{a, b}, {b, a}} {
		require.Eventually(t, func() bool {
			_ = pair[0].HandOver(pair[1].config.Self)
			return pair[1].commits()
		}, patience, retryInterval)
	}
}

func TestALeaderWhoseDiskHangsSendsNoHeartbeats(t *testing.T) {
	t.Parallel()
	n := &testNet{t: t}
	o := n.outsider(n.start(n.plan("a")))
	require.True(t, o.appends(1, entry(0, 0), 0))
	disk, updated := o.holdDisk(), make(chan error)
	go func() { updated <- o.config.Log.Update(func(*store.State) {}) }()
	require.Eventually(t, o.config.Log.Store().Stalled, patience, retryInterval)
	_, err := o.send(1, entry(0, 0), 0)
	assert.ErrorIs(t, err, errStalled)
	disk.release <- nil
	assert.NoError(t, <-updated)
}

func TestACandidateRefusesAHandover(t *testing.T) {
	n := &testNet{t: t}
	m := n.plan("a", "a", "b", "c")
	m.config.Timeout = patience
	n.start(m).Campaign()
	o := n.outsider(m)
	err := o.transport.TimeoutNow(o.to.ID, o.to.Address, &raft.TimeoutNowRequest{RPCHeader: o.transport.header}, new(raft.TimeoutNowResponse))
	assert.ErrorContains(t, err, "still a candidate")
}

// pair starts a group of two, and returns once one of them leads.
func (n *testNet) pair() (leader, follower *member) {
	leader, follower = n.plan("a", "a", "b"), n.plan("b", "a", "b")
	// No election may come between a test's steps.
	leader.config.Timeout, follower.config.Timeout = patience, patience
	n.start(follower)
	n.start(leader).Campaign()
	require.Eventually(n.t, func() bool { return leader.Barrier() == nil }, patience, retryInterval)
	return leader, follower
}

func TestAnEntryIsSentWhileTheLeaderWritesItButCommitsOnlyAfter(t *testing.T) {
	t.Parallel()
	for name, outcome := range map[string]error{"a slow disk": nil, "a failed disk": errors.New("no space")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leader, follower := (&testNet{t: t}).pair()
			disk, index := leader.holdDisk(), leader.LastIndex()+1
			isCommitted := func() bool { return leader.raft.CommitIndex() >= index }
			leader.Propose([]byte("change"))
			assert.Eventually(t, func() bool { return follower.LastIndex() >= index }, patience, time.Millisecond)
			assert.Never(t, isCommitted, 50*time.Millisecond, time.Millisecond)
			if disk.release <- outcome; outcome == nil {
				assert.Eventually(t, isCommitted, patience, time.Millisecond)
				return
			}
			<-leader.config.Log.Store().Failed()
			assert.Never(t, isCommitted, 50*time.Millisecond, time.Millisecond)
			assert.False(t, leader.HoldsLease(leader.Term()))
		})
	}
}

func TestALoneVoterWritesAnEntryBeforeItCommits(t *testing.T) {
	t.Parallel()
	n := &testNet{t: t}
	m := n.start(n.plan("a", "a"))
	require.Eventually(t, func() bool { return m.Barrier() == nil }, patience, retryInterval)
	disk, index := m.holdDisk(), m.LastIndex()+1
	change := m.Propose([]byte("change"))
	assert.Never(t, func() bool { return m.raft.CommitIndex() >= index }, 50*time.Millisecond, time.Millisecond)
	disk.release <- nil
	_, _, err := change.Wait()
	assert.NoError(t, err)
}

func TestAFollowerWhoseDiskIsSlowConfirmsReadsButNoEntry(t *testing.T) {
	leader, follower := (&testNet{t: t}).pair()
	disk, index := follower.holdDisk(), leader.LastIndex()+1
	change := leader.Propose([]byte("change"))
	<-disk.reached
	assert.NoError(t, leader.Confirm(leader.Term()))
	assert.Less(t, leader.raft.CommitIndex(), index)
	disk.release <- nil
	_, _, err := change.Wait()
	assert.NoError(t, err)
}

func TestAnOldAnswerConfirmsNothing(t *testing.T) {
	n := &testNet{t: t}
	leader, follower := n.pair()
	require.NoError(t, leader.Confirm(leader.Term()))
	n.stop(follower.Group)
	confirmed := make(chan error, 1)
	go func() { confirmed <- leader.Confirm(leader.Term()) }()
	assert.Never(t, func() bool { return len(confirmed) > 0 }, 100*time.Millisecond, time.Millisecond)
	n.stop(leader.Group)
	assert.Error(t, <-confirmed)
}

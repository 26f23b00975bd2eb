package group

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/raft/store"
)

const retryInterval = 25 * time.Millisecond

// transport is a member's raft.Transport. The library's own spends more on
// encoding and on passing a message between goroutines than a commit's sync costs,
// and has no place to wait for a disk that the groups share. This file is its sending half.
type transport struct {
	config Config
	store  *store.Store
	header raft.RPCHeader
	pool   *pool
	inbox  chan raft.RPC
	// raft is nil until the library has started.
	raft      atomic.Pointer[raft.Raft]
	followers followers
	leader    leaderContact
	// preVote is the request of the library's latest round of pre-votes.
	preVote atomic.Pointer[raft.RequestPreVoteRequest]
}

func newTransport(config Config) *transport {
	self := config.Self.server()
	return &transport{
		config: config, store: config.Log.Store(), pool: newPool(config.Dial), inbox: make(chan raft.RPC, 1),
		header: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(self.ID), Addr: []byte(self.Address)},
		// A member that has just started gives a leader a moment to find it.
		leader: leaderContact{heard: time.Now().Add(LeastTimeout/3 - config.Timeout), hungUp: wakeup.NewSignal()},
	}
}

func (t *transport) LocalAddr() raft.ServerAddress { return t.config.Self.server().Address }

func (t *transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

func (t *transport) DecodePeer(address []byte) raft.ServerAddress { return raft.ServerAddress(address) }

func (t *transport) Close() error {
	t.pool.close()
	return nil
}

// AppendEntriesPipeline declines, since one entry is under way at a time.
func (t *transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

var errStalled = errors.New("this node's disk does not answer")

// diskErr is checked before any message or answer leaves. A leader whose disk
// hangs would otherwise go on with heartbeats, and never be replaced.
func (t *transport) diskErr() error {
	if t.store.Stalled() {
		return errStalled
	}
	return t.store.Err()
}

func call[Request, Answer any](t *transport, to raft.ServerAddress, k kind, request *Request, answer *Answer) error {
	if err := t.diskErr(); err != nil {
		return err
	}
	return t.pool.exchange(to, func(w *messageConn) error {
		putJSON(w, k, request)
		if err := w.send(); err != nil {
			return err
		}
		return receiveJSON(w, answer)
	})
}

func receiveJSON[Answer any](w *messageConn, answer *Answer) error {
	body, err := w.receiveAnswer()
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}

// RequestPreVote keeps trying a voter that cannot be reached, for as long as the round
// lasts. A group then has a leader as soon as its majority is back, and not a round later.
func (t *transport) RequestPreVote(_ raft.ServerID, to raft.ServerAddress, request *raft.RequestPreVoteRequest, answer *raft.RequestPreVoteResponse) error {
	for t.preVote.Store(request); ; time.Sleep(2 * retryInterval) {
		err, r := call(t, to, preVoteKind, request, answer), t.raft.Load()
		if err == nil || r == nil || r.State() != raft.Candidate || t.preVote.Load() != request || t.pool.open.Err() != nil {
			return err
		}
	}
}

// RequestVote tries for a moment if the election was not forced by a silence.
// The first of a group that has just been split off reaches the other nodes
// before they have applied the split.
func (t *transport) RequestVote(_ raft.ServerID, to raft.ServerAddress, request *raft.RequestVoteRequest, answer *raft.RequestVoteResponse) error {
	const pause = 2 * time.Millisecond
	for began := time.Now(); ; time.Sleep(pause) {
		err := call(t, to, voteKind, request, answer)
		if err == nil || !request.LeadershipTransfer || time.Since(began) > LeastTimeout/2 {
			return err
		}
	}
}

func (t *transport) TimeoutNow(_ raft.ServerID, to raft.ServerAddress, request *raft.TimeoutNowRequest, answer *raft.TimeoutNowResponse) error {
	return call(t, to, timeoutNowKind, request, answer)
}

func (t *transport) InstallSnapshot(_ raft.ServerID, to raft.ServerAddress, request *raft.InstallSnapshotRequest, answer *raft.InstallSnapshotResponse, content io.Reader) error {
	// The follower checks and loads the snapshot before it answers, and surely does this much in a messageTime.
	const leastLoaded = 4 << 20
	if err := t.diskErr(); err != nil {
		return err
	}
	err := t.pool.exchangeOnce(to, func(w *messageConn) error {
		putJSON(w, snapshotKind, request)
		if err := w.send(); err != nil {
			return err
		}
		if _, err := io.CopyN(w, content, request.Size); err != nil {
			return err
		}
		_ = w.conn.SetDeadline(time.Now().Add(messageTime * time.Duration(2+request.Size/leastLoaded)))
		return receiveJSON(w, answer)
	})
	if _, refused := errors.AsType[refusalError](err); refused {
		t.config.Log.CheckSnapshot()
	}
	return err
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0 && request.LeaderCommitIndex == 0
}

// AppendEntries keeps trying while it makes sense. The library would back off
// for up to ten seconds, during which a follower that is back could not help
// to commit, and a rolling restart would stall.
func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, answer *raft.AppendEntriesResponse) error {
	if isHeartbeat(request) {
		// The library sends them however lately the follower has answered.
		if t.diskErr() == nil && t.followers.answeredWithin(id, request.Term, t.config.Timeout/10) {
			*answer = raft.AppendEntriesResponse{Term: request.Term, Success: true}
			return nil
		}
		return t.sendAppend(id, to, request, answer)
	}
	for {
		err := t.sendAppend(id, to, request, answer)
		if err == nil && answer.Success {
			t.acknowledge(id, request)
		}
		if err == nil || t.diskErr() != nil || !t.stillLeads(id, request.Term) {
			return err
		}
		time.Sleep(retryInterval)
	}
}

func (t *transport) sendAppend(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, answer *raft.AppendEntriesResponse) error {
	var sent time.Time
	err := t.pool.exchange(to, func(w *messageConn) error {
		var groupTime time.Duration
		if t.config.Clock != nil {
			groupTime = t.config.Clock.Time()
		}
		sent = time.Now()
		if err := t.diskErr(); err != nil {
			return err
		}
		if err := w.sendAppend(request, groupTime); err != nil {
			return err
		}
		// This node syncs while the follower does, and counts no answer before it is done.
		if len(request.Entries) > 0 {
			if err := t.store.Sync(); err != nil {
				return err
			}
			_ = w.conn.SetReadDeadline(time.Now().Add(messageTime))
		}
		body, err := w.receiveAnswer()
		return cmp.Or(err, decodeAppendAnswer(body, answer))
	})
	if err == nil && answer.Term == request.Term {
		t.followers.noteAnswer(id, request.Term, sent, t.otherVoters())
	}
	return err
}

// acknowledge returns when the library may count a follower's answer. A follower that the majority did
// not need is first given a rest, so that it later takes many entries with one message and one sync.
func (t *transport) acknowledge(id raft.ServerID, request *raft.AppendEntriesRequest) {
	count := len(request.Entries)
	reached := store.EntryID{Term: request.Term, Index: request.PrevLogEntry + uint64(count)}
	if wasNeeded := t.followers.noteReached(id, reached, t.otherVoters()); !wasNeeded && count > 0 && count < entriesPerMessage {
		t.rest()
	}
}

// rest ends early if commits stop, so that a spare follower soon stands in for a quicker one that fails.
func (t *transport) rest() {
	const step, mostSteps = 4 * time.Millisecond, 6
	r := t.raft.Load()
	for range mostSteps {
		committed := r.CommitIndex()
		if time.Sleep(step); r.CommitIndex() == committed {
			return
		}
	}
}

func (t *transport) otherVoters() (others []raft.Server) {
	if r := t.raft.Load(); r != nil {
		for _, server := range serversOf(r) {
			if server.Suffrage == raft.Voter && string(server.ID) != t.config.Self.ID {
				others = append(others, server)
			}
		}
	}
	return others
}

func (t *transport) hasOtherVoters() bool { return len(t.otherVoters()) > 0 }

func (t *transport) leads(term uint64) bool {
	r := t.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term && t.pool.open.Err() == nil
}

func (t *transport) stillLeads(follower raft.ServerID, term uint64) bool {
	return t.leads(term) && slices.ContainsFunc(serversOf(t.raft.Load()), func(s raft.Server) bool { return s.ID == follower })
}

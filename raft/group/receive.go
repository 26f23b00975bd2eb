package group

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicedb/sluice/raft/store"
)

// Consumer is where the library's main loop takes its messages from.
func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

// SetHeartbeatHandler declines the library's fast path for heartbeats. That changes
// a follower's term beside its main loop, and can make logs diverge. See hearHeartbeat.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

// serve answers a peer's messages until the connection ends.
func (t *transport) serve(conn net.Conn) {
	w := t.pool.adopt(conn)
	defer func() { _ = w.conn.Close() }()
	for fromLeader := false; ; {
		k, body, err := w.receive()
		if err != nil {
			if fromLeader {
				t.leader.hungUp.Send()
			}
			return
		}
		fromLeader = fromLeader || k == appendKind
		if err = cmp.Or(t.answer(w, k, body), t.diskErr()); err != nil {
			w.start(refusalKind)
			w.output = append(w.output, err.Error()...)
		}
		if w.send() != nil || err != nil {
			return
		}
	}
}

// answer leaves the answer to a message in the connection's output.
func (t *transport) answer(w *messageConn, k kind, body []byte) error {
	switch k {
	case appendKind:
		return t.answerAppend(w, body)
	case voteKind:
		t.leader.noteElection(t.config.Timeout)
		return answerJSON[raft.RequestVoteRequest](t, w, body)
	case preVoteKind:
		return answerJSON[raft.RequestPreVoteRequest](t, w, body)
	case timeoutNowKind:
		if !t.status().CanStand {
			return errors.New("this member is still a candidate in an earlier election")
		}
		t.leader.noteElection(t.config.Timeout)
		return answerJSON[raft.TimeoutNowRequest](t, w, body)
	case snapshotKind:
		return t.answerSnapshot(w, body)
	case statusKind:
		putJSON(w, answerKind, t.status())
		return nil
	}
	return errMalformed
}

func answerJSON[Request any](t *transport, w *messageConn, body []byte) error {
	var request Request
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	answer, err := t.deliver(any(&request).(raft.WithRPCHeader), nil)
	putJSON(w, answerKind, answer.Response)
	return err
}

// deliver gives the library a message, and waits for its answer.
func (t *transport) deliver(message raft.WithRPCHeader, content io.Reader) (raft.RPCResponse, error) {
	answered := make(chan raft.RPCResponse, 1)
	select {
	case t.inbox <- raft.RPC{Command: message, Reader: content, RespChan: answered}:
	case <-t.pool.open.Done():
	}
	select {
	case answer := <-answered:
		return answer, answer.Error
	case <-t.pool.open.Done():
		return raft.RPCResponse{}, raft.ErrTransportShutdown
	}
}

func (t *transport) answerAppend(w *messageConn, body []byte) error {
	request, groupTime, err := decodeAppend(body)
	if err != nil {
		return err
	}
	r := t.raft.Load()
	if r != nil && request.Term >= r.CurrentTerm() {
		// The time comes first, since it grows old while the entries are handled.
		if groupTime != 0 && t.config.Clock != nil {
			t.config.Clock.FollowTime(request.Term, groupTime)
		}
		t.leader.noteMessage()
	}
	if isHeartbeat(request) && r != nil && r.State() == raft.Follower && r.CurrentTerm() == request.Term {
		t.hearHeartbeat(r, request)
		w.putAppendAnswer(&raft.AppendEntriesResponse{Term: request.Term, Success: true})
		return nil
	}
	answer, err := t.deliver(request, nil)
	if err != nil {
		return err
	}
	w.putAppendAnswer(answer.Response.(*raft.AppendEntriesResponse))
	if len(request.Entries) == 0 {
		return nil // the leader counts nothing by it
	}
	return t.store.Sync()
}

// hearHeartbeat handles a heartbeat of the follower's current term, which is answered even while the
// library's main loop is busy. It is passed on to that loop too, unless the loop has just heard from
// the leader or still has an earlier message waiting.
func (t *transport) hearHeartbeat(r *raft.Raft, request *raft.AppendEntriesRequest) {
	if _, leader := r.LeaderWithID(); leader != "" && time.Since(r.LastContact()) < t.config.Timeout/10 {
		return
	}
	select {
	case t.inbox <- raft.RPC{Command: request, RespChan: make(chan raft.RPCResponse, 1)}:
	default:
	}
}

func (t *transport) answerSnapshot(w *messageConn, body []byte) error {
	var request raft.InstallSnapshotRequest
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	defer func() { _ = w.conn.SetDeadline(time.Time{}) }()
	content := io.LimitReader(w, request.Size)
	// The library would install it all the same, and drop later entries that this member has acknowledged.
	r, end := t.raft.Load(), store.EntryID{Term: request.LastLogTerm, Index: request.LastLogIndex}
	if r != nil && r.CurrentTerm() == request.Term && r.LastIndex() >= end.Index && t.config.Log.Holds(end) {
		_, err := io.Copy(io.Discard, content)
		putJSON(w, answerKind, raft.InstallSnapshotResponse{Term: request.Term, Success: true})
		return cmp.Or(err, t.store.Sync())
	}
	answer, err := t.deliver(&request, content)
	putJSON(w, answerKind, answer.Response)
	return err
}

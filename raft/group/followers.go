package group

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicedb/sluice/raft/store"
)

// followers is what a leader knows of the other members. Reads and denials use it to check that the
// leader still leads. The library's own check can count an answer to an old heartbeat, and its lease
// is only a timer for stepping down.
type followers struct {
	mutex sync.Mutex
	// term is the one that all the rest is about.
	term uint64
	byID map[raft.ServerID]*follower
	// majoritySent is the latest time since which a majority has been sent a message, and has answered it.
	majoritySent time.Time
	// changed is closed when that moves on, if anyone is waiting.
	changed chan struct{}
}

type follower struct {
	reached store.EntryID
	// sent is when the latest message that it has answered was sent.
	sent time.Time
	// probing is set while a goroutine sends it heartbeats, until it has answered one that was sent after probeAfter.
	probing    bool
	probeAfter time.Time
}

// get returns what is known of a follower in a term. A later term clears all that was known. For an
// earlier term it returns a value that is not kept. The mutex must be held.
func (fs *followers) get(id raft.ServerID, term uint64) *follower {
	if term > fs.term {
		fs.term, fs.byID, fs.majoritySent = term, make(map[raft.ServerID]*follower), time.Time{}
	}
	if term < fs.term || fs.byID == nil {
		return new(follower)
	}
	if fs.byID[id] == nil {
		fs.byID[id] = new(follower)
	}
	return fs.byID[id]
}

// quorumOfOthers returns how many of the other voters make a majority with the leader.
func quorumOfOthers(others []raft.Server) int { return (len(others) + 1) / 2 }

func (fs *followers) noteAnswer(id raft.ServerID, term uint64, sent time.Time, others []raft.Server) {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if f := fs.get(id, term); sent.After(f.sent) {
		f.sent = sent
	}
	if len(others) == 0 || term != fs.term {
		return
	}
	times := make([]time.Time, 0, 8)
	for _, voter := range others {
		times = append(times, fs.get(voter.ID, term).sent)
	}
	slices.SortFunc(times, time.Time.Compare)
	if fs.majoritySent = times[len(times)-quorumOfOthers(others)]; fs.changed != nil {
		close(fs.changed)
		fs.changed = nil
	}
}

func (fs *followers) answeredWithin(id raft.ServerID, term uint64, age time.Duration) bool {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	return time.Since(fs.get(id, term).sent) < age
}

// noteReached records how far a follower's log has got. It reports whether the follower was needed,
// which is so unless a majority had already got that far without it.
func (fs *followers) noteReached(id raft.ServerID, reached store.EntryID, others []raft.Server) (wasNeeded bool) {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	fs.get(id, reached.Term).reached = reached
	holders := 0
	for _, voter := range others {
		if voter.ID != id && !fs.get(voter.ID, reached.Term).reached.Before(reached) {
			holders++
		}
	}
	return holders < quorumOfOthers(others)
}

// followedSince reports whether a majority has answered messages that were sent
// after a time. If not, and if asked to, it returns a channel that tells of the next answer.
func (fs *followers) followedSince(term uint64, since time.Time, watch bool) (followed bool, changed <-chan struct{}) {
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if fs.term == term && fs.majoritySent.After(since) {
		return true, nil
	}
	if watch && fs.changed == nil {
		fs.changed = make(chan struct{})
	}
	return false, fs.changed
}

func (t *transport) hasAcknowledged(id string, entry store.EntryID) bool {
	t.followers.mutex.Lock()
	defer t.followers.mutex.Unlock()
	return t.followers.get(raft.ServerID(id), entry.Term).reached == entry
}

func (t *transport) holdsLease(term uint64) bool {
	followed, _ := t.followers.followedSince(term, time.Now().Add(-t.config.Timeout), false)
	return (followed || !t.hasOtherVoters()) && t.leads(term) && t.store.Err() == nil
}

var errNotLeading = errors.New("this member has ceased to lead")

func (t *transport) confirm(term uint64) error {
	for since := time.Now(); t.leads(term) && t.store.Err() == nil; {
		others := t.otherVoters()
		followed, changed := t.followers.followedSince(term, since, true)
		if followed || len(others) == 0 {
			return nil
		}
		for _, voter := range others {
			t.probe(voter, term, since)
		}
		select {
		case <-changed:
		case <-time.After(retryInterval):
		}
	}
	return errNotLeading
}

// probe sees to it that a follower is sent a heartbeat later than the given time. Each follower has at
// most one under way, so they do not pile up for one that has gone silent.
func (t *transport) probe(voter raft.Server, term uint64, after time.Time) {
	fs := &t.followers
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	f := fs.get(voter.ID, term)
	if f.probeAfter = after; f.probing || f.sent.After(after) {
		return
	}
	f.probing = true
	go func() {
		for again := true; again; {
			var answer raft.AppendEntriesResponse
			err := t.sendAppend(voter.ID, voter.Address, &raft.AppendEntriesRequest{RPCHeader: t.header, Term: term}, &answer)
			if err != nil {
				time.Sleep(retryInterval)
			}
			fs.mutex.Lock()
			again = err == nil && answer.Term == term && term == fs.term && !f.sent.After(f.probeAfter)
			f.probing = again
			fs.mutex.Unlock()
		}
	}()
}

package replica

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/shard/commit"
)

const (
	// A leader that could not start to serve tries again after this long.
	retryInterval = 20 * time.Millisecond
	// While keys have expired, a leader logs the time this often, so that all replicas reclaim them.
	tickInterval = time.Second
	// With AckLeader no one waits for a commit, so it is left to fill for this long.
	ackLeaderPause = 5 * time.Millisecond
)

var errNotLeading = errors.New("this node does not lead the group")

// An exclusiveTask is work that a leader must do while no call runs, such as a handover or a split.
// The leader first stops serving and commits all that has run, so that no call is left in doubt. It
// starts a new leadership afterwards.
type exclusiveTask struct {
	work   func(last *leadership) error
	result chan error
}

func (r *Replica) runExclusive(ctx context.Context, request exclusiveTask) error {
	request.result = make(chan error, 1)
	select {
	case r.exclusiveTasks <- request:
		return <-request.result
	case <-ctx.Done():
		return ctx.Err()
	case <-r.open.Done():
		return errNotLeading
	}
}

// HandOver makes another voter the leader.
func (r *Replica) HandOver(ctx context.Context, to group.Peer) error {
	return r.runExclusive(ctx, exclusiveTask{work: func(*leadership) error { return r.Group.HandOver(to) }})
}

// Split makes the shards from first on a new group with this number.
func (r *Replica) Split(ctx context.Context, number, first int) error {
	return r.runExclusive(ctx, exclusiveTask{work: func(last *leadership) error {
		split, _ := json.Marshal(Split{number, first, r.Extent().End, r.Voters()}) // it has only strings and numbers
		r.machine.setLeadsNext(true)
		defer r.machine.setLeadsNext(false)
		return last.propose(splitEntry, split, r.clock.loggedTime().Milliseconds())
	}})
}

func (m *machine) setLeadsNext(leads bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.leadsNext = leads
}

// campaign serves whenever the group has elected this replica, until the replica is closed.
func (r *Replica) campaign() {
	for r.open.Err() == nil {
		if lead := r.takeLead(); lead != nil {
			lead.serve()
			continue
		}
		var retry <-chan time.Time
		if r.IsLeader() {
			retry = time.After(retryInterval)
		}
		select {
		case <-r.open.Done():
		case <-r.Elections():
		case <-retry:
		case request := <-r.exclusiveTasks:
			request.result <- errNotLeading
		}
	}
}

func (r *Replica) takeLead() *leadership {
	term := r.Term()
	// After the barrier, all that any leader has had acknowledged is applied here.
	if !r.IsLeader() || r.Barrier() != nil {
		return nil
	}
	m := &r.machine
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if !r.IsLeader() || r.Term() != term || r.open.Err() != nil || r.log.Store().Err() != nil {
		return nil
	}
	if m.partial != nil && m.Term == term {
		// A change of several entries was cut short in this term. Only a new term discards its first
		// part.
		go r.Campaign()
		return nil
	}
	if !r.startClock() {
		return nil
	}
	lead := &leadership{replica: r, term: term, queue: commit.NewQueue(), ended: make(chan struct{}), sequence: m.next(term)}
	if m.Version < entryVersion && !lead.inheritScripts() {
		return nil
	}
	r.shards.Serve(lead)
	r.leadership.Store(lead)
	if m.Term != term {
		r.logger.Info("leading the group", "term", term)
	}
	return lead
}

// inheritScripts makes the scripts that the roster kept in format 1 the group's first change in this format.
func (l *leadership) inheritScripts() (known bool) {
	records, known := l.replica.config.FormerScripts()
	if len(records) == 0 {
		return known
	}
	l.records = records
	l.queue.Join(0)
	return l.replica.shards.Replay(records, 0) == nil
}

// serve makes one commit after another, until the leadership ends.
func (l *leadership) serve() {
	r := l.replica
	defer r.machine.stopLeading()
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for lastSent := time.Now(); r.IsLeader() && r.Term() == l.term; {
		logTime := false
		select {
		case <-l.ended:
			return
		case <-r.open.Done():
			return
		case <-r.Elections():
			continue
		case request := <-r.exclusiveTasks:
			request.result <- l.pauseFor(request)
			return
		case <-ticker.C:
			if r.clock.stepIsDue() {
				_ = l.pauseFor(exclusiveTask{work: r.step}) // whoever leads next tries again
				return
			}
			if logTime = r.clock.Now()-r.clock.loggedTime() > tickInterval/2 && r.shards.Due(); !logTime {
				continue
			}
		case <-l.queue.Wanted():
		}
		if r.config.AckLeader {
			time.Sleep(ackLeaderPause - time.Since(lastSent))
		} else {
			l.queue.Linger()
		}
		if l.send(logTime) != nil {
			return
		}
		lastSent = time.Now()
	}
}

func (l *leadership) pauseFor(request exclusiveTask) error {
	r := l.replica
	r.shards.StopServing()
	// Whoever leads these shards next can then honour the watches.
	l.Append(r.shards.Watches(), 0)
	if err := l.send(false); err != nil {
		return err
	}
	// A batch that ran before the shards closed, and asks for its ticket only now, was part of that commit.
	l.queue.Close(nil)
	r.machine.stopLeading()
	return request.work(l)
}

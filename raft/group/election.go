package group

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/raft"

	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/raft/store"
)

// The library notices a lost leader only by a random timer, and then needs most
// voters' timers to have run out too. This file starts elections sooner. A follower
// counts its leader as lost when it has been silent for Config.Timeout, or at once
// when its connection closes and it cannot be asked any more. The follower then
// asks the other voters for their status. If a majority has lost the leader too,
// the one with the best log stands for election. So a member that is cut off
// alone never raises the term, and its return disturbs no one.
//
// None of this bears on safety: it only decides when the library holds an election.

// leaderContact is what a follower has heard from its leader.
type leaderContact struct {
	mutex sync.Mutex
	heard time.Time
	// gone is set if the leader has since been found to have stopped, or stepped down.
	gone bool
	// hungUp receives a value when a connection on which a leader spoke has closed.
	hungUp wakeup.Signal
}

func (c *leaderContact) noteMessage() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.heard, c.gone = time.Now(), false
}

// noteElection gives an election that has begun a moment to end, before the member takes part in another.
func (c *leaderContact) noteElection(timeout time.Duration) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.gone || time.Since(c.heard) > timeout/2 {
		c.heard, c.gone = time.Now().Add(-timeout/2), false
	}
}

// lostIn returns how much longer the leader may be silent before it counts as lost.
func (c *leaderContact) lostIn(timeout time.Duration) time.Duration {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.gone {
		return 0
	}
	return timeout - time.Since(c.heard)
}

// A status is what a voter tells another that has lost the leader.
type status struct {
	ID string
	// Leads and LostLeader are both false while the voter follows a leader.
	Leads, LostLeader bool
	// CanStand is false while the library holds an election of its own, which cannot be hurried.
	CanStand bool
	Last     store.EntryID
	Applied  uint64
}

func (t *transport) status() status {
	own := status{ID: t.config.Self.ID, Last: t.config.Log.LastEntry()}
	if r := t.raft.Load(); r != nil {
		state := r.State()
		own.Leads, own.CanStand, own.Applied = state == raft.Leader, state == raft.Follower, r.AppliedIndex()
		own.LostLeader = !own.Leads && t.leader.lostIn(t.config.Timeout) <= 0
	}
	return own
}

// chooseCandidate returns the voter that should stand for election, or "" if none
// should. The statuses are those of the voters that have answered, out of so many.
func chooseCandidate(statuses []status, voters, group int) string {
	if slices.ContainsFunc(statuses, func(s status) bool { return s.Leads }) {
		return ""
	}
	lost := slices.DeleteFunc(slices.Clone(statuses), func(s status) bool { return !s.LostLeader })
	electable := slices.DeleteFunc(slices.Clone(lost), func(candidate status) bool {
		votes := 0
		for _, voter := range lost {
			if !candidate.Last.Before(voter.Last) {
				votes++
			}
		}
		return !candidate.CanStand || 2*votes <= voters
	})
	if len(electable) == 0 {
		return ""
	}
	// A member that has applied more serves sooner. The hash gives different groups different leaders.
	rank := func(s status) uint64 { return xxhash.Sum64String(s.ID + "/" + strconv.Itoa(group)) }
	return slices.MaxFunc(electable, func(a, b status) int {
		return cmp.Or(a.Last.Compare(b.Last), cmp.Compare(a.Applied, b.Applied), cmp.Compare(rank(a), rank(b)))
	}).ID
}

// watchLeader replaces lost leaders until the member is closed.
func (g *Group) watchLeader() {
	const firstPause = 4 * time.Millisecond
	t := g.transport
	timer := time.NewTimer(t.leader.lostIn(g.config.Timeout))
	defer timer.Stop()
	for pause := firstPause; ; {
		select {
		case <-t.pool.open.Done():
			return
		case <-t.leader.hungUp:
			t.checkLeader()
		case <-timer.C:
		}
		wait := t.leader.lostIn(g.config.Timeout)
		switch {
		case g.IsLeader():
			wait, pause = g.config.Timeout, firstPause
		case wait > 0:
			pause = firstPause
		default:
			g.standIfChosen()
			// The other voters lose the leader a moment later, or not at all.
			wait, pause = pause/2+rand.N(pause), min(2*pause, g.config.Timeout/2)
		}
		timer.Reset(wait)
	}
}

// checkLeader follows a hang-up, which may also mean only that the leader had connections to spare.
func (t *transport) checkLeader() {
	address, id := t.raft.Load().LeaderWithID()
	if id == "" || string(id) == t.config.Self.ID {
		return
	}
	c := &t.leader
	c.mutex.Lock()
	heard := c.heard
	c.mutex.Unlock()
	select {
	case answer := <-t.askStatus([]raft.Server{{Address: address}}):
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.gone = (answer == nil || !answer.Leads) && c.heard.Equal(heard)
	case <-time.After(t.config.Timeout / 4):
	}
}

// askStatus sends one value for each server, which is nil if it could not be asked.
func (t *transport) askStatus(servers []raft.Server) <-chan *status {
	answers := make(chan *status, len(servers))
	for _, server := range servers {
		go func() {
			answer := new(status)
			if call(t, server.Address, statusKind, new(struct{}), answer) != nil {
				answer = nil
			}
			answers <- answer
		}()
	}
	return answers
}

func (g *Group) standIfChosen() {
	t := g.transport
	voters, _ := g.Members()
	own := t.status()
	if !slices.Contains(voters, own.ID) || !own.CanStand {
		return
	}
	// Voters that go by different answers could both stand, so each waits a moment
	// for more than a bare majority, though not for a leader that has gone silent.
	others := t.otherVoters()
	answers, giveUp := t.askStatus(others), time.After(g.config.Timeout/2)
	var statuses []status
	for pending := len(others); pending > 0; {
		select {
		case answer := <-answers:
			if pending--; answer == nil {
				continue
			}
			if statuses = append(statuses, *answer); len(statuses) == quorumOfOthers(others) {
				giveUp = time.After(g.config.Timeout / 30)
			}
		case <-giveUp:
			pending = 0
		}
	}
	// The others may have chosen by the status as it was.
	if t.status() == own && chooseCandidate(append(statuses, own), len(voters), g.config.Log.Group()) == own.ID {
		g.Campaign()
	}
}

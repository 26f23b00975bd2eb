package cluster

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/engine/command"
)

const (
	// A Cluster client begins its scan on all primaries within beginWindow.
	beginWindow = 2 * time.Second
	// scanPause is how long the first scan of a round is held. Scans that do not wait for it call
	// meanwhile, which shows that they belong to other clients before any has been given an error.
	scanPause = 50 * time.Millisecond
	// Past this many rounds, all are forgotten. That can only repeat keys.
	maxRounds = 1 << 14
)

// scans is a command.Scans.
type scans struct {
	now   func() time.Time
	mutex sync.Mutex
	// rounds has the latest round of each signature.
	rounds map[string]*scanRound
}

// A scanRound is the scans with one signature that have begun together, one on each of some nodes.
// They belong to one Cluster client only if each takes a turn, in which it is refused and repeats its
// call while all the others wait.
type scanRound struct {
	began time.Time
	// ids has the scans by their nodes.
	ids map[string]uint32
	// turns lists the scans that have begun their turn, in order.
	turns []uint32
	// due has the verdicts that the latest turn has yet to be given.
	due []command.ScanVerdict
}

func newScans(now func() time.Time) *scans {
	return &scans{now: now, rounds: make(map[string]*scanRound)}
}

// Scans is part of command.Cluster.
func (r *Router) Scans() command.Scans { return r.scans }

func (*scans) Pause() { time.Sleep(scanPause) }

func (s *scans) Begin(signature, node string) (id uint32) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	round := s.rounds[signature]
	// A second scan on one node is another client's, and there is no telling which
	// is whose. Those of the round that is dropped then cover the whole cluster.
	if round == nil || round.ids[node] != 0 || len(round.turns) > 0 || s.now().Sub(round.began) > beginWindow {
		if len(s.rounds) == maxRounds {
			clear(s.rounds)
		}
		round = &scanRound{began: s.now(), ids: make(map[string]uint32)}
		s.rounds[signature] = round
	}
	round.ids[node] = 1 + rand.Uint32N(math.MaxUint32)
	return round.ids[node]
}

func (s *scans) Continue(signature string, id uint32, primaries []string) command.ScanVerdict {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	round := s.rounds[signature]
	// A Cluster client scans only primaries.
	if round == nil || id == 0 || !slices.ContainsFunc(primaries, func(node string) bool { return round.ids[node] == id }) {
		return command.ScanAll
	}
	verdict := round.next(id, primaries)
	if verdict == command.ScanAll {
		delete(s.rounds, signature)
	}
	return verdict
}

// next returns the verdict on a call of one of the round's scans. ScanAll ends the round.
func (r *scanRound) next(id uint32, primaries []string) command.ScanVerdict {
	lacksScan := func(node string) bool { return r.ids[node] == 0 }
	lacksTurn := func(node string) bool { return !slices.Contains(r.turns, r.ids[node]) }
	isLatest := len(r.turns) > 0 && r.turns[len(r.turns)-1] == id
	switch {
	case len(primaries) == 1:
		// No key can repeat, and every plain client's scan would pass for one that has begun on all primaries.
		return command.ScanAll
	case slices.ContainsFunc(primaries, lacksScan), len(r.due) > 0 && !isLatest:
		return command.ScanAll
	case len(r.due) > 0:
	case len(r.turns) == 0:
		r.turns, r.due = []uint32{id}, []command.ScanVerdict{command.ScanPause, command.ScanRefuse, command.ScanLater}
	case !slices.Contains(r.turns, id):
		r.turns, r.due = append(r.turns, id), []command.ScanVerdict{command.ScanRefuse, command.ScanLater}
	case slices.ContainsFunc(primaries, lacksTurn), isLatest:
		// Either this scan has not waited for the others, or it had the last turn and covers the cluster.
		return command.ScanAll
	default:
		return command.ScanNothing
	}
	verdict := r.due[0]
	r.due = r.due[1:]
	return verdict
}

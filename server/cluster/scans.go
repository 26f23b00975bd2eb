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
	// A client begins its scan on all primaries within beginWindow. One that goes on at once, while
	// it is still reaching the others, is kept waiting for up to gatherTime.
	beginWindow = 2 * time.Second
	gatherTime  = 50 * time.Millisecond
	// The first group's leader is told this often of a host that keeps reading the slot map.
	readerRenewal = 10 * time.Second
	// Past this many hosts or scans, all are forgotten. That can only repeat keys.
	maxNotes = 1 << 14
)

// scans is a command.Scans.
type scans struct {
	now   func() time.Time
	mutex sync.Mutex
	// readers has when each host that has read the slot map last counted as news.
	readers map[string]time.Time
	// rounds has the latest of each signature.
	rounds map[string]*scanRound
}

// A scanRound is the scans with one signature that have begun together, one on each of some nodes.
type scanRound struct {
	began time.Time
	ids   map[string]uint32
	// covering is set once all primaries have begun, to the scan that covers the cluster.
	covering uint32
}

func newScans(now func() time.Time) *scans {
	return &scans{now: now, readers: make(map[string]time.Time), rounds: make(map[string]*scanRound)}
}

// Scans is part of command.Cluster.
func (r *Router) Scans() command.Scans { return r.scans }

func (s *scans) NoteMapReader(host string) (isNews bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.now().Sub(s.readers[host]) < readerRenewal {
		return false
	}
	if len(s.readers) == maxNotes {
		clear(s.readers)
	}
	s.readers[host] = s.now()
	return true
}

func (s *scans) HasReadMap(host string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return !s.readers[host].IsZero()
}

func (s *scans) Begin(signature, node string) (id uint32) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	round := s.rounds[signature]
	// A second scan on one node is another client's, and there is no telling which
	// is whose. Those of the round that is dropped then cover the whole cluster.
	if round == nil || round.ids[node] != 0 || round.covering != 0 || s.now().Sub(round.began) > beginWindow {
		if len(s.rounds) == maxNotes {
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
	if round.covering == 0 && !slices.ContainsFunc(primaries, func(node string) bool { return round.ids[node] == 0 }) {
		round.covering = round.ids[primaries[0]]
	}
	switch {
	case round.covering == id:
		return command.ScanAll
	case round.covering != 0:
		return command.ScanNothing
	case s.now().Sub(round.began) < gatherTime:
		return command.ScanLater
	}
	// A scan that begins later must not count on this one, which is a plain client's as far as anyone knows.
	delete(s.rounds, signature)
	return command.ScanAll
}

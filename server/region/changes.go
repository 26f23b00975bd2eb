// Package region shares the usage of global policies with other regions.
//
// Each subject that changes is reported within 100 ms. A subject that changes
// often is reported once in that time, so traffic follows the number of subjects
// and not the number of calls. Reports hold running totals, so sending one again is
// harmless. That is all the recovery there is: a report that may have been lost is
// sent again, and when it is not known what was lost, all live tallies are.
package region

import (
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/tally"
	"github.com/sluicedb/sluice/protocol"
)

const (
	// maxQueued bounds the subjects that wait to be sent. Past it, all tallies are sent instead.
	maxQueued   = 1 << 20
	stripeCount = 16
	// Keys are copied into blocks of this size, since an allocation for each would cost more than the decision.
	blockSize = 16 << 10
)

// The mark in a stored tally says how it was last queued. It is the sum of a
// stripe's round, whose low bits are the stripe's number, and one of these states.
const (
	preparedOnce = iota * stripeCount
	preparedTwice
	listedByKey

	// roundStep is the difference between one round of a stripe and the next.
	roundStep = 4 * stripeCount
)

// A changeQueue collects the subjects whose tallies have changed. Its stripes are sent
// in turn, each once an interval, so that decisions never wait behind a whole interval's
// reports. A stripe is a run of slots, and so takes few of a cluster's commits at either end.
type changeQueue struct{ stripes [stripeCount]stripe }

type stripe struct {
	// round changes each time that the stripe is taken.
	round atomic.Uint64

	mutex sync.Mutex
	changes
	block strings.Builder
	// term is the node's SoleTerm from before this round began.
	term uint64
}

// changes are what some subjects have to tell, in either of two forms.
type changes struct {
	// prepared has reports that were written during the call, while the record was in
	// the processor's cache. That is cheapest for a subject that seldom changes.
	prepared []*preparedReports
	// keys has those of records that are read when they are sent. That is cheapest
	// for a busy subject, as further calls need do nothing.
	keys []string
	// overflowed is set if some changes are in neither.
	overflowed bool
}

func (q *changeQueue) start() {
	for i := range q.stripes {
		q.stripes[i].round.Store(rand.Uint64()*roundStep + uint64(i))
	}
}

// Queue is part of command.Regions.
func (q *changeQueue) Queue(key, subject []byte, policy string, totals tally.Stored, isWhole bool) uint64 {
	mark := totals.Mark()
	s := &q.stripes[mark%stripeCount]
	if mark == 0 {
		s = &q.stripes[protocol.ShardOf(key, stripeCount)]
	} else if mark == s.round.Load()+listedByKey {
		return mark
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	round := s.round.Load()
	isBusy := mark == round+preparedTwice || mark == round-roundStep+listedByKey
	switch {
	case len(s.keys)+chunkSize*len(s.prepared) >= maxQueued/stripeCount:
		s.overflowed = true
		return round + listedByKey
	case isBusy || !isWhole || s.term == 0:
		s.list(key)
		return round + listedByKey
	}
	if len(s.prepared) == 0 || s.prepared[len(s.prepared)-1].isFull() {
		s.prepared = append(s.prepared, newPreparedReports(s.term))
	}
	if s.prepared[len(s.prepared)-1].add(subject, policy, totals); mark == round+preparedOnce {
		return round + preparedTwice
	}
	return round + preparedOnce
}

func (s *stripe) list(key []byte) {
	if s.block.Cap()-s.block.Len() < len(key) {
		s.block.Reset()
		s.block.Grow(max(blockSize, len(key)))
	}
	start := s.block.Len()
	s.block.Write(key)
	s.keys = append(s.keys, s.block.String()[start:])
}

// take empties the stripe, and starts a round under the given SoleTerm. The records of
// the listed keys are read after this, so a change that found its key listed is seen too.
func (s *stripe) take(term uint64) changes {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	taken := s.changes
	for _, p := range taken.prepared {
		p.flush()
	}
	s.changes, s.term = changes{keys: make([]string, 0, len(taken.keys)+len(taken.keys)/4)}, term
	s.round.Add(roundStep)
	return taken
}

func (c *changes) merge(other changes) {
	if c.keys == nil {
		c.keys = other.keys
	} else {
		c.keys = append(c.keys, other.keys...)
	}
	c.prepared, c.overflowed = append(c.prepared, other.prepared...), c.overflowed || other.overflowed
}

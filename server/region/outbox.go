// Package region shares the usage of global policies with other regions.
//
// A decision only marks its subject's tally. Within 100 ms the marked tallies
// are read and sent, so traffic follows the keys that changed and not the
// requests. Tallies hold running totals, so sending one again is harmless, and
// that is the whole of the recovery: a report that may be lost is sent again,
// and when it is not known what was lost, all live tallies are.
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
	// maxMarked bounds the keys that wait in lists. Past it, all tallies are sent.
	maxMarked = 1 << 20
	// stripeCount is a power of two, so a round keeps its remainder when it overflows.
	stripeCount = 16
	// Keys are copied into blocks of this size, since an allocation each would cost more than the tally.
	blockSize = 16 << 10
)

// An outbox lists the tallies that have changed. Its stripes are sent in turn, each
// once an interval, so that decisions never wait behind a whole interval's reports.
// A stripe is a run of slots, and so takes few of a cluster's commits at either end.
type outbox struct{ stripes [stripeCount]stripe }

type stripe struct {
	// round changes when the list is taken. A tally that holds it is listed already.
	// Its remainder by stripeCount is the stripe's number.
	round atomic.Uint64

	mutex      sync.Mutex
	keys       []string
	block      strings.Builder
	overflowed bool
}

func (o *outbox) start() {
	for i := range o.stripes {
		o.stripes[i].round.Store(rand.Uint64()*stripeCount + uint64(i))
	}
}

// Queue is part of command.Regions.
func (o *outbox) Queue(key, _ []byte, _ string, totals tally.Stored, _ bool) uint64 {
	mark := totals.Mark()
	if mark == o.stripes[mark%stripeCount].round.Load() {
		return mark
	}
	return o.stripes[protocol.ShardOf(key, stripeCount)].add(key)
}

func (s *stripe) add(key []byte) (round uint64) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.keys) == maxMarked/stripeCount {
		s.overflowed = true
		return s.round.Load()
	}
	if s.block.Cap()-s.block.Len() < len(key) {
		s.block.Reset()
		s.block.Grow(max(blockSize, len(key)))
	}
	start := s.block.Len()
	s.block.Write(key)
	s.keys = append(s.keys, s.block.String()[start:])
	return s.round.Load()
}

// take empties the list. A tally is read after this, so a change that finds
// itself listed already is in time to be seen.
func (s *stripe) take() (keys []string, overflowed bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	keys, overflowed = s.keys, s.overflowed
	s.keys, s.overflowed = make([]string, 0, len(keys)+len(keys)/4), false
	s.round.Add(stripeCount)
	return keys, overflowed
}

package decisionlog

import (
	"hash/maphash"

	"github.com/sluicedb/sluice/engine/event"
)

// These bound the lines of denials in a second, and so the work and the disk that a flood can take.
const (
	maxDenialLines = 50_000
	maxDenialSize  = 4 << 20
	// After so many records have found no room, not even the lines that exist are added to.
	maxRefused = 200_000
)

// maxSumsSize is the size at which the sums are written before their second is over.
const maxSumsSize = 6 << 20

// sums are the events of one second, in the order in which each first came.
type sums struct {
	records []byte
	// places finds a summed record by the hash of its identity.
	places map[uint64]int32
	seed   maphash.Seed

	denialLines, denialSize, refused int
}

func newSums() *sums { return &sums{places: make(map[uint64]int32), seed: maphash.MakeSeed()} }

// add returns how many of the events had no room.
func (s *sums) add(records []byte) (dropped int64) {
	for record := range event.Each(records) {
		if !record.Kind().IsSummed() {
			s.records = append(s.records, record...)
			continue
		}
		hash := maphash.Bytes(s.seed, record.Identity())
		if place, found := s.places[hash]; found && event.First(s.records[place:]).Absorb(record) {
			continue
		}
		if record.Kind().IsDenial() {
			if s.denialLines == maxDenialLines || s.denialSize >= maxDenialSize {
				dropped, s.refused = dropped+record.Count(), s.refused+1
				continue
			}
			s.denialLines, s.denialSize = s.denialLines+1, s.denialSize+len(record)
		}
		s.places[hash], s.records = int32(len(s.records)), append(s.records, record...)
	}
	return dropped
}

func (s *sums) isFlooded() bool { return s.refused >= maxRefused }

func (s *sums) isFull() bool { return len(s.records) >= maxSumsSize }

func (s *sums) reset() {
	clear(s.places)
	s.records, s.denialLines, s.denialSize, s.refused = s.records[:0], 0, 0, 0
}

package table

import (
	"math/bits"

	"github.com/sluicedb/sluice/memory"
)

// A ref names a record by its page and its slot in that page.
type ref uint32

const (
	slotBits = 12
	maxPages = 1 << (32 - slotBits)

	minSlotSize = memory.PageSize >> slotBits
	// Slot sizes rise by two bytes up to here, and then by an eighth at most.
	maxTightSize = 128
	// A larger record is a page of its own, on the Go heap.
	maxSlotSize = 8 << 10
)

func makeRef(page, slot int) ref { return ref(page<<slotBits | slot) }
func (r ref) page() int          { return int(r >> slotBits) }
func (r ref) slot() int          { return int(r & (1<<slotBits - 1)) }

// slotSize returns the size of the slot that holds a record of size bytes.
func slotSize(size int) int {
	step := 2
	if size > maxTightSize {
		step = 1 << (bits.Len(uint(size-1)) - 4)
	}
	return max(minSlotSize, (size+step-1)&-step)
}

// A page holds records of one slot size in its first used slots.
type page struct {
	data     []byte
	slotSize uint32
	used     uint32
	// earliest is no later than any of the records' expiry times, so that Sweep
	// can pass over the page.
	earliest int64
}

// slabs stores records with no gaps: all pages of a slot size but its last are
// full, because the last record moves into any slot that is freed. So memory
// cannot fragment, and what one size frees another can use.
type slabs struct {
	budget  *memory.Budget
	pages   []page
	freeIDs []int
	bySize  map[int]*[]int // the pages of each slot size, in order
}

func (s *slabs) record(r ref) record {
	page := &s.pages[r.page()]
	start := r.slot() * int(page.slotSize)
	end := start + int(page.slotSize)
	return page.data[start:end:end]
}

// holds reports whether a record is at r.
func (s *slabs) holds(r ref) bool {
	return r.page() < len(s.pages) && r.slot() < int(s.pages[r.page()].used)
}

func (s *slabs) noteExpiry(r ref, at int64) {
	page := &s.pages[r.page()]
	page.earliest = min(page.earliest, at)
}

// full reports whether page numbers are running out. It leaves a sixteenth of them for the writes
// that are never refused, such as those of a replay.
func (s *slabs) full() bool { return len(s.pages)-len(s.freeIDs) > maxPages-maxPages/16 }

func (s *slabs) allocate(size int) (ref, record) {
	size = slotSize(size)
	var id int
	if size > maxSlotSize {
		s.budget.Charge(memory.HeapCost(size))
		id = s.addPage(make([]byte, size), size)
	} else {
		id = s.pageWithRoom(size)
	}
	page := &s.pages[id]
	page.used++
	r := makeRef(id, int(page.used-1))
	return r, s.record(r)
}

func (s *slabs) pageWithRoom(size int) int {
	ids := s.bySize[size]
	if ids == nil {
		if s.bySize == nil {
			s.bySize = make(map[int]*[]int)
		}
		ids = new([]int)
		s.bySize[size] = ids
	}
	if len(*ids) == 0 || int(s.pages[last(*ids)].used+1)*size > memory.PageSize {
		s.budget.Charge(memory.PageSize)
		*ids = append(*ids, s.addPage(memory.NewPage()[:], size))
	}
	return last(*ids)
}

func (s *slabs) addPage(data []byte, slotSize int) int {
	added := page{data: data, slotSize: uint32(slotSize), earliest: Never}
	if len(s.freeIDs) > 0 {
		id := last(s.freeIDs)
		s.freeIDs = s.freeIDs[:len(s.freeIDs)-1]
		s.pages[id] = added
		return id
	}
	if len(s.pages) == maxPages {
		panic("table: no page numbers are left")
	}
	s.pages = append(s.pages, added)
	return len(s.pages) - 1
}

// free releases a slot, and fills it with the last record of that size. It returns where that
// record came from, which is hole itself if nothing had to move.
func (s *slabs) free(hole ref) (from ref) {
	size := int(s.pages[hole.page()].slotSize)
	if size > maxSlotSize {
		s.removePage(hole.page())
		return hole
	}
	ids := s.bySize[size]
	tail := &s.pages[last(*ids)]
	tail.used--
	from = makeRef(last(*ids), int(tail.used))
	if from != hole {
		moved := s.record(from)
		copy(s.record(hole), moved)
		s.noteExpiry(hole, moved.expiresAt())
	}
	if tail.used == 0 {
		s.removePage(from.page())
		*ids = (*ids)[:len(*ids)-1]
	}
	return from
}

func (s *slabs) removePage(id int) {
	if page := s.pages[id]; page.slotSize > maxSlotSize {
		s.budget.Charge(-memory.HeapCost(len(page.data)))
	} else {
		s.budget.Charge(-memory.PageSize)
		memory.FreePage((*memory.Page)(page.data))
	}
	s.pages[id] = page{earliest: Never}
	s.freeIDs = append(s.freeIDs, id)
}

func (s *slabs) clear() {
	for id, page := range s.pages {
		if page.data != nil {
			s.removePage(id)
		}
	}
	*s = slabs{budget: s.budget}
}

func last(ids []int) int { return ids[len(ids)-1] }

package limiter

import (
	"encoding/binary"
	"sort"
)

const (
	hitSize = 16
	// A larger ring is not worth keeping for the next call.
	maxSpareRing = 64 << 10
)

var le = binary.LittleEndian

// hits is a queue of charges, oldest first, at most one per millisecond.
//
// A hit holds its time and a running total of tokens, so any sum is one
// subtraction. Totals may wrap around; only their differences matter.
//
// The ring lies in the stored value itself. Dropping old hits changes only
// this struct, so a call that charges nothing writes nothing.
type hits struct {
	ring        []byte
	head, count int
	// base is the running total before the oldest hit.
	base uint64
	// detached is set when the ring is not the one in the stored value.
	detached bool
	// writtenFrom and writtenTo span the bytes of the ring that have changed since it was loaded.
	writtenFrom, writtenTo int
}

func (h *hits) capacity() int { return len(h.ring) / hitSize }

func (h *hits) offset(i int) int {
	i += h.head
	if i >= h.capacity() {
		i -= h.capacity()
	}
	return i * hitSize
}

func (h *hits) slot(i int) []byte { return h.ring[h.offset(i):][:hitSize] }

func (h *hits) write(i int, at int64, total uint64) {
	offset := h.offset(i)
	le.PutUint64(h.ring[offset:], uint64(at))
	le.PutUint64(h.ring[offset+8:], total)
	if h.writtenTo == 0 || offset < h.writtenFrom {
		h.writtenFrom = offset
	}
	h.writtenTo = max(h.writtenTo, offset+hitSize)
}

func (h *hits) time(i int) int64 { return int64(le.Uint64(h.slot(i))) }

// totalThrough returns the running total up to and including hit i. For -1 it returns base.
func (h *hits) totalThrough(i int) uint64 {
	if i < 0 {
		return h.base
	}
	return le.Uint64(h.slot(i)[8:])
}

func (h *hits) tokens(i int) int64 { return int64(h.totalThrough(i) - h.totalThrough(i-1)) }

// tokensAfter returns the sum of the hits that are newer than hit i.
func (h *hits) tokensAfter(i int) int64 { return int64(h.totalThrough(h.count-1) - h.totalThrough(i)) }
func (h *hits) total() int64            { return h.tokensAfter(-1) }

// search returns the first hit for which found is true, or count if there is none. It searches from
// the oldest hit in doubling strides, so its cost depends on where the answer lies and not on the
// length of the queue.
func (h *hits) search(found func(i int) bool) int {
	low, high := 0, 0
	for high < h.count && !found(high) {
		low, high = high+1, 2*high+1
	}
	return low + sort.Search(min(high, h.count)-low, func(i int) bool { return found(low + i) })
}

// drop forgets the oldest n hits.
func (h *hits) drop(n int) {
	if n > 0 {
		h.base = h.totalThrough(n - 1)
		h.head, h.count = (h.head+n)%h.capacity(), h.count-n
	}
}

func (h *hits) endsAt(at int64) bool { return h.count > 0 && h.time(h.count-1) == at }

func (h *hits) hasRoom(at int64) bool { return h.count < h.capacity() || h.endsAt(at) }

// subtract takes tokens off hit i, which has at least that many.
func (h *hits) subtract(i int, tokens int64) {
	for ; i < h.count; i++ {
		h.write(i, h.time(i), h.totalThrough(i)-uint64(tokens))
	}
	for h.count > 0 && h.tokens(h.count-1) == 0 {
		h.count--
	}
}

func (h *hits) subtractNewest(tokens int64) {
	for tokens > 0 && h.count > 0 {
		taken := min(tokens, h.tokens(h.count-1))
		h.subtract(h.count-1, taken)
		tokens -= taken
	}
}

func (l *Limiter) addHit(at, tokens int64) {
	h := &l.hits
	if !h.hasRoom(at) {
		l.resizeRing(max(1, 2*h.count))
	}
	total := h.totalThrough(h.count-1) + uint64(tokens)
	if !h.endsAt(at) {
		h.count++
	}
	h.write(h.count-1, at, total)
}

// addOldestHit adds tokens at the old end of the queue: as a new hit at the given time, or as part
// of the oldest hit if that one is at least as old.
func (l *Limiter) addOldestHit(at, tokens int64) {
	h := &l.hits
	if h.count == 0 || h.time(0) > at {
		l.resizeRing(h.count + 1)
		h.head, h.count = h.count, h.count+1
		h.write(0, at, h.base)
	}
	h.base -= uint64(tokens)
}

func (l *Limiter) resizeRing(capacity int) {
	h, size := &l.hits, capacity*hitSize
	ring := l.spareRing
	if h.detached || cap(ring) < size {
		ring = make([]byte, size)
		if size <= maxSpareRing {
			l.spareRing = ring
		}
	}
	ring = ring[:size]
	live := ring[:h.count*hitSize]
	copied := copy(live, h.ring[h.head*hitSize:])
	copy(live[copied:], h.ring)
	h.ring, h.head, h.detached = ring, 0, true
}

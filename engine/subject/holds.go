package subject

import (
	"bytes"
	"slices"

	"github.com/sluicedb/sluice/engine/limiter"
)

// A holdList has a hold for each of a subject's reservations, oldest first:
//
//	holdsMark | holds | tags | width (32 bits) | count (32) | open (32) | earliest (64)
//
// Each hold has room for width debits, so all are of one size. A hold that is settled or has
// expired keeps its place until the list is full, so that a call changes only its own hold and the
// trailer. open counts the holds that are not settled, and is exact until the time earliest, before
// which none of them expires. Each hold has a tag, which is one byte of its ticket's hash, so that
// a search reads only the tags.
//
// A nil list has no holds.
type holdList []byte

const (
	// holdsMark is the first byte of a list. No record starts with it, which tells the two apart.
	holdsMark   = 0xff
	trailerSize = 20
)

// A hold is one reservation's charges to one subject:
//
//	the ticket's hash (64 bits) | time of the charge (64) | expiry time, or 0 once settled (64) | debits
type hold []byte

const holdHeaderSize = 24

// A debit is what a hold took from one limit's own quota, or from one grant.
type debit struct {
	// code is the limit's, with creditBit set for a grant.
	code uint32
	// tokens is what was charged. Once the hold is settled, it is what the quota got back.
	tokens int64
	// mark is the limit's running total after the charge, or the grant's expiry time.
	mark int64
}

const (
	debitSize = 20
	creditBit = 1 << 31
)

func (h hold) ticket() uint64   { return le.Uint64(h) }
func (h hold) chargedAt() int64 { return int64(le.Uint64(h[8:])) }
func (h hold) expiresAt() int64 { return int64(le.Uint64(h[16:])) }
func (h hold) isSettled() bool  { return h.expiresAt() == 0 }
func (h hold) width() int       { return (len(h) - holdHeaderSize) / debitSize }

func (h hold) debit(i int) debit {
	stored := h[holdHeaderSize+i*debitSize:][:debitSize]
	return debit{le.Uint32(stored), int64(le.Uint64(stored[4:])), int64(le.Uint64(stored[12:]))}
}

func (h hold) setDebit(i int, c debit) {
	stored := h[holdHeaderSize+i*debitSize:][:debitSize]
	le.PutUint32(stored, c.code)
	le.PutUint64(stored[4:], uint64(c.tokens))
	le.PutUint64(stored[12:], uint64(c.mark))
}

func (h hold) set(ticket uint64, chargedAt, expiresAt int64, debits []debit) {
	le.PutUint64(h, ticket)
	le.PutUint64(h[8:], uint64(chargedAt))
	le.PutUint64(h[16:], uint64(expiresAt))
	for i, c := range debits {
		h.setDebit(i, c)
	}
	clear(h[holdHeaderSize+len(debits)*debitSize:])
}

func (list holdList) trailer() []byte  { return list[len(list)-trailerSize:] }
func (list holdList) width() int       { return int(le.Uint32(list.trailer())) }
func (list holdList) holdSize() int    { return holdHeaderSize + list.width()*debitSize }
func (list holdList) offset(i int) int { return 1 + i*list.holdSize() }
func (list holdList) hold(i int) hold  { return hold(list[list.offset(i):][:list.holdSize()]) }

func (list holdList) count() int {
	if list == nil {
		return 0
	}
	return int(le.Uint32(list.trailer()[4:]))
}

func (list holdList) setCounts(count int, open, earliest int64) {
	le.PutUint32(list.trailer()[4:], uint32(count))
	le.PutUint32(list.trailer()[8:], uint32(open))
	le.PutUint64(list.trailer()[12:], uint64(earliest))
}

func (list holdList) wellFormed() bool {
	return len(list) > trailerSize && list[0] == holdsMark && list.count() <= list.capacity()
}

func (list holdList) capacity() int { return (len(list) - 1 - trailerSize) / (list.holdSize() + 1) }

func (list holdList) tagOffset(i int) int { return list.offset(list.capacity()) + i }

func (list holdList) hasRoom(debits int) bool {
	return list != nil && debits <= list.width() && list.count() < list.capacity()
}

// open returns how many holds are open, and a time before which none of them expires.
func (list holdList) open(now int64) (open, earliest int64) {
	if list == nil {
		return 0, limiter.Never
	}
	earliest = int64(le.Uint64(list.trailer()[12:]))
	if earliest > now {
		return int64(le.Uint32(list.trailer()[8:])), earliest
	}
	earliest = limiter.Never
	for i := range list.count() {
		if at := list.hold(i).expiresAt(); at > now {
			open, earliest = open+1, min(earliest, at)
		}
	}
	return open, earliest
}

// timeUntilOpen returns how long it takes for enough holds to expire that at most most are open.
func (list holdList) timeUntilOpen(most, now int64, scratch *[]int64) int64 {
	times := (*scratch)[:0]
	for i := range list.count() {
		if at := list.hold(i).expiresAt(); at > now {
			times = append(times, at)
		}
	}
	*scratch = times
	switch excess := int64(len(times)) - most; {
	case most < 0:
		return limiter.Never
	case excess <= 0:
		return 0
	case excess == 1:
		return slices.Min(times) - now
	default:
		slices.Sort(times)
		return times[excess-1] - now
	}
}

// add puts a hold in the next place, for which the list must have room, and returns that place.
func (list holdList) add(ticket uint64, now, expiresAt int64, debits []debit) (place int) {
	open, earliest := list.open(now)
	place = list.count()
	list.hold(place).set(ticket, now, expiresAt, debits)
	list[list.tagOffset(place)] = byte(ticket)
	list.setCounts(place+1, open+1, min(earliest, expiresAt))
	return place
}

// find returns the place of a ticket's open hold, or -1.
func (list holdList) find(ticket uint64, now int64) int {
	if list == nil {
		return -1
	}
	tags := list[list.tagOffset(0):][:list.count()]
	for place := 0; ; place++ {
		skipped := bytes.IndexByte(tags[place:], byte(ticket))
		if skipped < 0 {
			return -1
		}
		place += skipped
		if list.hold(place).ticket() == ticket && list.hold(place).expiresAt() > now {
			return place
		}
	}
}

// chargedAfter returns how much has been charged to a limit after own, a debit of the hold at
// place, and has not been refunded. total is the limit's running total. Once the result is known to
// reach enough, it may return that instead.
func (list holdList) chargedAfter(place int, own debit, total, enough int64) int64 {
	for i := list.count() - 1; i > place; i-- {
		h := list.hold(i)
		for j := range list.width() {
			switch c := h.debit(j); {
			case c.code != own.code || c.tokens == 0:
			case h.isSettled():
				total -= c.tokens
			case total-c.mark >= enough:
				return enough
			}
		}
	}
	return total - own.mark
}

// rebuilt builds a new list in buffer, with only the open holds and room for as many again plus
// one. Each has room for at least width debits. The settled holds are dropped, so what they
// refunded is added to the marks of the holds before them.
func (list holdList) rebuilt(buffer []byte, width int, now int64) holdList {
	var open int
	earliest := int64(limiter.Never)
	for i := range list.count() {
		if h := list.hold(i); h.expiresAt() > now {
			open, earliest = open+1, min(earliest, h.expiresAt())
			for j := width; j < h.width() && h.debit(j).tokens > 0; j++ {
				width++
			}
		}
	}
	size := 1 + (2*open+1)*(holdHeaderSize+width*debitSize+1) + trailerSize
	made := holdList(slices.Grow(buffer[:0], size)[:size])
	clear(made)
	made[0] = holdsMark
	le.PutUint32(made.trailer(), uint32(width))
	made.setCounts(open, int64(open), earliest)

	refunded, tags := make(refunds, 0, 8), made[made.tagOffset(0):]
	for i := list.count() - 1; i >= 0; i-- {
		if h := list.hold(i); h.isSettled() {
			refunded = refunded.add(h)
		} else if h.expiresAt() > now {
			open--
			copy(made.hold(open), h)
			tags[open] = byte(h.ticket())
			refunded.moveMarks(made.hold(open))
		}
	}
	return made
}

// refunds has, for each limit, what some settled holds have given back.
type refunds []debit

func (sums refunds) indexOf(code uint32) int {
	return slices.IndexFunc(sums, func(sum debit) bool { return sum.code == code })
}

func (sums refunds) add(settled hold) refunds {
	for j := range settled.width() {
		c := settled.debit(j)
		if i := sums.indexOf(c.code); i >= 0 {
			sums[i].tokens += c.tokens
		} else if c.tokens > 0 {
			sums = append(sums, c)
		}
	}
	return sums
}

func (sums refunds) moveMarks(earlier hold) {
	for j := range earlier.width() {
		c := earlier.debit(j)
		if i := sums.indexOf(c.code); i >= 0 {
			c.mark += sums[i].tokens
			earlier.setDebit(j, c)
		}
	}
}

package table

import (
	"bytes"
	"math/bits"
	"unsafe"

	"github.com/sluicedb/sluice/memory"
)

const (
	groupSlots    = 12
	groupsPerPage = memory.PageSize / int(unsafe.Sizeof(group{}))
)

// A group is one cache line of the index. Its used slots come first.
type group struct {
	// A slot's tag is a byte of its key's hash, or 0 if the slot is empty.
	tags [groupSlots]byte
	// overflow is 0, or the number of the group that continues this full one.
	overflow uint32
	refs     [groupSlots]ref
}

type slotContent struct {
	tag byte
	ref ref
}

// tagOf returns a key's tag. It is the top byte of the hash, because the low bits choose the group.
func tagOf(hash uint64) byte { return max(1, byte(hash>>56)) }

func (g *group) used() int {
	if empty := bytes.IndexByte(g.tags[:], 0); empty >= 0 {
		return empty
	}
	return groupSlots
}

// A slotSet has bit 8n+7 for slot n below 8, and bit 8n+3 for slot 8+n.
type slotSet uint64

// match returns the slots that have this tag. It compares all the tags at once, as two words.
func (g *group) match(tag byte) slotSet {
	pattern := uint64(tag) * 0x0101010101010101
	low, high := le.Uint64(g.tags[:8])^pattern, le.Uint64(g.tags[4:])^pattern
	return slotSet(zeroBytes(low) | zeroBytes(high)>>36)
}

// zeroBytes sets the top bit of each byte that is 0, and no other bit.
func zeroBytes(word uint64) uint64 {
	const low7 = 0x7f7f7f7f7f7f7f7f
	return ^(word&low7 + low7 | word | low7)
}

func (s slotSet) first() int {
	bit := bits.TrailingZeros64(uint64(s))
	return bit>>3 | ^bit&4<<1
}

func (s slotSet) rest() slotSet { return s & (s - 1) }

// A groupList is an array of groups that grows a page at a time.
type groupList struct {
	pages []*[groupsPerPage]group
	count uint32
}

func (l *groupList) at(i uint32) *group {
	return &l.pages[i/uint32(groupsPerPage)][i%uint32(groupsPerPage)]
}

func (l *groupList) push(budget *memory.Budget) {
	if int(l.count) == len(l.pages)*groupsPerPage {
		budget.Charge(memory.PageSize)
		l.pages = append(l.pages, (*[groupsPerPage]group)(unsafe.Pointer(memory.NewPage())))
	}
	*l.at(l.count) = group{}
	l.count++
}

func (l *groupList) truncate(count uint32, budget *memory.Budget) {
	l.count = count
	for last := len(l.pages) - 1; last*groupsPerPage >= int(count); last-- {
		budget.Charge(-memory.PageSize)
		memory.FreePage((*memory.Page)(unsafe.Pointer(l.pages[last])))
		l.pages = l.pages[:last]
	}
}

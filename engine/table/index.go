package table

import (
	"math/bits"

	"github.com/sluicedb/sluice/memory"
)

// The index grows and shrinks to keep the average number of records in a home group within these
// bounds. A key's home group is the one that its hash selects, where a lookup starts.
const (
	maxLoad = 10
	minLoad = 4
)

// index maps hashes to records by linear hashing: it grows by splitting one
// home group in two, so there is never a rehash, nor two tables at once.
type index struct {
	budget *memory.Budget
	homes  groupList
	// mask covers the smallest power of two that is no less than homes.count.
	mask uint32

	overflows    groupList // numbered from 1
	freeOverflow uint32    // the first of a chain of unused ones
}

func (x *index) homeNumber(hash uint64) uint32 {
	number := uint32(hash) & x.mask
	// A group that does not exist yet is still part of the one it will split
	// from. The choice is random, so a branch here would often be mispredicted.
	missing := uint32(int32(x.homes.count-1-number) >> 31)
	return number &^ (missing & (x.mask ^ x.mask>>1))
}

func (x *index) home(hash uint64) *group { return x.homes.at(x.homeNumber(hash)) }

func (x *index) next(g *group) *group {
	if g.overflow == 0 {
		return nil
	}
	return x.overflows.at(g.overflow - 1)
}

func (x *index) insert(hash uint64, content slotContent) {
	if x.homes.count == 0 {
		x.addHome()
	}
	g := x.home(hash)
	for g.overflow != 0 {
		g = x.next(g)
	}
	slot := g.used()
	if slot == groupSlots {
		g, slot = x.extend(g), 0
	}
	g.tags[slot], g.refs[slot] = content.tag, content.ref
}

// locate finds the slot that points to a record.
func (x *index) locate(hash uint64, r ref) (*group, int) {
	for g := x.home(hash); ; g = x.next(g) {
		for matches := g.match(tagOf(hash)); matches != 0; matches = matches.rest() {
			if slot := matches.first(); g.refs[slot] == r {
				return g, slot
			}
		}
	}
}

func (x *index) repoint(hash uint64, from, to ref) {
	g, slot := x.locate(hash, from)
	g.refs[slot] = to
}

// remove takes a record out of the index. The last slot of the chain moves into the gap, so there
// are no tombstones.
func (x *index) remove(hash uint64, r ref) {
	g, slot := x.locate(hash, r)
	var beforeTail *group
	tail := x.home(hash)
	for tail.overflow != 0 {
		beforeTail, tail = tail, x.next(tail)
	}
	last := tail.used() - 1
	g.tags[slot], g.refs[slot] = tail.tags[last], tail.refs[last]
	tail.tags[last] = 0
	if last == 0 && beforeTail != nil {
		x.unlinkNext(beforeTail)
	}
}

func (x *index) extend(g *group) *group {
	if x.freeOverflow == 0 {
		x.overflows.push(x.budget)
		x.freeOverflow = x.overflows.count
	}
	g.overflow = x.freeOverflow
	added := x.next(g)
	x.freeOverflow = added.overflow
	*added = group{}
	return added
}

func (x *index) unlinkNext(g *group) {
	number, unlinked := g.overflow, x.next(g)
	g.overflow = unlinked.overflow
	unlinked.overflow, x.freeOverflow = x.freeOverflow, number
}

// drain empties a home group's chain into contents.
func (x *index) drain(home *group, contents []slotContent) []slotContent {
	for g := home; g != nil; g = x.next(g) {
		for slot := range g.used() {
			contents = append(contents, slotContent{g.tags[slot], g.refs[slot]})
		}
	}
	for home.overflow != 0 {
		x.unlinkNext(home)
	}
	*home = group{}
	return contents
}

func (x *index) addHome() {
	x.homes.push(x.budget)
	x.updateMask()
}

func (x *index) removeHome() {
	x.homes.truncate(x.homes.count-1, x.budget)
	x.updateMask()
}

func (x *index) updateMask() { x.mask = 1<<bits.Len32(x.homes.count-1) - 1 }

func (x *index) clear() {
	x.homes.truncate(0, x.budget)
	x.overflows.truncate(0, x.budget)
	*x = index{budget: x.budget}
}

// grow splits the next home group, if the index is crowded.
func (t *Table) grow() {
	x := &t.index
	if t.count <= int(x.homes.count)*maxLoad {
		return
	}
	added := x.homes.count
	source := added &^ (1 << (bits.Len32(added) - 1))
	t.regrouped = x.drain(x.homes.at(source), t.regrouped[:0])
	x.addHome()
	for _, content := range t.regrouped {
		t.slabs.record(content.ref).prefetch()
	}
	for _, content := range t.regrouped {
		x.insert(t.hashAt(content.ref), content)
	}
}

// shrink undoes the last split, if the index is sparse.
func (t *Table) shrink() {
	x := &t.index
	if x.homes.count == 1 || t.count >= int(x.homes.count)*minLoad {
		return
	}
	removed := x.homes.count - 1
	t.regrouped = x.drain(x.homes.at(removed), t.regrouped[:0])
	x.removeHome()
	for _, content := range t.regrouped {
		// A group's number is the low bits of its keys' hashes.
		x.insert(uint64(removed), content)
	}
}

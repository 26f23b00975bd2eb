package collection

import (
	"math"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// A SortedSet orders its members by score, and then by their bytes. A member's
// rank is its position in that order. Packed, each item is a score and a member.
type SortedSet struct {
	packed
}

const scoreSize = 8

// OpenSortedSet returns the sorted set of a key that is of this kind or does not exist.
func OpenSortedSet(key *keyspace.Key, kind keyspace.Kind) SortedSet {
	return SortedSet{packed{key, kind}}
}

func (s SortedSet) tree() *scoreTree {
	tree, _ := s.key.Object().(*scoreTree)
	return tree
}

func (s SortedSet) entry(offset int) (member []byte, score float64, next int) {
	item, next := s.item(offset)
	return item[scoreSize:], math.Float64frombits(le.Uint64(item)), next
}

// Len returns the number of members.
func (s SortedSet) Len() int {
	if tree := s.tree(); tree != nil {
		return len(tree.scores)
	}
	return s.len()
}

// Score returns a member's score.
func (s SortedSet) Score(member []byte) (score float64, found bool) {
	if tree := s.tree(); tree != nil {
		score, found = tree.scores[string(member)]
		return score, found
	}
	_, score, found = s.locate(member)
	return score, found
}

func (s SortedSet) locate(member []byte) (offset int, score float64, found bool) {
	for offset := firstItem; offset < s.end(); {
		candidate, score, next := s.entry(offset)
		if string(candidate) == string(member) {
			return offset, score, true
		}
		offset = next
	}
	return 0, 0, false
}

// Set adds a member or changes its score.
func (s SortedSet) Set(member []byte, score float64) {
	if score == 0 {
		// This turns -0 into 0.
		score = 0
	}
	if s.tree() == nil {
		if offset, _, found := s.locate(member); found || s.len() < maxPackedMembers && len(member) <= maxPackedMemberSize {
			s.setPacked(member, score, offset)
			return
		}
		s.unpack()
	}
	s.key.PutMember(member, le.AppendUint64(nil, math.Float64bits(score)))
}

// setPacked inserts a member, and removes its previous item at the offset old, unless that is 0. It
// inserts first, so that the key is never empty and keeps its expiry time.
func (s SortedSet) setPacked(member []byte, score float64, old int) {
	offset := firstItem
	for offset < s.end() {
		other, otherScore, next := s.entry(offset)
		if otherScore > score || otherScore == score && string(other) > string(member) {
			break
		}
		offset = next
	}
	var buffer [scoreSize + maxPackedMemberSize]byte
	s.splice(offset, 0, append(le.AppendUint64(buffer[:0], math.Float64bits(score)), member...))
	if old >= offset {
		old = s.skip(offset, 1) + old - offset
	}
	if old != 0 {
		s.splice(old, 1)
	}
}

func (s SortedSet) unpack() {
	tree := newScoreTree()
	s.Range(0, s.len(), func(member []byte, score float64) { tree.set(string(member), score) })
	s.key.StoreObject(s.kind, s.key.ExpiresAt(), tree)
}

// Remove reports whether the member was there.
func (s SortedSet) Remove(member []byte) bool {
	if s.tree() != nil {
		return s.key.RemoveMember(member)
	}
	offset, _, found := s.locate(member)
	if found {
		s.splice(offset, 1)
	}
	return found
}

// RemoveRange removes the members from rank start up to, but not including, end.
func (s SortedSet) RemoveRange(start, end int) {
	tree := s.tree()
	switch {
	case start >= end:
	case end-start == s.Len():
		s.key.Delete()
	case tree != nil:
		for range end - start {
			s.key.RemoveMember([]byte(tree.order.at(start).member))
		}
	default:
		s.splice(s.skip(firstItem, start), end-start)
	}
}

// Range visits the members from rank start up to, but not including, end.
func (s SortedSet) Range(start, end int, visit func(member []byte, score float64)) {
	if tree := s.tree(); tree != nil {
		tree.walk(start, end, false, visit)
		return
	}
	for offset := s.skip(firstItem, start); start < end; start++ {
		member, score, next := s.entry(offset)
		visit(member, score)
		offset = next
	}
}

// RangeBackward is like Range, but from the highest of those ranks to the lowest.
func (s SortedSet) RangeBackward(start, end int, visit func(member []byte, score float64)) {
	if tree := s.tree(); tree != nil {
		tree.walk(start, end, true, visit)
		return
	}
	var offsets [maxPackedMembers]int
	for rank, offset := 0, firstItem; rank < end; rank, offset = rank+1, s.skip(offset, 1) {
		offsets[rank] = offset
	}
	for rank := end - 1; rank >= start; rank-- {
		member, score, _ := s.entry(offsets[rank])
		visit(member, score)
	}
}

// ScoreAt returns the score at a rank.
func (s SortedSet) ScoreAt(rank int) float64 {
	if tree := s.tree(); tree != nil {
		return tree.order.at(rank).score
	}
	_, score, _ := s.entry(s.skip(firstItem, rank))
	return score
}

// Rank returns the rank of a member that has this score.
func (s SortedSet) Rank(member []byte, score float64) int {
	return s.countUntil(point{score: score, member: member})
}

// CountBelow returns how many members score less than bound, or, if inclusive,
// no more than it.
func (s SortedSet) CountBelow(bound float64, inclusive bool) int {
	return s.countUntil(point{score: bound, anyMember: true, inclusive: inclusive})
}

// CountBefore is like CountBelow, but compares the members' bytes. All scores must be equal.
func (s SortedSet) CountBefore(bound []byte, inclusive bool) int {
	return s.countUntil(point{member: bound, anyScore: true, inclusive: inclusive})
}

func (s SortedSet) countUntil(p point) int {
	if tree := s.tree(); tree != nil {
		return tree.order.countUntil(p)
	}
	count := 0
	for offset := firstItem; offset < s.end(); count++ {
		member, score, next := s.entry(offset)
		if isBeyond(p, score, member) {
			break
		}
		offset = next
	}
	return count
}

// A point is a place in the order of a sorted set. It lies just before the members that equal it
// or, if inclusive is set, just after them.
type point struct {
	score               float64
	member              []byte
	anyScore, anyMember bool
	inclusive           bool
}

func isBeyond[Member string | []byte](p point, score float64, member Member) bool {
	switch {
	case !p.anyScore && score != p.score:
		return score > p.score
	case !p.anyMember && string(member) != string(p.member):
		return string(member) > string(p.member)
	}
	return !p.inclusive
}

package collection

import (
	"iter"
	"math"
)

// scoreTree is a large sorted set. As an object, a member's value is its score.
type scoreTree struct {
	scores map[string]float64
	order  rankNode
	bytes  int
	// peak is the most members that the map has had. Size needs it because a Go map never shrinks.
	peak int
}

func newScoreTree() *scoreTree { return &scoreTree{scores: make(map[string]float64)} }

func (t *scoreTree) Size() int {
	const fixed, perTreeSlot = 512, 48 // a node may be half empty
	return fixed + mapSlotSize*t.peak + perTreeSlot*len(t.scores) + t.bytes
}

func (t *scoreTree) set(member string, score float64) {
	if old, found := t.scores[member]; found {
		t.order.remove(scored{old, member})
	} else {
		t.bytes += len(member)
	}
	t.scores[member] = score
	t.order.insert(scored{score, member})
	t.peak = max(t.peak, len(t.scores))
}

func (t *scoreTree) remove(member string) bool {
	score, found := t.scores[member]
	if found {
		delete(t.scores, member)
		t.order.remove(scored{score, member})
		t.bytes -= len(member)
	}
	return found
}

func (t *scoreTree) Put(member, value []byte) {
	t.set(string(member), math.Float64frombits(le.Uint64(value)))
}

func (t *scoreTree) Remove(member []byte) bool { return t.remove(string(member)) }

func (t *scoreTree) Member(member []byte) (value []byte, found bool) {
	score, found := t.scores[string(member)]
	if !found {
		return nil, false
	}
	return le.AppendUint64(nil, math.Float64bits(score)), true
}

func (t *scoreTree) Len() int { return len(t.scores) }

func (t *scoreTree) Members() iter.Seq2[[]byte, []byte] {
	return func(yield func(member, value []byte) bool) {
		var buffer []byte
		for member, score := range t.scores {
			buffer = le.AppendUint64(append(buffer[:0], member...), math.Float64bits(score))
			if !yield(buffer[:len(member)], buffer[len(member):]) {
				return
			}
		}
	}
}

// walk visits the members from rank start up to end, in either direction.
func (t *scoreTree) walk(start, end int, backward bool, visit func(member []byte, score float64)) {
	var member []byte
	for start < end {
		var items []scored
		if backward {
			leaf, last := t.order.leafAt(end - 1)
			items = leaf[max(last+1-(end-start), 0) : last+1]
			end -= len(items)
		} else {
			leaf, first := t.order.leafAt(start)
			items = leaf[first:min(first+end-start, len(leaf))]
			start += len(items)
		}
		for i := range items {
			if backward {
				i = len(items) - 1 - i
			}
			member = append(member[:0], items[i].member...)
			visit(member, items[i].score)
		}
	}
}

package collection

import (
	"bytes"
	"iter"
	"math"

	"github.com/tidwall/btree"
)

// positionTree is a large list. As a keyspace.Object, its members are the items' positions and its
// values are the items. A push takes the position just beyond one end, so the other items keep
// theirs.
type positionTree struct {
	items btree.Map[int64, []byte]
	bytes int
}

func positionMember(position int64) []byte { return le.AppendUint64(nil, uint64(position)) }

func (t *positionTree) Len() int { return t.items.Len() }

func (t *positionTree) Size() int {
	const fixed, perItem = 256, 72 // a node may be half empty
	return fixed + perItem*t.items.Len() + t.bytes
}

func (t *positionTree) Put(member, value []byte) {
	old, _ := t.items.Set(int64(le.Uint64(member)), bytes.Clone(value))
	t.bytes += len(value) - len(old)
}

func (t *positionTree) Remove(member []byte) bool {
	old, found := t.items.Delete(int64(le.Uint64(member)))
	t.bytes -= len(old)
	return found
}

func (t *positionTree) Member(member []byte) (value []byte, found bool) {
	return t.items.Get(int64(le.Uint64(member)))
}

// Members searches anew for each item, since the tree may change between them.
func (t *positionTree) Members() iter.Seq2[[]byte, []byte] {
	return func(yield func(member, value []byte) bool) {
		// Pushes during the walk must not make it endless.
		last, _, _ := t.items.Max()
		for from := int64(math.MinInt64); ; {
			cursor := t.items.Iter()
			if !cursor.Seek(from) || cursor.Key() > last {
				return
			}
			from = cursor.Key() + 1
			if !yield(positionMember(cursor.Key()), cursor.Value()) {
				return
			}
		}
	}
}

func (t *positionTree) position(index int) int64 {
	position, _, _ := t.items.GetAt(index)
	return position
}

func (t *positionTree) walk(start, end int, visit func(item []byte)) {
	if start >= end {
		return
	}
	t.items.Ascend(t.position(start), func(_ int64, item []byte) bool {
		visit(item)
		start++
		return start < end
	})
}

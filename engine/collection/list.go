package collection

import "github.com/sluicedb/sluice/engine/keyspace"

// A List is a sequence of items that grows and shrinks at its ends.
type List struct {
	packed
}

// An End is one of the two ends of a list.
type End bool

// The ends of a list.
const (
	Head End = false
	Tail End = true
)

// OpenList returns the list of a key that holds one or does not exist.
func OpenList(key *keyspace.Key) List { return List{packed{key, keyspace.List}} }

func (l List) tree() *positionTree {
	tree, _ := l.key.Object().(*positionTree)
	return tree
}

// Len returns the number of items.
func (l List) Len() int {
	if tree := l.tree(); tree != nil {
		return tree.Len()
	}
	return l.len()
}

// At returns the item at an index.
func (l List) At(index int) (item []byte) {
	l.Range(index, index+1, func(found []byte) { item = found })
	return item
}

// Range visits the items from index start up to, but not including, end.
func (l List) Range(start, end int, visit func(item []byte)) {
	if tree := l.tree(); tree != nil {
		tree.walk(start, end, visit)
	} else {
		l.walk(start, end, visit)
	}
}

// Push adds an item at one end.
func (l List) Push(end End, item []byte) {
	switch tree := l.treeFor(l.Len()+1, item); {
	case tree == nil && end == Head:
		l.splice(firstItem, 0, item)
	case tree == nil:
		l.splice(l.end(), 0, item)
	case end == Head:
		l.key.PutMember(positionMember(tree.position(0)-1), item)
	default:
		l.key.PutMember(positionMember(tree.position(tree.Len()-1)+1), item)
	}
}

// Set replaces the item at an index.
func (l List) Set(index int, item []byte) {
	if tree := l.treeFor(l.Len(), item); tree != nil {
		l.key.PutMember(positionMember(tree.position(index)), item)
	} else {
		l.splice(l.skip(firstItem, index), 1, item)
	}
}

// treeFor prepares the list for holding count items, of which item is one. It returns the list's
// tree, which it builds if needed, or nil if the list can stay packed.
func (l List) treeFor(count int, item []byte) *positionTree {
	if l.tree() == nil && (count > maxPackedMembers || len(item) > maxPackedMemberSize) {
		tree := new(positionTree)
		l.walk(0, l.len(), func(item []byte) { tree.Put(positionMember(int64(tree.Len())), item) })
		l.key.StoreObject(l.kind, l.key.ExpiresAt(), tree)
	}
	return l.tree()
}

// Drop removes count items, of which there are at least that many, from one end.
func (l List) Drop(end End, count int) {
	start := 0
	if end == Tail {
		start = l.Len() - count
	}
	switch tree := l.tree(); {
	case count == 0:
	case count == l.Len():
		l.key.Delete()
	case tree != nil:
		for range count {
			l.key.RemoveMember(positionMember(tree.position(start)))
		}
	default:
		l.splice(l.skip(firstItem, start), count)
	}
}

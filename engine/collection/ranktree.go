package collection

import (
	"slices"
	"sort"
)

type scored struct {
	score  float64
	member string
}

func (a scored) less(b scored) bool {
	return a.score < b.score || a.score == b.score && a.member < b.member
}

// A rankNode is a node of a B+ tree that counts the items under each branch. One
// descent therefore finds the rank of a score, or the item at a rank. The zero
// value is an empty tree.
type rankNode struct {
	// items are in order. In an inner node, each is the least item of its branch.
	items []scored
	// branches is nil in a leaf.
	branches []rankBranch
}

type rankBranch struct {
	node  *rankNode
	count int
}

// A node splits when it reaches maxNodeItems, and joins a neighbour when it falls
// below minNodeItems. That is less than half, so that one item that comes and goes
// does not cause both in turn.
const maxNodeItems, minNodeItems = 64, 24

func (n *rankNode) isLeaf() bool { return n.branches == nil }

// countNotAbove returns how many of the node's own items are not above an item.
func (n *rankNode) countNotAbove(item scored) int {
	return sort.Search(len(n.items), func(i int) bool { return item.less(n.items[i]) })
}

// countUntil returns how many items of the tree come before a point.
func (n *rankNode) countUntil(p point) (count int) {
	for {
		before := sort.Search(len(n.items), func(i int) bool { return isBeyond(p, n.items[i].score, n.items[i].member) })
		if n.isLeaf() || before == 0 {
			return count + before
		}
		count += countItems(n.branches[:before-1])
		n = n.branches[before-1].node
	}
}

func countItems(branches []rankBranch) (count int) {
	for _, branch := range branches {
		count += branch.count
	}
	return count
}

// leafAt returns the items of the leaf that holds a rank, and the rank's place among them.
func (n *rankNode) leafAt(rank int) (items []scored, place int) {
	for !n.isLeaf() {
		i := 0
		for ; rank >= n.branches[i].count; i++ {
			rank -= n.branches[i].count
		}
		n = n.branches[i].node
	}
	return n.items, rank
}

func (n *rankNode) at(rank int) scored {
	items, place := n.leafAt(rank)
	return items[place]
}

// insert adds a new item to the tree of which n is the root.
func (n *rankNode) insert(item scored) {
	n.insertBelow(item)
	if len(n.items) == maxNodeItems {
		full := *n
		*n = rankNode{}
		n.replace(0, 0, &full)
	}
}

func (n *rankNode) insertBelow(item scored) {
	place := n.countNotAbove(item)
	if n.isLeaf() {
		n.items = slices.Insert(n.items, place, item)
		return
	}
	i := max(place-1, 0)
	child := n.branches[i].node
	child.insertBelow(item)
	n.items[i] = child.items[0]
	n.branches[i].count++
	if len(child.items) == maxNodeItems {
		n.replace(i, i+1, child)
	}
}

// remove takes an item that is there from the tree of which n is the root.
func (n *rankNode) remove(item scored) {
	n.removeBelow(item)
	if len(n.branches) == 1 {
		*n = *n.branches[0].node
	}
}

func (n *rankNode) removeBelow(item scored) {
	i := n.countNotAbove(item) - 1
	if n.isLeaf() {
		n.items = slices.Delete(n.items, i, i+1)
		return
	}
	child := n.branches[i].node
	child.removeBelow(item)
	n.items[i] = child.items[0]
	n.branches[i].count--
	if len(child.items) < minNodeItems {
		i = max(i-1, 0)
		left, right := n.branches[i].node, n.branches[i+1].node
		n.replace(i, i+2, &rankNode{slices.Concat(left.items, right.items), slices.Concat(left.branches, right.branches)})
	}
}

// replace puts a child in place of the branches from start up to end. A child that
// is too full goes in as two halves.
func (n *rankNode) replace(start, end int, child *rankNode) {
	size := len(child.items)
	if size >= maxNodeItems {
		n.replace(start, end, child.part(size/2, size))
		n.replace(start, start, child.part(0, size/2))
		return
	}
	if !child.isLeaf() {
		size = countItems(child.branches)
	}
	n.items = slices.Replace(n.items, start, end, child.items[0])
	n.branches = slices.Replace(n.branches, start, end, rankBranch{child, size})
}

// part returns a copy of some of a node's items, with their branches.
func (n *rankNode) part(start, end int) *rankNode {
	part := &rankNode{items: slices.Clone(n.items[start:end])}
	if !n.isLeaf() {
		part.branches = slices.Clone(n.branches[start:end])
	}
	return part
}

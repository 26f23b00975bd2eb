package lua

import "hash/maphash"

// entries are the keys of a table that are outside its array. They keep the
// order in which they were added, so that a walk gives the same result on every
// machine. A removed key keeps its place, with nil for its value.
type entries struct {
	list []entry
	// index is a hash table with linear probing over the list. It is nil while the
	// list is short enough to search, and is never more than half full.
	index []bucket
}

type entry struct{ key, value Value }

type bucket struct {
	hash uint32
	// number is the entry's place in the list plus one, or 0 in an empty bucket.
	number uint32
}

const maxSearchedEntries = 8

// hashSeed is secret, so that a script cannot choose keys that collide.
var hashSeed = maphash.MakeSeed()

func hashOf(key Value) uint32 {
	if key.is(KindString) {
		return uint32(maphash.String(hashSeed, key.text()))
	}
	return uint32(maphash.Comparable(hashSeed, key))
}

// canonical turns -0 into 0, because they are the same key.
func canonical(key Value) Value {
	if key.isNumber() && key.number() == 0 {
		return Number(0)
	}
	return key
}

// find returns a key's place in the list, or -1.
func (e *entries) find(key Value) int {
	key = canonical(key)
	if e.index == nil {
		for place := range e.list {
			if e.list[place].key.isSameKey(key) {
				return place
			}
		}
		return -1
	}
	hash, mask := hashOf(key), uint32(len(e.index)-1)
	for at := hash & mask; e.index[at].number != 0; at = (at + 1) & mask {
		if b := e.index[at]; b.hash == hash && e.list[b.number-1].key.isSameKey(key) {
			return int(b.number - 1)
		}
	}
	return -1
}

func (e *entries) get(key Value) Value {
	if place := e.find(key); place >= 0 {
		return e.list[place].value
	}
	return Nil
}

// add adds a key that is not in the list.
func (e *entries) add(key, value Value) {
	const firstCapacity = 4
	if e.list == nil {
		e.list = make([]entry, 0, firstCapacity)
	}
	e.list = append(e.list, entry{canonical(key), value})
	if len(e.list) <= maxSearchedEntries {
		return
	}
	unindexed := len(e.list) - 1
	if e.index == nil {
		unindexed = 0
	}
	if 2*len(e.list) > len(e.index) {
		e.growIndex()
	}
	for place := unindexed; place < len(e.list); place++ {
		e.insert(bucket{hashOf(e.list[place].key), uint32(place + 1)})
	}
}

func (e *entries) growIndex() {
	old := e.index
	e.index = make([]bucket, max(2*len(old), 4*maxSearchedEntries))
	for _, b := range old {
		if b.number != 0 {
			e.insert(b)
		}
	}
}

func (e *entries) insert(b bucket) {
	mask := uint32(len(e.index) - 1)
	at := b.hash & mask
	for e.index[at].number != 0 {
		at = (at + 1) & mask
	}
	e.index[at] = b
}

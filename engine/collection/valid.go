package collection

import (
	"math"
	"slices"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// maxMagnitude bounds the positions in a list and the times in a concurrency limit, so that sums
// with them cannot overflow.
const maxMagnitude = 1 << 62

var mostPackedItems = map[keyspace.Kind]int{
	keyspace.Hash: itemsPerField * maxPackedFields, keyspace.Set: maxPackedIntegers, keyspace.List: maxPackedMembers,
	keyspace.SortedSet: maxPackedMembers, keyspace.Concurrency: maxPackedMembers,
}

// ValidPacked reports whether a packed collection from an untrusted source is one that commands
// could have made.
func ValidPacked(kind keyspace.Kind, value []byte) bool {
	items, whole := splitItems(value, mostPackedItems[kind])
	if !whole {
		return false
	}
	switch kind {
	case keyspace.List:
		return true
	case keyspace.Set:
		return areDistinct(items)
	case keyspace.Hash:
		var names []string
		for field := range slices.Chunk(items, itemsPerField) {
			names = append(names, field[0])
		}
		return len(items)%itemsPerField == 0 && areDistinct(names)
	}
	var members []string
	var previous scored
	for i, item := range items {
		if len(item) < scoreSize || !isScore(kind, []byte(item[:scoreSize])) {
			return false
		}
		next := scored{math.Float64frombits(le.Uint64([]byte(item))), item[scoreSize:]}
		if i > 0 && !previous.less(next) {
			return false
		}
		members, previous = append(members, next.member), next
	}
	return areDistinct(members)
}

// splitItems returns the items of a packed value. It reports false unless there are from 1 to most
// of them, and their number is the one that the value states.
func splitItems(value []byte, most int) (items []string, whole bool) {
	for offset := firstItem; offset < len(value); {
		start := offset + 1
		offset = start + int(value[offset])
		if offset > len(value) || len(items) == most {
			return nil, false
		}
		items = append(items, string(value[start:offset]))
	}
	return items, len(items) > 0 && len(items) == int(le.Uint16(value))
}

func areDistinct(names []string) bool {
	slices.Sort(names)
	return len(slices.Compact(names)) == len(names)
}

// ValidMember reports whether an object of this kind can take the member and value.
func ValidMember(kind keyspace.Kind, member, value []byte) bool {
	if isScored(kind) {
		return isScore(kind, value)
	}
	return ValidName(kind, member)
}

// ValidName reports whether an object of this kind can have the member.
func ValidName(kind keyspace.Kind, member []byte) bool {
	const positionSize = 8
	if kind != keyspace.List {
		return true
	}
	return len(member) == positionSize && le.Uint64(member)+maxMagnitude < 2*maxMagnitude
}

func isScored(kind keyspace.Kind) bool {
	return kind == keyspace.SortedSet || kind == keyspace.Concurrency
}

func isScore(kind keyspace.Kind, value []byte) bool {
	if len(value) != scoreSize {
		return false
	}
	score := math.Float64frombits(le.Uint64(value))
	if kind == keyspace.Concurrency {
		return score >= 0 && score < maxMagnitude
	}
	return !math.IsNaN(score)
}

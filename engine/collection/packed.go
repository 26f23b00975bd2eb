// Package collection implements the keys that hold many members.
//
// A small collection is packed into its key's record, where it costs a byte or
// so per member and is searched from end to end. One that outgrows that
// becomes an object on the Go heap, with the complexity that Redis promises.
// A collection's key exists only while it has members.
//
// Bytes that a collection returns or visits are valid until it next changes,
// and must not be passed to a method that changes it.
package collection

import (
	"encoding/binary"

	"github.com/sluicedb/sluice/engine/keyspace"
)

var le = binary.LittleEndian

// The most that a packed collection holds. These are Redis's defaults.
const (
	maxPackedMembers    = 128
	maxPackedFields     = 512
	maxPackedIntegers   = 512
	maxPackedMemberSize = 64
)

// packed edits a key's value as a list of items:
//
//	number of items (2 bytes) | size (1 byte) | item | size | item ...
//
// An item is named by the offset of its size.
type packed struct {
	key  *keyspace.Key
	kind keyspace.Kind
}

const firstItem = 2

func (p packed) len() int {
	if value := p.key.Value(); len(value) > 0 {
		return int(le.Uint16(value))
	}
	return 0
}

// end returns the offset after the last item.
func (p packed) end() int { return max(firstItem, len(p.key.Value())) }

func (p packed) item(offset int) (item []byte, next int) {
	value := p.key.Value()
	next = offset + 1 + int(value[offset])
	return value[offset+1 : next], next
}

// skip returns the offset that is count items further on.
func (p packed) skip(offset, count int) int {
	for value := p.key.Value(); count > 0; count-- {
		offset += 1 + int(value[offset])
	}
	return offset
}

// find returns the offset of the item that equals wanted. It compares only the first of every
// stride items, such as a hash's fields and not their values.
func (p packed) find(wanted []byte, stride int) (offset int, found bool) {
	value, size := p.key.Value(), len(wanted)
	for offset = firstItem; offset < len(value); {
		// Counters and times differ at their ends, so checking the last byte first avoids most full
		// comparisons.
		if end := offset + size; int(value[offset]) == size && (size == 0 || value[end] == wanted[size-1] && string(value[offset+1:end+1]) == string(wanted)) {
			return offset, true
		}
		for range stride {
			offset += 1 + int(value[offset])
		}
	}
	return offset, false
}

// splice puts items in place of the count items from offset on.
func (p packed) splice(offset, count int, items ...[]byte) {
	total := p.len() - count + len(items)
	if total == 0 {
		p.key.Delete()
		return
	}
	oldTail, newTail := p.skip(offset, count), offset
	for _, item := range items {
		newTail += 1 + len(item)
	}
	// Store keeps only the bytes that fit. So the items after the gap move before Store if the
	// value shrinks, and after it if the value grows.
	if newTail < oldTail {
		copy(p.key.Value()[newTail:], p.key.Value()[oldTail:])
	}
	value := p.key.Store(p.kind, p.key.ExpiresAt(), p.end()+newTail-oldTail)
	if newTail > oldTail {
		copy(value[newTail:], value[oldTail:])
	}
	le.PutUint16(value, uint16(total))
	for _, item := range items {
		value[offset] = byte(len(item))
		offset += 1 + copy(value[offset+1:], item)
	}
}

// walk visits the items from index start up to, but not including, end.
func (p packed) walk(start, end int, visit func(item []byte)) {
	for offset := p.skip(firstItem, start); start < end; start++ {
		item, next := p.item(offset)
		visit(item)
		offset = next
	}
}

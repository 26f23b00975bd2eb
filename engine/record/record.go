// Package record encodes changes to a node's state. The journal, snapshots and backups are all made
// of these records.
//
// A record is absolute: it says what a key or a member now is, never how to work that out. So
// applying one needs no clock, script or rule, and applying it twice does no harm. The one
// exception is Step, so a snapshot must start again if a step interrupts it.
//
// A record starts with a byte that holds its operation (high half) and database (low half). The
// fields of that operation follow, in the order of Record. Numbers are uvarints, and a byte string
// is preceded by its length.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// An Op says what a record does. The numbers are part of the stored format.
type Op uint8

// The operations.
const (
	// Put sets a key to a value.
	Put Op = iota + 1
	// Patch sets a key's size and expiry time and, from Offset on, part of its
	// value. It does nothing unless the key holds a value of this kind.
	Patch
	// Delete removes a key.
	Delete
	// NewObject sets a key to a large collection with no members.
	NewObject
	// Expire, PutMember and RemoveMember change a large collection. They do nothing unless the key
	// holds one of this kind.
	Expire
	PutMember
	RemoveMember
	// Receipt remembers a call to a key, under the name in Member.
	Receipt
	// Clear empties a database.
	Clear
	// Script loads the script in Value, and FlushScripts unloads all.
	Script
	FlushScripts
	// Watch passes a WATCH on a key to the next leader. Only a Raft log has it.
	Watch
	// Step sets the clock, and moves every stored time with it. Value has the time
	// before and the time after, as two little-endian words.
	Step
)

// A Record is one change. The fields that its operation lacks are ignored.
type Record struct {
	Op Op
	DB uint8

	Kind uint8
	// ExpiresAt is stored plus one, modulo 2^63, so that "never" takes one byte.
	ExpiresAt    int64
	Key, Member  []byte
	Size, Offset int
	Value        []byte
}

// fields is a set of the fields of a Record. Every operation that exists has the bit known.
type fields uint8

const (
	kind fields = 1 << iota
	expiry
	key
	member
	extent
	value
	known
)

var fieldsOf = [16]fields{
	Put:          known | kind | expiry | key | value,
	Patch:        known | kind | expiry | key | extent | value,
	Delete:       known | key,
	NewObject:    known | kind | expiry | key,
	Expire:       known | kind | expiry | key,
	PutMember:    known | kind | key | member | value,
	RemoveMember: known | kind | key | member,
	Receipt:      known | expiry | key | member | value,
	Clear:        known,
	Script:       known | value,
	FlushScripts: known,
	Watch:        known | expiry | key | value,
	Step:         known | value,
}

// MayRepeat reports whether one call may change this many members under a key of this size. Each
// member of a large collection gets a record that repeats the whole key, so a long key with many
// members could make a huge log entry from a small request.
func MayRepeat(keySize, members int) bool {
	// Even one new member may turn a packed collection into a large one, which records up to
	// mostPacked members.
	const usualKey, mostPacked, mostBytes = 64, 512, 32 << 20
	return (keySize-usualKey)*max(members, mostPacked) <= mostBytes
}

// HasKey reports whether the record is about one key.
func (r *Record) HasKey() bool { return fieldsOf[r.Op]&key != 0 }

// AppendTo appends the encoded record.
func (r *Record) AppendTo(data []byte) []byte {
	has := fieldsOf[r.Op]
	data = append(data, byte(r.Op)<<4|r.DB)
	if has&kind != 0 {
		data = append(data, r.Kind)
	}
	if has&expiry != 0 {
		data = appendExpiry(data, r.ExpiresAt)
	}
	if has&key != 0 {
		data = appendBytes(data, r.Key)
	}
	if has&member != 0 {
		data = appendBytes(data, r.Member)
	}
	if has&extent != 0 {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(r.Size)), uint64(r.Offset))
	}
	if has&value != 0 {
		data = appendBytes(data, r.Value)
	}
	return data
}

// AppendPut appends a Put record, the most common kind, without the cost of building a Record.
func AppendPut(data []byte, db, kind uint8, expiresAt int64, key, value []byte) []byte {
	return appendBytes(appendBytes(appendExpiry(append(data, byte(Put)<<4|db, kind), expiresAt), key), value)
}

func appendExpiry(data []byte, at int64) []byte {
	return binary.AppendUvarint(data, uint64(at+1)&math.MaxInt64)
}

func appendBytes(data, field []byte) []byte {
	return append(binary.AppendUvarint(data, uint64(len(field))), field...)
}

var errMalformed = errors.New("a record is cut short or out of range")

// Decode sets r to the record that starts data, which must not be empty, and
// returns what follows it. The fields point into data.
func (r *Record) Decode(data []byte) (rest []byte, err error) {
	*r = Record{Op: Op(data[0] >> 4), DB: data[0] & 0xf}
	has, d := fieldsOf[r.Op], decoder{data: data, at: 1}
	if has == 0 {
		return nil, fmt.Errorf("a record has the unknown operation %d", r.Op)
	}
	if has&kind != 0 {
		r.Kind = uint8(d.number(math.MaxInt8))
	}
	if has&expiry != 0 {
		r.ExpiresAt = (d.number(math.MaxInt64) - 1) & math.MaxInt64
	}
	if has&key != 0 {
		r.Key = d.bytes()
	}
	if has&member != 0 {
		r.Member = d.bytes()
	}
	if has&extent != 0 {
		r.Size, r.Offset = int(d.number(math.MaxUint32)), int(d.number(math.MaxUint32))
	}
	if has&value != 0 {
		r.Value = d.bytes()
	}
	if d.failed || has&extent != 0 && r.Offset+len(r.Value) > r.Size {
		return nil, errMalformed
	}
	return data[d.at:], nil
}

type decoder struct {
	data   []byte
	at     int
	failed bool
}

func (d *decoder) number(most uint64) int64 {
	number, size := binary.Uvarint(d.data[d.at:])
	if size <= 0 || number > most {
		d.failed = true
		return 0
	}
	d.at += size
	return int64(number)
}

func (d *decoder) bytes() []byte {
	size := int(d.number(math.MaxUint32))
	if size > len(d.data)-d.at {
		d.failed = true
		return nil
	}
	d.at += size
	return d.data[d.at-size : d.at : d.at]
}

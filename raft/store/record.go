package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

// The journal's frames hold records of this form, with little-endian numbers:
//
//	kind (1 byte) | Raft's type of entry (1) | group (2) | index (8) | term (8) | size of the data (4) | data
type record struct {
	kind      kind
	entryType raft.LogType
	group     int
	index     uint64
	term      uint64
	data      []byte
}

const recordHeaderSize = 24

// The numbers of the kinds are part of the stored format.
type kind byte

const (
	// entryRecord adds an entry at the end of a group's log, or repeats one that lay
	// in a part of the journal which was about to be retired.
	entryRecord kind = iota + 1
	// truncateRecord removes the entries from its index on.
	truncateRecord
	// stateRecord has a group's State as JSON.
	stateRecord
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errMalformed = errors.New("a record of the Raft log is malformed")
)

func (r record) header() (header [recordHeaderSize]byte) {
	header[0], header[1] = byte(r.kind), byte(r.entryType)
	le.PutUint16(header[2:], uint16(r.group))
	le.PutUint64(header[4:], r.index)
	le.PutUint64(header[12:], r.term)
	le.PutUint32(header[20:], uint32(len(r.data)))
	return header
}

func (r record) appendTo(records []byte) []byte {
	header := r.header()
	return append(append(records, header[:]...), r.data...)
}

func decodeRecord(records []byte) (r record, ok bool) {
	if len(records) < recordHeaderSize || int(le.Uint32(records[20:])) > len(records)-recordHeaderSize {
		return r, false
	}
	return record{
		kind(records[0]), raft.LogType(records[1]), int(int16(le.Uint16(records[2:]))), le.Uint64(records[4:]), le.Uint64(records[12:]),
		records[recordHeaderSize:][:le.Uint32(records[20:])],
	}, true
}

// write appends a record, and returns the position of its data.
func (s *Store) write(r record) (position int64) {
	header := r.header()
	return s.journal.AppendParts(0, header[:], r.data) + recordHeaderSize
}

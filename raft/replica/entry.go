package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/shard/frame"
)

// An entry is what a leader puts in the log:
//
//	version (1 byte) | kind (1) | term (8) | sequence (8) | time (8) | records
//
// The library can commit an entry in a later term than the one that computed
// it, and can drop one and keep the next. So an entry has its own term and a
// sequence number, and is rejected if either is wrong.
type entry struct {
	version        byte
	kind           entryKind
	term, sequence uint64
	time           int64
	records        []byte
}

// entryVersion is that of the entries which are written. Those of version 1 are
// alike, but come from a time when the roster kept the loaded scripts.
const entryVersion = 2

// The numbers of the kinds are part of the stored format.
type entryKind byte

const (
	wholeEntry entryKind = iota
	// A continuedEntry's records go on in the next entry, and none may be applied before that.
	continuedEntry
	// A splitEntry has a Split as JSON in place of records.
	splitEntry
)

// A Split makes the shards from First up to End a new group, on the nodes that vote in the old one.
type Split struct {
	Group, First, End int
	Voters            []group.Peer
}

const (
	entryHeaderSize = 2 + 3*8
	maxEntryRecords = 256 << 10
)

var le = binary.LittleEndian

func (e entry) encode() []byte {
	data := append(make([]byte, 0, entryHeaderSize+len(e.records)), entryVersion, byte(e.kind))
	data = le.AppendUint64(le.AppendUint64(le.AppendUint64(data, e.term), e.sequence), uint64(e.time))
	return append(data, e.records...)
}

func decodeEntry(data []byte) (entry, error) {
	if len(data) < entryHeaderSize || data[0] > entryVersion {
		return entry{}, fmt.Errorf("an entry is damaged, or %w", frame.ErrNewer)
	}
	return entry{data[0], entryKind(data[1]), le.Uint64(data[2:]), le.Uint64(data[10:]), int64(le.Uint64(data[18:])), data[entryHeaderSize:]}, nil
}

// A Position is how far a state has followed the log. It is the first of a snapshot's frames, as JSON.
type Position struct {
	Index uint64
	// These are of the last entry that was accepted.
	Term, Sequence uint64
	Version        byte
	// End is where the shards end that the state has.
	End int
	// Stepped is the sum of the clock's steps. Only a snapshot's position has it.
	Stepped time.Duration `json:",omitempty"`
}

// next returns the sequence number that must follow in a term.
func (p Position) next(term uint64) uint64 {
	if term != p.Term {
		return 1
	}
	return p.Sequence + 1
}

// A cursor turns a log's commands into the changes that count.
type cursor struct {
	Position
	// partial holds the records of entries that are continued.
	partial []byte
}

var errRejected = errors.New("the entry is of another term or out of sequence")

// advance takes the next command. It reports whether that completes a change, which it returns.
func (c *cursor) advance(index, term uint64, command []byte) (e entry, complete bool, err error) {
	if index <= c.Index {
		return e, false, nil
	}
	c.Index = index
	if e, err = decodeEntry(command); err != nil {
		return e, false, err
	}
	if e.term != term || e.sequence != c.next(term) {
		return e, false, errRejected
	}
	if term != c.Term {
		c.partial = nil
	}
	c.Term, c.Sequence = term, e.sequence
	if e.kind == continuedEntry || c.partial != nil {
		if c.partial = append(c.partial, e.records...); e.kind == continuedEntry {
			return e, false, nil
		}
		e.records, c.partial = c.partial, nil
	}
	c.Version = e.version
	return e, true, nil
}

package event

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// A Record is an event in bytes. It never leaves the process.
//
//	size (4 bytes) | count (8) | time (8) | kind (1) | database (1) | under block (1) | value (varint) | texts
//
// Each text follows its size, which is a uvarint.
type Record []byte

const countAt, timeAt, identityAt = 4, 12, 20

func appendRecord(data []byte, e *Event) []byte {
	start, underBlock := len(data), byte(0)
	if e.UnderBlock {
		underBlock = 1
	}
	data = binary.LittleEndian.AppendUint64(append(data, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0), uint64(e.Time))
	data = binary.AppendVarint(append(data, byte(e.Kind), byte(e.DB), underBlock), e.Value)
	data = appendText(appendText(appendText(data, e.Key), e.Policy), e.Name)
	data = appendText(appendText(appendText(data, e.User), e.Rule), e.Details)
	binary.LittleEndian.PutUint32(data[start:], uint32(len(data)-start))
	return data
}

func appendText[Text string | []byte](data []byte, text Text) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

// First returns the first of the records in data.
func First(data []byte) Record { return data[:binary.LittleEndian.Uint32(data)] }

// Each yields the records in data.
func Each(data []byte) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for len(data) > 0 && yield(First(data)) {
			data = data[len(First(data)):]
		}
	}
}

// Kind returns that of the event.
func (r Record) Kind() Kind { return Kind(r[identityAt]) }

// Count returns how many events the record stands for.
func (r Record) Count() int64 { return int64(binary.LittleEndian.Uint64(r[countAt:])) }

// Identity returns all of the record but its time and its count.
func (r Record) Identity() []byte { return r[identityAt:] }

// Absorb adds another record's count to this one's, if they are of the same summed event.
func (r Record) Absorb(other Record) (absorbed bool) {
	if !r.Kind().IsSummed() || !bytes.Equal(r.Identity(), other.Identity()) {
		return false
	}
	binary.LittleEndian.PutUint64(r[countAt:], uint64(r.Count()+other.Count()))
	return true
}

// Event returns an event that points into the record.
func (r Record) Event() Event {
	e := Event{Time: int64(binary.LittleEndian.Uint64(r[timeAt:])), Kind: r.Kind(), DB: int(r[identityAt+1]), UnderBlock: r[identityAt+2] == 1}
	rest := r[identityAt+3:]
	value, size := binary.Varint(rest)
	e.Value, rest = value, rest[size:]
	next := func() (text []byte) {
		length, size := binary.Uvarint(rest)
		text, rest = rest[size:][:length], rest[size:][length:]
		return text
	}
	e.Key, e.Policy, e.Name, e.User, e.Rule, e.Details = next(), string(next()), string(next()), string(next()), next(), next()
	return e
}

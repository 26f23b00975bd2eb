// Package field writes and reads the fields that subjects' records, tickets and a cluster's messages
// are made of. A number is a uvarint, a word is little-endian, and bytes follow their length.
package field

import "encoding/binary"

// AppendNumbers appends numbers that Number or Amount can read.
func AppendNumbers(out []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		out = binary.AppendUvarint(out, uint64(number))
	}
	return out
}

// AppendBytes appends a text after its length.
func AppendBytes[Text string | ~[]byte](out []byte, text Text) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

// A Reader reads one field after another. A field that is missing or out of range is read as empty,
// so a caller need look at Failed only once, at the end.
type Reader struct {
	// Rest is what has not been read.
	Rest   []byte
	Failed bool
}

// Take reads the next size bytes.
func (in *Reader) Take(size int) []byte {
	if uint(size) > uint(len(in.Rest)) {
		in.Rest, in.Failed = nil, true
		return nil
	}
	taken := in.Rest[:size:size]
	in.Rest = in.Rest[size:]
	return taken
}

// Skip reports whether the given bytes come next, and if so passes over them.
func (in *Reader) Skip(expected string) bool {
	if len(in.Rest) < len(expected) || string(in.Rest[:len(expected)]) != expected {
		return false
	}
	in.Rest = in.Rest[len(expected):]
	return true
}

// Word32 reads a word of 32 bits.
func (in *Reader) Word32() uint32 {
	if word := in.Take(4); len(word) == 4 {
		return binary.LittleEndian.Uint32(word)
	}
	return 0
}

// Word64 reads a word of 64 bits.
func (in *Reader) Word64() uint64 {
	if word := in.Take(8); len(word) == 8 {
		return binary.LittleEndian.Uint64(word)
	}
	return 0
}

// Number reads a number of any size.
func (in *Reader) Number() uint64 {
	number, size := binary.Uvarint(in.Rest)
	in.Rest, in.Failed = in.Rest[max(0, size):], in.Failed || size <= 0
	return number
}

// Signed reads a varint.
func (in *Reader) Signed() int64 {
	number, size := binary.Varint(in.Rest)
	in.Rest, in.Failed = in.Rest[max(0, size):], in.Failed || size <= 0
	return number
}

// Amount reads a number from 0 to most.
func (in *Reader) Amount(most int64) int64 {
	number := in.Number()
	if number > uint64(most) {
		in.Failed = true
		return 0
	}
	return int64(number)
}

// Below reads a number that is less than bound, which must be positive.
func (in *Reader) Below(bound int) int { return int(in.Amount(int64(bound) - 1)) }

// Count reads the number of things that follow, each of which takes at least a byte.
func (in *Reader) Count() int { return int(in.Amount(int64(len(in.Rest)))) }

// Bytes reads a length, and then that many bytes.
func (in *Reader) Bytes() []byte {
	// Nearly all sizes take one byte.
	if rest := in.Rest; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) {
		end := 1 + int(rest[0])
		in.Rest = rest[end:]
		return rest[1:end:end]
	}
	return in.Take(in.Count())
}

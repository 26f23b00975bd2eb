package subject

import "encoding/binary"

func appendNumbers(out []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		out = binary.AppendUvarint(out, uint64(number))
	}
	return out
}

func appendBytes[Text string | ~[]byte](out []byte, text Text) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

// A reader reads one field after another. It sets failed once a field is missing or out of range.
type reader struct {
	rest   []byte
	failed bool
}

func (in *reader) take(size int) []byte {
	if size > len(in.rest) {
		in.rest, in.failed = nil, true
		return nil
	}
	taken := in.rest[:size:size]
	in.rest = in.rest[size:]
	return taken
}

// skip reports whether the given bytes come next, and if so passes over them.
func (in *reader) skip(expected string) bool {
	if len(in.rest) < len(expected) || string(in.rest[:len(expected)]) != expected {
		return false
	}
	in.rest = in.rest[len(expected):]
	return true
}

func (in *reader) word32() uint32 {
	if word := in.take(4); len(word) == 4 {
		return le.Uint32(word)
	}
	return 0
}

func (in *reader) word64() uint64 {
	if word := in.take(8); len(word) == 8 {
		return le.Uint64(word)
	}
	return 0
}

func (in *reader) number() uint64 {
	number, size := binary.Uvarint(in.rest)
	in.rest, in.failed = in.rest[max(0, size):], in.failed || size <= 0
	return number
}

func (in *reader) signed() int64 {
	number, size := binary.Varint(in.rest)
	in.rest, in.failed = in.rest[max(0, size):], in.failed || size <= 0
	return number
}

// amount reads a number from 0 to most.
func (in *reader) amount(most int64) int64 {
	number := in.number()
	if number > uint64(most) {
		in.failed = true
		return 0
	}
	return int64(number)
}

func (in *reader) bytes() []byte {
	// Nearly all sizes take one byte.
	if rest := in.rest; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) {
		end := 1 + int(rest[0])
		in.rest = rest[end:]
		return rest[1:end:end]
	}
	return in.take(int(in.amount(int64(len(in.rest)))))
}

package table

import "encoding/binary"

// A record is a header, a key and a value, and then whatever is left of its slot.
//
// The header is one little-endian word:
//
//	key size (8 bits) | value size (8) | kind (4) | expiry time (44)
//
// A record that does not fit those fields has the key size longMark, and the
// word is followed by its expiry time (64 bits), key size (32) and value size (32).
type record []byte

const (
	shortHeaderSize = 8
	longHeaderSize  = 24
	longMark        = 0xff

	kindShift   = 16
	expiryShift = 20
	// shortNever stands for Never. It is a time in the year 2527.
	shortNever = 1<<44 - 1
)

var le = binary.LittleEndian

func isShort(keySize, valueSize int, expiresAt int64) bool {
	return keySize < longMark && valueSize <= 0xff && isShortExpiry(expiresAt)
}

func isShortExpiry(at int64) bool { return uint64(at) < shortNever || at == Never }

func recordSize(keySize, valueSize int, expiresAt int64) int {
	if isShort(keySize, valueSize, expiresAt) {
		return shortHeaderSize + keySize + valueSize
	}
	return longHeaderSize + keySize + valueSize
}

// canHold reports whether a record may stay in this slot when its size changes. A large record may
// leave an eighth of its slot unused, so that it does not move back and forth as the numbers in its
// text gain and lose digits.
func (r record) canHold(size int) bool {
	const large = 64
	return slotSize(size) == len(r) || large < size && size <= len(r) && len(r)-size <= len(r)/8
}

// A header is a record's first word.
type header uint64

func (r record) header() header { return header(le.Uint64(r)) }

func (h header) isLong() bool   { return h.keySize() == longMark }
func (h header) keySize() int   { return int(uint8(h)) }
func (h header) valueSize() int { return int(uint8(h >> 8)) }
func (h header) kind() Kind     { return Kind(h>>kindShift) & MaxKind }

func (h header) expiresAt() int64 {
	if at := int64(h >> expiryShift); at != shortNever {
		return at
	}
	return Never
}

func (r record) contents() (key, value []byte) {
	if h := r.header(); !h.isLong() {
		return r.cut(shortHeaderSize, h.keySize(), h.valueSize())
	}
	return r.cut(longHeaderSize, int(le.Uint32(r[16:])), int(le.Uint32(r[20:])))
}

func (r record) cut(start, keySize, valueSize int) (key, value []byte) {
	end := start + keySize
	return r[start:end], r[end : end+valueSize]
}

func (r record) expiresAt() int64 {
	if h := r.header(); !h.isLong() {
		return h.expiresAt()
	}
	return int64(le.Uint64(r[8:]))
}

// setExpiry changes the expiry time in place. It reports false if the header has no room for that
// time.
func (r record) setExpiry(at int64) bool {
	switch h := r.header(); {
	case h.isLong():
		le.PutUint64(r[8:], uint64(at))
	case isShortExpiry(at):
		le.PutUint64(r, uint64(h)&(1<<expiryShift-1)|uint64(at)<<expiryShift)
	default:
		return false
	}
	return true
}

// write lays out the record and returns its value, which starts with as much
// of kept as fits. kept may lie in r itself, so it is moved first.
func (r record) write(key, kept []byte, valueSize int, kind Kind, expiresAt int64) []byte {
	start := recordSize(len(key), valueSize, expiresAt) - valueSize - len(key)
	value := r[start+len(key):][:valueSize]
	copy(value, kept)
	copy(r[start:], key)

	word := uint64(kind) << kindShift
	if start == shortHeaderSize {
		le.PutUint64(r, word|uint64(len(key))|uint64(valueSize)<<8)
	} else {
		le.PutUint64(r, word|longMark)
		le.PutUint32(r[16:], uint32(len(key)))
		le.PutUint32(r[20:], uint32(valueSize))
	}
	r.setExpiry(expiresAt)
	return value
}

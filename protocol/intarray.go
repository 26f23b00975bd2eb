package protocol

import (
	"encoding/binary"
	"slices"
	"strconv"
)

// FiveInts writes an array of five integers, which is the shape of a decision.
//
// It does not go through redcon, whose formatting took a quarter of a call's time.
// A test holds the two to the same bytes.
func (w *Writer) FiveInts(a, b, c, d, e int64) {
	if w.Typed {
		w.Array(5)
		for _, value := range [...]int64{a, b, c, d, e} {
			w.Int(value)
		}
		return
	}
	start := len(w.Buffer)
	if cap(w.Buffer)-start < len(intBuffer{}) {
		w.Buffer = slices.Grow(w.Buffer, len(intBuffer{}))
	}
	out := (*intBuffer)(w.Buffer[start : start+len(intBuffer{})])
	out.put(0, '*'|'5'<<8|lineEnd<<16)
	at := out.integer(4, a)
	at = out.integer(at, b)
	at = out.integer(at, c)
	at = out.integer(at, d)
	at = out.integer(at, e)
	w.Buffer = w.Buffer[:start+int(at)]
}

// An intBuffer has room for four bytes at any position that a uint8 can hold, so the compiler needs
// no bounds checks to write to it.
type intBuffer [256 + 4]byte

func (b *intBuffer) put(at uint8, word uint32) {
	binary.LittleEndian.PutUint32(b[at:int(at)+4], word)
}

// integer writes an integer reply, and returns the position after it. The position depends only on
// which branch is taken, so the processor can go on before it has computed the digits.
func (b *intBuffer) integer(at uint8, value int64) uint8 {
	number := uint64(value)
	if number < 10 {
		b.put(at, ':'|('0'+uint32(number))<<8|lineEnd<<16)
		return at + 4
	}
	switch {
	case number < 1e3:
		at = b.leadingGroup(at, number)
	case number < 1e6:
		at = b.nextGroup(b.leadingGroup(at, number/1e3), number)
	case number < 1e9:
		at = b.nextGroup(b.nextGroup(b.leadingGroup(at, number/1e6), number/1e3), number)
	case number < 1e12:
		at = b.nextGroup(b.nextGroup(b.nextGroup(b.leadingGroup(at, number/1e9), number/1e6), number/1e3), number)
	default:
		at += uint8(len(strconv.AppendInt(append(b[at:at], ':'), value, 10)))
	}
	b.put(at, lineEnd)
	return at + 2
}

// leadingGroup writes a colon and a number below 1000, without leading zeros.
func (b *intBuffer) leadingGroup(at uint8, number uint64) uint8 {
	digits := threeDigits[number%1024]
	switch {
	case number < 10:
		b.put(at, ':'|digits>>16<<8)
		return at + 2
	case number < 100:
		b.put(at, ':'|digits>>8<<8)
		return at + 3
	}
	b.put(at, ':'|digits<<8)
	return at + 4
}

// nextGroup writes the last three digits of a number, with leading zeros.
func (b *intBuffer) nextGroup(at uint8, number uint64) uint8 {
	b.put(at, threeDigits[number%1000])
	return at + 3
}

// threeDigits has the numbers below 1000, with leading zeros, as little-endian words.
var threeDigits = func() (words [1024]uint32) {
	for number := range 1000 {
		words[number] = binary.LittleEndian.Uint32([]byte(strconv.Itoa(1000+number))) >> 8
	}
	return words
}()

package library

import (
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/sluicedb/sluice/engine/script/lua"
)

func openStruct(m *lua.Machine) {
	m.Library("struct", lua.Builtins{"pack": packStruct, "unpack": unpackStruct, "size": structSize})
}

// A layout reads the format of a struct, with the sizes of a little-endian 64-bit machine.
type layout struct {
	call      call
	format    string
	bigEndian bool
	alignment int

	// These describe the current field.
	option byte
	size   int
}

func newLayout(c call) layout { return layout{call: c, format: c.Text(1), alignment: 1} }

var fixedSizes = [256]int{'b': 1, 'B': 1, 'x': 1, 'h': 2, 'H': 2, 'f': 4, 'l': 8, 'L': 8, 'T': 8, 'd': 8}

// next moves to the next field, if there is one.
func (l *layout) next() bool {
	const intSize, maxIntSize, maxAlignment = 4, 32, 8
	for byteAt(l.format, 0) != 0 {
		l.call.Spend(itemSteps)
		l.option, l.format = l.format[0], l.format[1:]
		l.size = fixedSizes[l.option]
		switch l.option {
		case ' ':
		case '<', '>':
			l.bigEndian = l.option == '>'
		case '!':
			l.alignment = l.number(maxAlignment)
			if bits.OnesCount(uint(l.alignment)) != 1 {
				l.call.Fail("alignment %d is not a power of 2", l.alignment)
			}
		case 'c':
			l.size = l.number(1)
			return true
		case 'i', 'I':
			l.size = l.number(intSize)
			if l.size > maxIntSize {
				l.call.Fail("integral size %d is larger than limit of %d", l.size, maxIntSize)
			}
			return true
		default:
			if l.size == 0 && l.option != 's' {
				l.call.BadArg(1, fmt.Sprintf("invalid format option '%c'", l.option))
			}
			return true
		}
	}
	return false
}

func (l *layout) number(absent int) (number int) {
	if !isDigit(byteAt(l.format, 0)) {
		return absent
	}
	for ; isDigit(byteAt(l.format, 0)); l.format = l.format[1:] {
		l.call.Spend(1)
		number = number*10 + int(l.format[0]-'0')
		if number > math.MaxInt32 {
			l.call.Fail("integral size overflow")
		}
	}
	return number
}

// padding returns the gap before the current field, if that would otherwise start at offset.
func (l *layout) padding(offset int) int {
	if l.size == 0 || l.option == 'c' {
		return 0
	}
	size := min(l.size, l.alignment)
	return (size - offset&(size-1)) & (size - 1)
}

// shift returns how many bits to shift a number by to reach the field's byte at index.
func (l *layout) shift(index int) int {
	if l.bigEndian {
		index = l.size - 1 - index
	}
	return 8 * index
}

func packStruct(c call) int {
	l, packed, n := newLayout(c), c.Builder(), 1
	for l.next() {
		for range l.padding(packed.Len()) {
			packed.AddByte(0)
		}
		if l.option == 'x' {
			packed.AddByte(0)
			continue
		}
		// Redis's library pushes a nil after the arguments, which shows in its error messages.
		n++
		if n > c.Count() {
			c.Push(lua.Nil)
		}
		if l.option == 'c' || l.option == 's' {
			l.packText(&packed, n)
		} else {
			l.packNumber(&packed, c.Float(n))
		}
	}
	return c.Return(packed.Value())
}

func (l *layout) packText(packed *lua.Builder, n int) {
	text := l.call.Text(n)
	if len(text) < l.size {
		l.call.BadArg(n+1, "string too short")
	}
	if l.size > 0 {
		text = text[:l.size]
	}
	packed.Add(text)
	if l.option == 's' {
		packed.AddByte(0)
	}
}

func (l *layout) packNumber(packed *lua.Builder, number float64) {
	encoded := toUnsigned(number)
	switch l.option {
	case 'f':
		encoded = uint64(math.Float32bits(float32(number)))
	case 'd':
		encoded = math.Float64bits(number)
	}
	l.call.Spend(l.size)
	for index := range l.size {
		packed.AddByte(byte(encoded >> l.shift(index)))
	}
}

func unpackStruct(c call) int {
	l, data, offset := newLayout(c), c.Text(2), c.IntOr(3, 1)-1
	if offset < 0 {
		return c.BadArg(3, "offset must be 1 or greater")
	}
	args := c.Count()
	take := func(size int) string {
		if size < 0 || size > len(data)-offset {
			c.BadArg(2, "data string too short")
		}
		offset += size
		return data[offset-size : offset]
	}
	for l.next() {
		if !checkResults(c, 2) {
			return c.Fail("stack overflow (too many results)")
		}
		offset += l.padding(offset)
		switch field := take(l.size); {
		case l.option == 'x':
		case l.option == 's':
			size := strings.IndexByte(data[offset:], 0)
			if size < 0 {
				c.Scan(len(data))
				return c.Fail("unfinished string in data")
			}
			c.Scan(size)
			c.ReturnText(take(size + 1)[:size])
		case l.option != 'c':
			c.ReturnFloat(l.unpackNumber(field))
		case l.size > 0:
			c.ReturnText(field)
		default:
			size, ok := c.ToNumber(c.Last())
			if !ok || c.Count() == args {
				return c.Fail("format 'c0' needs a previous size")
			}
			c.SetCount(c.Count() - 1)
			c.ReturnText(take(int(lua.Truncate(size))))
		}
	}
	c.ReturnInt(offset + 1)
	return c.Count() - args
}

func (l *layout) unpackNumber(field string) float64 {
	var encoded uint64
	for index := range len(field) {
		encoded |= uint64(field[index]) << l.shift(index)
	}
	switch {
	case l.option == 'f':
		return float64(math.Float32frombits(uint32(encoded)))
	case l.option == 'd':
		return math.Float64frombits(encoded)
	case l.option < 'a':
		return float64(encoded)
	}
	unused := max(64-8*l.size, 0)
	return float64(int64(encoded<<unused) >> unused)
}

func structSize(c call) int {
	l, size := newLayout(c), 0
	for l.next() {
		if l.option == 's' {
			return c.BadArg(1, "option 's' has no fixed size")
		}
		if l.option == 'c' && l.size == 0 {
			return c.BadArg(1, "option 'c0' has no fixed size")
		}
		size += l.padding(size) + l.size
	}
	return c.ReturnInt(size)
}

package library

import (
	"math"

	"github.com/sluicedb/sluice/engine/script/lua"
)

// These are MessagePack's markers. A family such as the unsigned integers has consecutive markers,
// each for twice the width of the one before.
const (
	packFixMap, packFixArray, packFixString = 0x80, 0x90, 0xa0
	packNil, packFalse, packTrue            = 0xc0, 0xc2, 0xc3
	packFloat32, packFloat64                = 0xca, 0xcb
	packUint8, packInt8, packString8        = 0xcc, 0xd0, 0xd9
	packArray16, packMap16                  = 0xdc, 0xde
	packNegative                            = 0xe0
)

const (
	// Beyond maxPackDepth, cmsgpack writes nil in place of a table.
	maxPackDepth   = 16
	maxUnpackDepth = 1000
)

func openMessagePack(m *lua.Machine) {
	m.Library("cmsgpack", lua.Builtins{
		"pack":         packMessages,
		"unpack":       func(c call) int { return unpackMessages(c, 0, 0) },
		"unpack_one":   func(c call) int { return unpackMessages(c, 1, c.IntOr(2, 0)) },
		"unpack_limit": func(c call) int { return unpackMessages(c, c.Int(2), c.IntOr(3, 0)) },
	})
}

type packer struct {
	call   call
	packed lua.Builder
}

func packMessages(c call) int {
	if c.Count() == 0 {
		return c.BadArg(0, "MessagePack pack needs input.")
	}
	p := packer{c, c.Builder()}
	for n := 1; n <= c.Count(); n++ {
		p.value(c.Arg(n), 0)
	}
	return c.Return(p.packed.Value())
}

// add writes a marker, and then the last size bytes of a number.
func (p *packer) add(marker, size int, number uint64) {
	p.packed.AddByte(byte(marker))
	for size--; size >= 0; size-- {
		p.packed.AddByte(byte(number >> (8 * size)))
	}
}

// addNarrowest writes a number with the narrowest marker of a family that can hold magnitude.
// marker and size are those of the family's first member.
func (p *packer) addNarrowest(marker, size int, magnitude, number uint64) {
	for ; magnitude>>(8*size) != 0; size *= 2 {
		marker++
	}
	p.add(marker, size, number)
}

func (p *packer) addLength(length, fixMarker, fixLimit, marker, size int) {
	if length < fixLimit {
		p.add(fixMarker+length, 0, 0)
	} else {
		p.addNarrowest(marker, size, uint64(length), uint64(length))
	}
}

func (p *packer) value(value lua.Value, depth int) {
	p.call.Spend(2 * itemSteps)
	text, isString := value.AsString()
	number, isNumber := value.AsNumber()
	switch table := value.AsTable(); {
	case table != nil && depth < maxPackDepth:
		p.table(table, depth+1)
	case isString:
		p.addLength(len(text), packFixString, 32, packString8, 1)
		p.packed.Add(text)
	case isNumber:
		p.number(number)
	case value == lua.True:
		p.add(packTrue, 0, 0)
	case value == lua.False:
		p.add(packFalse, 0, 0)
	default:
		p.add(packNil, 0, 0)
	}
}

func (p *packer) number(number float64) {
	switch whole := lua.Truncate(number); {
	case float64(whole) != number && float64(float32(number)) == number:
		p.add(packFloat32, 4, uint64(math.Float32bits(float32(number))))
	case float64(whole) != number:
		p.add(packFloat64, 8, math.Float64bits(number))
	case -32 <= whole && whole < 128:
		p.add(int(whole), 0, 0)
	case whole > 0:
		p.addNarrowest(packUint8, 1, uint64(whole), uint64(whole))
	default:
		p.addNarrowest(packInt8, 1, uint64(^whole)<<1, uint64(whole))
	}
}

func (p *packer) table(table *lua.Table, depth int) {
	count, isArray := 0, true
	for range p.call.Entries(table) {
		count++
		isArray = isArray && !p.call.Item(table, count).IsNil()
	}
	if isArray {
		p.addLength(count, packFixArray, 16, packArray16, 2)
		for i := range count {
			p.value(p.call.Item(table, i+1), depth)
		}
		return
	}
	p.addLength(count, packFixMap, 16, packMap16, 2)
	for key, value := range p.call.Entries(table) {
		p.value(key, depth)
		p.value(value, depth)
	}
}

type unpacker struct {
	call call
	rest string
}

// unpackMessages returns all values if limit and offset are both 0. Otherwise its first result is
// the offset of the next value, or -1 at the end of the data.
func unpackMessages(c call, limit, offset int) int {
	data := c.Text(1)
	if offset < 0 || limit < 0 {
		return c.Fail("Invalid request to unpack with offset of %d and limit of %d.", offset, len(data))
	}
	if offset > len(data) {
		return c.Fail("Start offset %d greater than input length %d.", offset, len(data))
	}
	c.SetCount(0)
	u, all := unpacker{c, data[offset:]}, limit == 0 && offset == 0
	for u.rest != "" && (all || c.Count() < limit) {
		if !checkResults(c, 1) {
			return c.Fail("stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
		}
		c.Push(u.value(0))
	}
	if !all {
		c.Insert(1, lua.Int(endIf(u.rest != "", len(data)-len(u.rest))))
	}
	return c.Count()
}

func (u *unpacker) take(size uint64) (taken string) {
	if size > uint64(len(u.rest)) {
		u.call.Fail("Missing bytes in input.")
	}
	taken, u.rest = u.rest[:size], u.rest[size:]
	return taken
}

func (u *unpacker) unsigned(size uint64) (number uint64) {
	for _, char := range []byte(u.take(size)) {
		number = number<<8 | uint64(char)
	}
	return number
}

func (u *unpacker) value(depth int) lua.Value {
	c := u.call
	c.Spend(2 * itemSteps)
	switch marker := u.unsigned(1); {
	case marker < packFixMap || marker >= packNegative:
		return lua.Number(float64(int8(marker)))
	case marker < packFixArray:
		return u.table(marker-packFixMap, true, depth)
	case marker < packFixString:
		return u.table(marker-packFixArray, false, depth)
	case marker < packNil:
		return lua.String(u.take(marker - packFixString))
	case marker == packNil:
		return lua.Nil
	case marker == packFalse || marker == packTrue:
		return lua.Bool(marker == packTrue)
	case marker >= packMap16:
		return u.table(u.unsigned(2<<(marker-packMap16)), true, depth)
	case marker >= packArray16:
		return u.table(u.unsigned(2<<(marker-packArray16)), false, depth)
	case marker >= packString8:
		return lua.String(u.take(u.unsigned(1 << (marker - packString8))))
	default:
		return lua.Number(u.number(marker))
	}
}

func (u *unpacker) number(marker uint64) float64 {
	const widths = 4
	switch {
	case marker == packFloat32:
		return float64(math.Float32frombits(uint32(u.unsigned(4))))
	case marker == packFloat64:
		return math.Float64frombits(u.unsigned(8))
	case marker-packUint8 < widths:
		return float64(u.unsigned(1 << (marker - packUint8)))
	case marker-packInt8 < widths:
		size := uint64(1) << (marker - packInt8)
		unused := 64 - 8*size
		return float64(int64(u.unsigned(size)<<unused) >> unused)
	}
	return float64(u.call.Fail("Bad data format in input."))
}

func (u *unpacker) table(count uint64, isMap bool, depth int) lua.Value {
	c := u.call
	if depth == maxUnpackDepth {
		c.Fail("MessagePack may be nested at most %d deep", maxUnpackDepth)
	}
	table := c.Table(0)
	for i := range count {
		key := lua.Number(float64(i + 1))
		if isMap {
			key = u.value(depth + 1)
			c.CheckKey(key)
		}
		c.Put(table, key, u.value(depth+1))
	}
	return table.Value()
}

package library

import (
	"slices"

	"github.com/sluicedb/sluice/engine/script/lua"
)

func openString(m *lua.Machine) {
	m.SetStringMethods(m.Library("string", lua.Builtins{
		"byte":    bytesOf,
		"char":    fromBytes,
		"find":    func(c call) int { return search(c, true) },
		"format":  format,
		"gfind":   eachMatch,
		"gmatch":  eachMatch,
		"gsub":    substitute,
		"len":     func(c call) int { return c.ReturnInt(len(c.Text(1))) },
		"lower":   edited(func(text []byte) { flipCase(text, 'A') }),
		"match":   func(c call) int { return search(c, false) },
		"rep":     repeat,
		"reverse": edited(slices.Reverse[[]byte]),
		"sub":     func(c call) int { return c.ReturnText(between(c.Text(1), c.Int(2), c.IntOr(3, -1))) },
		"upper":   edited(func(text []byte) { flipCase(text, 'a') }),
	}))
}

// fromStart turns a position that may count from the end into one that counts from 1.
func fromStart(text string, position int) int {
	if position < 0 {
		return max(position+len(text)+1, 0)
	}
	return position
}

func between(text string, first, last int) string {
	first, last = max(fromStart(text, first), 1), min(fromStart(text, last), len(text))
	if first > last {
		return ""
	}
	return text[first-1 : last]
}

func bytesOf(c call) int {
	text, first := c.Text(1), c.IntOr(2, 1)
	text = between(text, first, c.IntOr(3, first))
	if !checkResults(c, len(text)) {
		return c.Fail("stack overflow (string slice too long)")
	}
	for i := range len(text) {
		c.ReturnInt(int(text[i]))
	}
	return len(text)
}

func fromBytes(c call) int {
	text := c.Room(c.Count())
	for n := 1; n <= c.Count(); n++ {
		code := c.Int(n)
		if code != int(byte(code)) {
			return c.BadArg(n, "invalid value")
		}
		text = append(text, byte(code))
	}
	return c.ReturnText(lua.Borrow(text))
}

func edited(edit func([]byte)) func(call) int {
	return func(c call) int {
		text := c.Text(1)
		c.Spend(len(text) / 4)
		result := append(c.Room(len(text)), text...)
		edit(result)
		return c.ReturnText(lua.Borrow(result))
	}
}

// flipCase changes the case of the 26 ASCII letters from a on, where a is 'a' or 'A'.
func flipCase(text []byte, a byte) {
	for i, char := range text {
		if char-a < 26 {
			text[i] ^= 'a' - 'A'
		}
	}
}

func repeat(c call) int {
	text := c.Text(1)
	size := len(text) * max(c.Int(2), 0)
	result := c.Room(size)[:size]
	for filled := copy(result, text); filled < size; {
		filled += copy(result[filled:], result[:filled])
	}
	return c.ReturnText(lua.Borrow(result))
}

package lua

import (
	"math"
	"strconv"
	"strings"

	"github.com/sluicedb/sluice/protocol"
)

const (
	// Digits is the precision with which Lua shows a number.
	Digits = 14
	// maxNumberSize bounds the text of a number.
	maxNumberSize = 32
	// Spaces are what C takes for white space.
	Spaces = " \t\n\v\f\r"
)

// AppendNumber appends a number as C's %.*g does.
func AppendNumber(buffer []byte, number float64, digits int) []byte {
	if whole := int64(number); digits >= Digits && float64(whole) == number && whole != 0 && math.Abs(number) < 1e14 {
		return protocol.AppendInt(buffer, whole)
	}
	if name := NonFinite(number); name != "" {
		return append(buffer, name...)
	}
	return strconv.AppendFloat(buffer, number, 'g', digits, 64)
}

// NonFinite returns C's name for an infinity or a NaN, and "" for other numbers.
func NonFinite(number float64) string {
	var signed string
	switch {
	case math.IsNaN(number):
		signed = "-nan"
	case math.IsInf(number, 0):
		signed = "-inf"
	default:
		return ""
	}
	if math.Signbit(number) {
		return signed
	}
	return signed[1:]
}

// Truncate converts a number to an integer as C does on x86-64. Go's own conversion has no defined
// result for a number that is out of range.
func Truncate(number float64) int64 {
	if math.Abs(number) < 1<<63 {
		return int64(number)
	}
	return math.MinInt64
}

// parseWhole reads the commonest numbers: a few digits and nothing else.
func parseWhole(text string) (number float64, ok bool) {
	const maxDigits = 18 // fits an int64, whose conversion rounds correctly
	if len(text) == 0 || len(text) > maxDigits {
		return 0, false
	}
	var whole int64
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 {
			return 0, false
		}
		whole = whole*10 + int64(digit)
	}
	return float64(whole), true
}

// parseNumber allows white space around the number.
func parseNumber(text string) (number float64, ok bool) {
	if text != "" && min(text[0], text[len(text)-1]) <= ' ' {
		text = strings.Trim(text, Spaces)
	}
	return protocol.ParseDouble(text)
}

// ParseNumber converts a string as Lua does.
func (m *Machine) ParseNumber(text string) (number float64, ok bool) {
	const (
		plainSteps = 20
		// Long numbers and far exponents may need arbitrary precision.
		maxPlainSize = 24
		exactSteps   = 3000
	)
	if number, ok = parseWhole(text); ok {
		return number, true
	}
	m.Spend(plainSteps + len(text))
	number, ok = parseNumber(text)
	if ok && (len(text) > maxPlainSize || strings.IndexByte(text, 'e') >= 0 || strings.IndexByte(text, 'E') >= 0) {
		m.Spend(exactSteps)
	}
	return number, ok
}

// ToNumber converts a number, or a string that holds one.
func (m *Machine) ToNumber(value Value) (number float64, ok bool) {
	if value.is(KindString) {
		return m.ParseNumber(value.text())
	}
	return value.AsNumber()
}

// ToText converts a string or a number.
func (m *Machine) ToText(value Value) (text string, ok bool) {
	const formatSteps = 10
	if value.isNumber() {
		m.Spend(formatSteps)
		return Borrow(AppendNumber(m.Room(maxNumberSize), value.number(), Digits)), true
	}
	return value.AsString()
}

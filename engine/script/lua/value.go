package lua

import (
	"fmt"
	"math"
	"strconv"
	"unsafe"
)

// A Kind is one of Lua's types.
type Kind uint8

// The kinds of value.
const (
	KindNil Kind = iota
	KindBoolean
	KindNumber
	KindString
	KindTable
	KindFunction
	KindCoroutine
	KindUserdata
)

// String returns the name that Lua's type function gives.
func (k Kind) String() string {
	return [...]string{"nil", "boolean", "number", "string", "table", "function", "thread", "userdata"}[k]
}

// A Value is any Lua value, in two words and with no allocation of its own. The
// zero Value is nil. Go's == tells strings apart by their addresses, so compare
// values with RawEqual.
//
// This file alone knows the layout, and holds all of the package's unsafe code.
type Value struct {
	// pointer is nil only for nil and false, and is &numberMark only for a number.
	pointer unsafe.Pointer
	// bits holds a number. For any other value its lowest byte is the kind, and
	// the rest is the length of a string.
	bits uint64
}

const kindBits = 8

// The addresses of these variables stand in where a value has nothing to point to.
var numberMark, otherMark byte

// The values that have no parts.
var (
	Nil   Value
	False = Bool(false)
	True  = Bool(true)
	// Null is the only userdata. It is the null of JSON.
	Null = Value{unsafe.Pointer(&otherMark), uint64(KindUserdata)}
)

// Bool returns true or false as a value.
func Bool(truth bool) Value {
	if truth {
		return Value{unsafe.Pointer(&otherMark), uint64(KindBoolean)}
	}
	return Value{nil, uint64(KindBoolean)}
}

// Number returns a number as a value.
func Number(number float64) Value {
	return Value{unsafe.Pointer(&numberMark), math.Float64bits(number)}
}

// Int returns a whole number as a value.
func Int(number int) Value { return Number(float64(number)) }

// String returns text as a value. It neither copies the bytes nor pays for them.
func String(text string) Value {
	if text == "" {
		return Value{unsafe.Pointer(&otherMark), uint64(KindString)}
	}
	return Value{unsafe.Pointer(unsafe.StringData(text)), uint64(len(text))<<kindBits | uint64(KindString)}
}

// Value returns the table as a value.
func (t *Table) Value() Value { return Value{unsafe.Pointer(t), uint64(KindTable)} }

// Value returns the function as a value.
func (f *Function) Value() Value { return Value{unsafe.Pointer(f), uint64(KindFunction)} }

// Value returns the coroutine as a value.
func (c *Coroutine) Value() Value { return Value{unsafe.Pointer(c), uint64(KindCoroutine)} }

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if v.isNumber() {
		return KindNumber
	}
	return Kind(v.bits)
}

// IsNil reports whether the value is nil.
func (v Value) IsNil() bool { return v == Value{} }

// IsTrue reports whether the value is anything but nil and false.
func (v Value) IsTrue() bool { return v.pointer != nil }

// IsText reports whether the value is a string, or a number, which Lua takes for one.
func (v Value) IsText() bool { return v.isNumber() || Kind(v.bits) == KindString }

func (v Value) isNumber() bool { return v.pointer == unsafe.Pointer(&numberMark) }

// is reports whether the value is of this kind, which must not be KindNumber.
func (v Value) is(kind Kind) bool { return Kind(v.bits) == kind && !v.isNumber() }

// number and text are for callers that have checked the kind.
func (v Value) number() float64 { return math.Float64frombits(v.bits) }
func (v Value) text() string    { return unsafe.String((*byte)(v.pointer), v.bits>>kindBits) }

// AsNumber returns the value if it is a number.
func (v Value) AsNumber() (number float64, ok bool) {
	if v.isNumber() {
		return v.number(), true
	}
	return 0, false
}

// AsString returns the value if it is a string.
func (v Value) AsString() (text string, ok bool) {
	if v.is(KindString) {
		return v.text(), true
	}
	return "", false
}

// AsTable returns the value if it is a table, and otherwise nil.
func (v Value) AsTable() *Table {
	if v.is(KindTable) {
		return (*Table)(v.pointer)
	}
	return nil
}

// AsFunction returns the value if it is a function, and otherwise nil.
func (v Value) AsFunction() *Function {
	if v.is(KindFunction) {
		return (*Function)(v.pointer)
	}
	return nil
}

// AsCoroutine returns the value if it is a coroutine, and otherwise nil.
func (v Value) AsCoroutine() *Coroutine {
	if v.is(KindCoroutine) {
		return (*Coroutine)(v.pointer)
	}
	return nil
}

// isSameKey is equality for the keys of a table, which are never NaN or -0.
func (v Value) isSameKey(other Value) bool {
	return v.bits == other.bits && (v.pointer == other.pointer || v.is(KindString) && !other.isNumber() && v.text() == other.text())
}

// String is Lua's tostring without metamethods.
func (v Value) String() string {
	switch v.Kind() {
	case KindNil:
		return "nil"
	case KindBoolean:
		return strconv.FormatBool(v.IsTrue())
	case KindNumber:
		return string(AppendNumber(nil, v.number(), Digits))
	case KindString:
		return v.text()
	case KindUserdata:
		return "userdata: (nil)"
	}
	return fmt.Sprintf("%s: %p", v.Kind(), v.pointer)
}

// Borrow views bytes as a string. They must not change while it is in use.
func Borrow(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }

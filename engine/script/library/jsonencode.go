package library

import (
	"fmt"
	"math"

	"github.com/sluicedb/sluice/engine/script/lua"
)

var jsonEscapes = func() [256]string {
	escapes := [256]string{'"': `\"`, '\\': `\\`, '/': `\/`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`}
	for char, escape := range escapes {
		if escape == "" && inClass('c', byte(char)) {
			escapes[char] = fmt.Sprintf(`\u%04x`, char)
		}
	}
	return escapes
}()

type jsonEncoder struct {
	*jsonSettings
	call call
	text lua.Builder
}

func (s *jsonSettings) encode(c call) int {
	checkOneArg(c)
	e := jsonEncoder{s, c, c.Builder()}
	e.value(c.Arg(1), 0)
	return c.Return(e.text.Value())
}

func (e *jsonEncoder) refuse(value lua.Value, reason string) {
	e.call.Fail("Cannot serialise %s: %s", value.Kind(), reason)
}

func (e *jsonEncoder) value(value lua.Value, depth int) {
	e.call.Spend(2 * itemSteps)
	switch value.Kind() {
	case lua.KindString:
		addQuoted(e.call, &e.text, value.String(), &jsonEscapes)
	case lua.KindNumber:
		e.number(value)
	case lua.KindBoolean:
		e.text.Add(value.String())
	case lua.KindNil, lua.KindUserdata:
		e.text.Add("null")
	case lua.KindTable:
		depth++
		if depth > min(e.encodeDepth, maxJSONDepth) {
			e.call.Fail("Cannot serialise, excessive nesting (%d)", depth)
		}
		table := value.AsTable()
		if length, isArray := e.arrayLength(table); isArray {
			e.array(table, length, depth)
		} else {
			e.object(table, depth)
		}
	default:
		e.refuse(value, "type not supported")
	}
}

func (e *jsonEncoder) number(value lua.Value) {
	number, _ := value.AsNumber()
	if !e.encodesInvalid && lua.NonFinite(number) != "" {
		e.refuse(value, "must not be NaN or Inf")
	}
	if math.IsNaN(number) {
		// This drops the sign that a NaN may have.
		number = math.NaN()
	}
	var room [32]byte
	e.call.Spend(2 * itemSteps)
	e.text.Add(lua.Borrow(lua.AppendNumber(room[:0], number, e.precision)))
}

func (e *jsonEncoder) arrayLength(table *lua.Table) (length int, isArray bool) {
	if e.call.Metafield(table.Value(), arrayMark).IsTrue() {
		return e.call.Length(table), true
	}
	items := 0
	for key := range e.call.Entries(table) {
		index, _ := key.AsNumber()
		if index < 1 || math.Floor(index) != index {
			return 0, false
		}
		length = max(length, int(min(index, math.MaxInt32)))
		items++
	}
	if e.sparseRatio > 0 && length > items*e.sparseRatio && length > e.sparseSafe {
		if !e.convertsSparse {
			e.refuse(table.Value(), "excessively sparse array")
		}
		return 0, false
	}
	return length, length > 0
}

func (e *jsonEncoder) array(table *lua.Table, length, depth int) {
	e.text.Add("[")
	for i := range length {
		if i > 0 {
			e.text.Add(",")
		}
		e.value(e.call.Item(table, i+1), depth)
	}
	e.text.Add("]")
}

func (e *jsonEncoder) object(table *lua.Table, depth int) {
	e.text.Add("{")
	separator := ""
	for key, value := range e.call.Entries(table) {
		e.text.Add(separator)
		separator = ","
		switch key.Kind() {
		case lua.KindString:
			e.value(key, depth)
		case lua.KindNumber:
			e.text.Add(`"`)
			e.number(key)
			e.text.Add(`"`)
		default:
			e.refuse(key, "table key must be a number or string")
		}
		e.text.Add(":")
		e.value(value, depth)
	}
	e.text.Add("}")
}

package library

import (
	"fmt"

	"github.com/sluicedb/sluice/engine/script/lua"
)

// maxJSONDepth bounds the nesting of JSON, whatever the settings.
const maxJSONDepth = 1000

// jsonSettings are cjson's, by the names of the functions that set them.
type jsonSettings struct {
	encodeDepth, decodeDepth, precision int
	sparseRatio, sparseSafe             int
	convertsSparse, keepsBuffer         bool
	encodesInvalid, decodesInvalid      bool
	marksArrays                         bool
}

var defaultJSONSettings = jsonSettings{
	encodeDepth: maxJSONDepth, decodeDepth: maxJSONDepth, precision: lua.Digits,
	sparseRatio: 2, sparseSafe: 10, keepsBuffer: true, decodesInvalid: true,
}

// arrayMark is the field of a metatable that makes even an empty table an array.
const arrayMark = "__is_cjson_array"

func openJSON(m *lua.Machine, s *jsonSettings) {
	const most = 1<<31 - 1
	library := m.Library("cjson", lua.Builtins{
		"encode":                     s.encode,
		"decode":                     s.decode,
		"encode_max_depth":           func(c call) int { return c.Return(setInt(c, 1, &s.encodeDepth, 1, most)) },
		"decode_max_depth":           func(c call) int { return c.Return(setInt(c, 1, &s.decodeDepth, 1, most)) },
		"encode_number_precision":    func(c call) int { return c.Return(setInt(c, 1, &s.precision, 1, lua.Digits)) },
		"encode_keep_buffer":         func(c call) int { return c.Return(setFlag(c, &s.keepsBuffer)) },
		"encode_invalid_numbers":     func(c call) int { return c.Return(setFlag(c, &s.encodesInvalid)) },
		"decode_invalid_numbers":     func(c call) int { return c.Return(setFlag(c, &s.decodesInvalid)) },
		"decode_array_with_array_mt": func(c call) int { return c.Return(setFlag(c, &s.marksArrays)) },
		"encode_sparse_array": func(c call) int {
			return c.Return(setFlag(c, &s.convertsSparse), setInt(c, 2, &s.sparseRatio, 0, most), setInt(c, 3, &s.sparseSafe, 0, most))
		},
	})
	library.Define("null", lua.Null)
	library.Define("_NAME", lua.String("cjson"))
	library.Define("_VERSION", lua.String("2.1.0"))
}

func setInt(c call, n int, setting *int, least, most int) lua.Value {
	value := c.IntOr(n, *setting)
	if value < least || value > most {
		c.BadArg(1, fmt.Sprintf("expected integer between %d and %d", least, most))
	}
	*setting = value
	return lua.Int(value)
}

func setFlag(c call, setting *bool) lua.Value {
	switch option, _ := c.Arg(1).AsString(); {
	case c.Arg(1).IsNil():
	case c.Arg(1).Kind() == lua.KindBoolean:
		*setting = c.Arg(1).IsTrue()
	case option == "on" || option == "off":
		*setting = option == "on"
	default:
		c.BadArg(1, "invalid option")
	}
	return lua.Bool(*setting)
}

func checkOneArg(c call) {
	if c.Count() != 1 {
		c.BadArg(1, "expected 1 argument")
	}
}

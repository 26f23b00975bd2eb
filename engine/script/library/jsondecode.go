package library

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluicedb/sluice/engine/script/lua"
)

// cjson's names for tokens, which its errors show. A token that cannot be read
// has the reason as its kind.
const (
	tokenObject    = "T_OBJ_BEGIN"
	tokenObjectEnd = "T_OBJ_END"
	tokenArray     = "T_ARR_BEGIN"
	tokenArrayEnd  = "T_ARR_END"
	tokenString    = "T_STRING"
	tokenColon     = "T_COLON"
	tokenComma     = "T_COMMA"
	tokenEnd       = "T_END"
)

var (
	punctuation = [256]string{
		'{': tokenObject, '}': tokenObjectEnd, '[': tokenArray, ']': tokenArrayEnd,
		':': tokenColon, ',': tokenComma, 0: tokenEnd,
	}
	jsonWords = []struct {
		text, kind string
		value      lua.Value
	}{{"true", "T_BOOLEAN", lua.True}, {"false", "T_BOOLEAN", lua.False}, {"null", "T_NULL", lua.Null}}
	jsonUnescapes = [256]string{'"': `"`, '\\': `\`, '/': "/", 'b': "\b", 'f': "\f", 'n': "\n", 'r': "\r", 't': "\t"}

	// cNumber is what C's strtod reads, which is more than JSON allows.
	cNumber       = regexp.MustCompile(`^(?i)[-+]?(?:0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[-+]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)`)
	invalidNumber = regexp.MustCompile(`^(?i)(?:\+|-?(?:0[\dx]|inf|nan))`)
)

// A jsonDecoder reads JSON as cjson does, bytes that are not UTF-8 included.
type jsonDecoder struct {
	*jsonSettings
	call   call
	text   string
	offset int

	// These describe the current token. atom is its value, if it is a string, number, boolean or
	// null.
	kind  string
	start int
	atom  lua.Value
}

func (s *jsonSettings) decode(c call) int {
	checkOneArg(c)
	d := jsonDecoder{jsonSettings: s, call: c, text: c.Text(1)}
	if len(d.text) >= 2 && (d.text[0] == 0 || d.text[1] == 0) {
		return c.Fail("JSON parser does not support UTF-16 or UTF-32")
	}
	d.advance()
	value := d.value(0)
	d.advance()
	d.expect(tokenEnd, "the end")
	return c.Return(value)
}

func (d *jsonDecoder) expect(kind, wanted string) {
	if d.kind != kind {
		d.call.Fail("Expected %s but found %s at character %d", wanted, d.kind, d.start+1)
	}
}

func (d *jsonDecoder) value(depth int) lua.Value {
	if d.kind != tokenObject && d.kind != tokenArray {
		if d.atom.IsNil() {
			d.expect("", "value")
		}
		return d.atom
	}
	depth++
	if depth > min(d.decodeDepth, maxJSONDepth) {
		d.call.Fail("Found too many nested data structures (%d) at character %d", depth, d.offset)
	}
	table := d.call.Table(0)
	if d.kind == tokenObject {
		d.items(tokenObjectEnd, "comma or object end", func(int) { d.member(table, depth) })
		return table.Value()
	}
	if d.marksArrays {
		mark := d.call.Table(0)
		d.call.Put(mark, lua.String(arrayMark), lua.True)
		table.SetMetatable(mark)
	}
	d.items(tokenArrayEnd, "comma or array end", func(index int) { putItem(d.call, table, index, d.value(depth)) })
	return table.Value()
}

func (d *jsonDecoder) items(end, wanted string, read func(index int)) {
	d.advance()
	if d.kind == end {
		return
	}
	for index := 1; ; index++ {
		read(index)
		d.advance()
		if d.kind == end {
			return
		}
		d.expect(tokenComma, wanted)
		d.advance()
	}
}

func (d *jsonDecoder) member(table *lua.Table, depth int) {
	d.expect(tokenString, "object key string")
	key := d.atom
	d.advance()
	d.expect(tokenColon, "colon")
	d.advance()
	d.call.Put(table, key, d.value(depth))
}

func (d *jsonDecoder) advance() {
	rest := skipWhile(d.text[d.offset:], func(char byte) bool { return char == ' ' || char == '\t' || char == '\r' || char == '\n' })
	d.start = len(d.text) - len(rest)
	d.call.Spend(itemSteps + d.start - d.offset)
	d.offset, d.atom = d.start, lua.Nil
	char := byteAt(rest, 0)
	d.kind = punctuation[char]
	if d.kind != "" {
		d.offset = min(d.offset+1, len(d.text))
		return
	}
	if char == '"' {
		d.readString()
		return
	}
	for _, word := range jsonWords {
		if strings.HasPrefix(rest, word.text) {
			d.kind, d.atom = word.kind, word.value
			d.offset += len(word.text)
			return
		}
	}
	d.readNumber(rest)
}

func (d *jsonDecoder) readNumber(rest string) {
	const maxSize, stepsPerByte = 1024, 5
	rest = rest[:min(len(rest), maxSize)]
	text := leadingNumber(rest)
	d.call.Spend(formatSteps + stepsPerByte*len(text))
	number, ok := d.call.ParseNumber(text)
	switch {
	case ok && (d.decodesInvalid || !invalidNumber.MatchString(text)) && rest[0] != '.':
		d.kind, d.atom = "T_NUMBER", lua.Number(number)
		d.offset += len(text)
	case rest[0] == '-' || isDigit(rest[0]) || rest[0] == '+' && d.decodesInvalid:
		d.kind = "invalid number"
	default:
		d.kind = "invalid token"
	}
}

// leadingNumber returns the number that text starts with. Ordinary numbers avoid the regular
// expression, which takes ten times as long.
func leadingNumber(text string) string {
	unsigned := strings.TrimPrefix(text, "-")
	rest := skipWhile(strings.TrimPrefix(skipWhile(unsigned, isDigit), "."), isDigit)
	if isDigit(byteAt(unsigned, 0)) && !inClass('a', byteAt(rest, 0)) {
		return text[:len(text)-len(rest)]
	}
	return cNumber.FindString(text)
}

func (d *jsonDecoder) readString() {
	text := d.call.Builder()
	for d.offset++; ; {
		rest := d.text[d.offset:]
		plain := len(rest) - len(skipWhile(rest, func(char byte) bool { return char != '"' && char != '\\' && char != 0 }))
		d.call.Spend(itemSteps + plain/4)
		d.offset += plain
		if text.Len() == 0 && byteAt(rest, plain) == '"' {
			d.kind, d.atom = tokenString, lua.String(rest[:plain])
			d.offset++
			return
		}
		text.Add(rest[:plain])
		var unescaped string
		size, problem := 2, "invalid escape code"
		rest = rest[plain:]
		switch {
		case byteAt(rest, 0) == '"':
			d.kind, d.atom = tokenString, text.Value()
			d.offset++
			return
		case byteAt(rest, 0) == 0:
			problem = "unexpected end of string"
		case byteAt(rest, 1) == 'u':
			unescaped, size = unescapeRune(rest)
			problem = "invalid unicode escape code"
		default:
			unescaped = jsonUnescapes[byteAt(rest, 1)]
		}
		if unescaped == "" {
			d.kind, d.start = problem, d.offset
			return
		}
		text.Add(unescaped)
		d.offset += size
	}
}

// skipWhile is like strings.TrimLeftFunc, but for bytes. Unlike that function it is inlined,
// together with skips.
func skipWhile(text string, skips func(char byte) bool) string {
	for len(text) > 0 && skips(text[0]) {
		text = text[1:]
	}
	return text
}

// unescapeRune reads \uXXXX, or a surrogate pair of them. It returns "" if it cannot.
func unescapeRune(text string) (unescaped string, size int) {
	const unitSize = len(`\uXXXX`)
	unit := func(text string) rune {
		if len(text) >= unitSize && text[:2] == `\u` {
			if code, err := strconv.ParseUint(text[2:unitSize], 16, 16); err == nil {
				return rune(code)
			}
		}
		return -1
	}
	first := unit(text)
	if utf8.ValidRune(first) {
		return string(first), unitSize
	}
	if pair := utf16.DecodeRune(first, unit(text[min(unitSize, len(text)):])); pair != utf8.RuneError {
		return string(pair), 2 * unitSize
	}
	return "", 0
}

package library

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/sluicedb/sluice/engine/script/lua"
)

// formatSteps is the price of formatting or parsing one value.
const formatSteps = 40

// A directive is what follows a % in a format.
type directive struct {
	flags string
	width int
	// precision is negative if none is given.
	precision int
	verb      byte
}

func format(c call) int {
	rest, result := c.Text(1), c.Builder()
	for n := 2; ; {
		literal, after, found := strings.Cut(rest, "%")
		result.Add(literal)
		if !found {
			return c.Return(result.Value())
		}
		c.Spend(formatSteps)
		if byteAt(after, 0) == '%' {
			result.Add("%")
			rest = after[1:]
			continue
		}
		if n > c.Count() {
			return c.BadArg(n, "no value")
		}
		var d directive
		rest = d.parse(c, after)
		d.write(c, n, &result)
		n++
	}
}

func (d *directive) parse(c call, text string) (rest string) {
	const allFlags = "-+ #0"
	rest = strings.TrimLeft(text, allFlags)
	d.flags = text[:len(text)-len(rest)]
	if len(d.flags) > len(allFlags) {
		c.Fail("invalid format (repeated flags)")
	}
	d.width, rest = twoDigits(rest)
	d.precision = -1
	if byteAt(rest, 0) == '.' {
		d.precision, rest = twoDigits(rest[1:])
	}
	d.verb = byteAt(rest, 0)
	if isDigit(d.verb) {
		c.Fail("invalid format (width or precision too long)")
	}
	return rest[min(1, len(rest)):]
}

func twoDigits(text string) (number int, rest string) {
	for i := 0; i < 2 && isDigit(byteAt(text, 0)); i++ {
		number, text = number*10+int(text[0]-'0'), text[1:]
	}
	return number, text
}

func (d *directive) has(flag string) bool { return strings.Contains(d.flags, flag) }

func (d *directive) write(c call, n int, result *lua.Builder) {
	switch d.verb {
	case 'd', 'i':
		d.writeSigned(result, lua.Truncate(c.Float(n)))
	case 'u', 'o', 'x', 'X':
		d.writeUnsigned(result, toUnsigned(c.Float(n)))
	case 'e', 'E', 'f', 'g', 'G':
		number := c.Float(n)
		_, exponent := math.Frexp(number)
		// Finding the exact digits takes long division.
		c.Spend(4 * (max(exponent, -exponent) + max(d.precision, 0)))
		d.writeFloat(result, number)
	case 'c':
		d.pad(result, "", lua.CString(string([]byte{byte(c.Int(n))})), false)
	case 'q':
		addQuoted(c, result, c.Text(n), &quoteEscapes)
	case 's':
		// Lua copies a string of this size or more as it is. A shorter one goes through sprintf,
		// which stops at a NUL.
		const verbatimSize = 100
		text := c.Text(n)
		if d.precision >= 0 {
			text = text[:min(len(text), d.precision)]
		}
		if len(text) < verbatimSize {
			text = lua.CString(text)
		}
		d.pad(result, "", text, false)
	default:
		c.Fail("invalid option '%%%s' to 'format'", lua.CString(string([]byte{d.verb})))
	}
}

// toUnsigned converts as C does on x86-64.
func toUnsigned(number float64) uint64 {
	if number >= 1<<63 {
		return uint64(lua.Truncate(number-(1<<63))) ^ 1<<63
	}
	return uint64(lua.Truncate(number))
}

func (d *directive) pad(result *lua.Builder, prefix, body string, withZeros bool) {
	gap := max(d.width-len(prefix)-len(body), 0)
	switch {
	case d.has("-"):
		result.Add(prefix)
		result.Add(body)
		body = strings.Repeat(" ", gap)
	case withZeros && d.has("0"):
		result.Add(prefix + strings.Repeat("0", gap))
	default:
		result.Add(strings.Repeat(" ", gap) + prefix)
	}
	result.Add(body)
}

func (d *directive) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case d.has("+"):
		return "+"
	case d.has(" "):
		return " "
	}
	return ""
}

func (d *directive) digits(number uint64, base int) string {
	if number == 0 && d.precision == 0 {
		return ""
	}
	digits := strconv.FormatUint(number, base)
	return strings.Repeat("0", max(d.precision-len(digits), 0)) + digits
}

func (d *directive) writeSigned(result *lua.Builder, number int64) {
	magnitude := uint64(number)
	if number < 0 {
		magnitude = -magnitude
	}
	d.pad(result, d.sign(number < 0), d.digits(magnitude, 10), d.precision < 0)
}

func (d *directive) writeUnsigned(result *lua.Builder, number uint64) {
	var prefix, digits string
	switch d.verb {
	case 'u':
		digits = d.digits(number, 10)
	case 'o':
		digits = d.digits(number, 8)
		if d.has("#") && byteAt(digits, 0) != '0' {
			prefix = "0"
		}
	default:
		digits = d.inCase(d.digits(number, 16))
		if d.has("#") && number != 0 {
			prefix = d.inCase("0x")
		}
	}
	d.pad(result, prefix, digits, d.precision < 0)
}

func (d *directive) inCase(text string) string {
	if d.verb < 'a' {
		return strings.ToUpper(text)
	}
	return text
}

func (d *directive) writeFloat(result *lua.Builder, number float64) {
	const defaultPrecision = 6
	sign, magnitude := d.sign(math.Signbit(number)), math.Abs(number)
	if name := lua.NonFinite(magnitude); name != "" {
		d.pad(result, sign, d.inCase(name), false)
		return
	}
	precision := d.precision
	if precision < 0 {
		precision = defaultPrecision
	}
	if d.has("#") {
		d.pad(result, sign, fmt.Sprintf("%#.*"+string(d.verb), precision, magnitude), true)
	} else {
		d.pad(result, sign, strconv.FormatFloat(magnitude, d.verb, precision, 64), true)
	}
}

var quoteEscapes = [256]string{'"': `\"`, '\\': `\\`, '\n': "\\\n", '\r': `\r`, 0: `\000`}

// addQuoted adds text in double quotes, with an escape for each byte that has one.
func addQuoted(c call, result *lua.Builder, text string, escapes *[256]string) {
	c.Spend(len(text) / 4)
	result.Add(`"`)
	start := 0
	for i := range len(text) {
		if escape := escapes[text[i]]; escape != "" {
			c.Spend(1)
			result.Add(text[start:i])
			result.Add(escape)
			start = i + 1
		}
	}
	result.Add(text[start:])
	result.Add(`"`)
}

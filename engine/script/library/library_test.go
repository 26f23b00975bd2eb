package library

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/script/lua"
)

// checkResultsOf runs a table of cases. Each line has a list of expressions, " --> ", and the
// values or the error that they should give.
func checkResultsOf(t *testing.T, table string) {
	m := lua.New()
	settings := Open(m)
	for line := range strings.Lines(strings.TrimSpace(table)) {
		expressions, want, _ := strings.Cut(strings.TrimSpace(line), " --> ")
		program, err := m.Compile("return {"+expressions+"}", "test")
		require.NoError(t, err, expressions)
		var got []string
		fault := m.Run(program, func(results lua.Value) {
			for _, value := range m.Entries(results.AsTable()) {
				got = append(got, strings.Clone(value.String()))
			}
		})
		if settings.Reset(); fault != nil {
			got = []string{strings.TrimPrefix(fault.Message, "test:1: ")}
		}
		require.Equal(t, want, strings.Join(got, ", "), expressions)
	}
}

func TestBase(t *testing.T) {
	checkResultsOf(t, `
		type(nil), type(type), tostring(1e100), tonumber("0x1f"), tonumber("z", 36) --> nil, function, 1e+100, 31, 35
		select("#", nil, nil), select(-1, "a", "b") --> 2, b
		unpack({1, 2, 3}, 2) --> 2, 3
		rawget(setmetatable({}, {__index = {a = 1}}), "a") == nil, next({a = 1}) --> true, a, 1
		pcall(error, "plain", 0) --> false, plain
		xpcall(function() error("bad") end, string.upper) --> false, TEST:1: BAD
		loadstring("return ... + 1")(2) --> 3
		assert(false) --> assertion failed!`)
}

func TestStrings(t *testing.T) {
	checkResultsOf(t, `
		("limit"):sub(2, -2), ("ab"):rep(2), ("ab"):reverse(), string.char(65), ("a"):byte() --> imi, abab, ba, A, 97
		("%5.1f|%-3d|%03x|%s|%q"):format(2.25, 7, 255, "s", 'a"') -->   2.2|7  |0ff|s|"a\""
		("a.b"):find(".", 1, true) --> 2, 2
		("user:42"):match("^(%a+):()(%d+)$") --> user, 6, 42
		("f(a(b)) g"):match("%b()"), ("THE (quick)"):match("%f[%l]%a+") --> (a(b)), quick
		("a b"):gsub("%w", "%0%0") --> aa bb, 2
		("a b"):gsub("%w", {a = 1}) --> 1 b, 2
		("k=v"):gmatch("(%w)=(%w)")() --> k, v
		("a"):find("[a") --> malformed pattern (missing ']')
		("x"):rep() --> bad argument #1 to 'rep' (number expected, got no value)`)
}

func TestTablesAndNumbers(t *testing.T) {
	checkResultsOf(t, `
		table.concat({1, "b", 3}, "-", 2), table.remove({1, 2, 3}, 1), table.maxn({[7] = 1}) --> b-3, 1, 7
		(function(t) table.insert(t, 1, 0) table.sort(t, function(a, b) return a > b end) return unpack(t) end)({2, 3, 1}) --> 3, 2, 1, 0
		table.concat({{}}) --> invalid value (table) at index 1 in table for 'concat'
		math.floor(-1.5), math.ceil(1.2), math.max(1, "3"), math.fmod(-7, 3), math.modf(2.5) --> -2, 2, 3, -1, 2, 0.5
		math.random(4, 4) --> 4
		bit.band(12, 10), bit.lshift(1, 31), bit.arshift(-8, 1), bit.tobit(2 ^ 32 + 1), bit.tohex(255, 4) --> 8, -2147483648, -4, 1, 00ff`)
}

func TestEncoders(t *testing.T) {
	checkResultsOf(t, `
		cjson.encode({1, "a/b", {x = true}, cjson.null}) --> [1,"a\/b",{"x":true},null]
		cjson.decode('{"a": [1.5, "\\u00e9"]}').a[2] --> é
		cjson.decode("[1,") --> Expected value but found T_END at character 4
		cmsgpack.pack({1, -1, "a"}):byte(1, -1) --> 147, 1, 255, 161, 97
		cmsgpack.unpack(cmsgpack.pack(0.1, 70000)) --> 0.1, 70000
		struct.pack(">Hb", 258, -1):byte(1, -1) --> 1, 2, 255
		struct.unpack("<i2s", "\255\255ab\0") --> -1, ab, 6`)
}

func TestCoroutines(t *testing.T) {
	checkResultsOf(t, `
		(function(f) return f(1), f(2) end)(coroutine.wrap(function(a) return coroutine.yield(a) end)) --> 1, 2
		(function(co) return coroutine.status(co), coroutine.resume(co), coroutine.status(co) end)(coroutine.create(function() end)) --> suspended, true, dead
		coroutine.resume(coroutine.create(function() error("inside") end)) --> false, test:1: inside`)
}

func TestSettingsLastForOneRun(t *testing.T) {
	checkResultsOf(t, `
		cjson.encode_number_precision(2), cjson.encode(1 / 3) --> 2, 0.33
		cjson.encode(1 / 3) --> 0.33333333333333`)
}

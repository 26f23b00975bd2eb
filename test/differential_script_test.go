package test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// scriptPeers sends each command to Sluice and to Redis.
type scriptPeers struct {
	t             *testing.T
	sluice, redis *harness.Client
}

func withScriptPeers(t *testing.T, test func(scriptPeers)) {
	redis, sluice := harness.Redis(t), harness.Sluice(t)
	for _, version := range []string{"2", "3"} {
		t.Run("RESP"+version, func(t *testing.T) {
			peers := scriptPeers{t, sluice.Dial(t), redis.Dial(t)}
			peers.sluice.Do("HELLO", version)
			peers.redis.Do("HELLO", version)
			peers.compare("FLUSHALL")
			peers.compare("SCRIPT", "FLUSH")
			test(peers)
		})
	}
}

func (p scriptPeers) compare(args ...string) harness.Reply {
	p.t.Helper()
	want, got := p.redis.Do(args...), p.sluice.Do(args...)
	assert.Equal(p.t, want.String(), got.String(), "%q", args)
	return got
}

// twice returns a script and a variant of it. On seeing the second, Sluice compiles the two into a template.
func twice(script string) []string { return []string{script, script + "-- again"} }

func TestScriptTableAgreesWithRedis(t *testing.T) {
	table, err := os.ReadFile("testdata/scripts.txt")
	require.NoError(t, err)
	// Outside a Lua string, \n stands for a line break.
	lineBreak := regexp.MustCompile(`^(#![^\\]*|[^\\]*end)((?:\\n)+)`)
	withScriptPeers(t, func(p scriptPeers) {
		for script := range strings.SplitSeq(string(table), "\n") {
			if script == "" || strings.HasPrefix(script, "# ") {
				continue
			}
			script = lineBreak.ReplaceAllStringFunc(script, strings.NewReplacer(`\n`, "\n").Replace)
			for _, text := range twice(script) {
				p.compare("EVAL", text, "2", "k1", "k2", "10", "2.5", "abc")
				p.compare("DBSIZE")
				p.compare("FLUSHALL")
			}
		}
	})
}

func TestScriptCommandsAgreeWithRedis(t *testing.T) {
	const write = "return redis.call('incr', 'n')"
	withScriptPeers(t, func(p scriptPeers) {
		sha := p.compare("SCRIPT", "LOAD", write).Text
		for _, args := range [][]string{
			{"EVALSHA", sha, "0"}, {"EVALSHA", strings.ToUpper(sha), "0"}, {"EVALSHA_RO", sha, "0"}, {"EVALSHA", "nothing", "0"},
			{"EVAL_RO", write, "0"}, {"EVAL_RO", "return redis.call('get', 'n')", "0"},
			{"EVAL_RO", "#!lua\nreturn 1", "0"}, {"EVAL_RO", "#!lua flags=no-writes\nreturn 1", "0"}, {"EVAL", "#!lua", "0"},
			{"EVAL", "", "0"}, {"EVAL", write, "-1"}, {"EVAL", write, "2", "a"}, {"EVAL", write, "x"}, {"EVAL", write},
			{"EVAL", "redis.call('select', 1)", "0"}, {"GET", "n"},
			{"MULTI"}, {"EVALSHA", sha, "0"}, {"EVAL", "error('x')", "0"}, {"GET", "n"}, {"EXEC"},
			{"WATCH", "n"}, {"EVALSHA", sha, "0"}, {"MULTI"}, {"GET", "n"}, {"EXEC"},
			{"COMMAND", "GETKEYS", "EVAL", write, "2", "a", "b", "c"},
			{"SCRIPT", "EXISTS", sha, "nothing"}, {"SCRIPT", "LOAD", "return +"}, {"SCRIPT", "KILL"}, {"SCRIPT"},
			{"SCRIPT", "FLUSH", "x"}, {"SCRIPT", "FLUSH", "ASYNC"}, {"SCRIPT", "EXISTS", sha}, {"EVALSHA", sha, "0"},
		} {
			p.compare(args...)
		}
	})
}

// The limiters take the time as an argument here, so that both servers see the same.
func TestLimiterScriptsAgreeWithRedis(t *testing.T) {
	withScriptPeers(t, func(p scriptPeers) {
		for name, rate := range map[string]string{"bucket": "333.3", "log": "2000"} {
			source, err := os.ReadFile("../bench/scripts/" + name + ".lua")
			require.NoError(p.t, err)
			script := strings.NewReplacer("redis.call('TIME')", "{ARGV[3], ARGV[4]}", "'PTTL'", "'EXISTS'", "'PEXPIRE'", "'EXPIRE'").Replace(string(source))
			random, micros, outcomes := rand.New(rand.NewPCG(1, 2)), 1_798_761_600_000_000, map[int64]int{}
			for range 300 {
				micros += random.IntN(300_000)
				reply := p.compare("EVAL", script, "1", name, "5", rate, strconv.Itoa(micros/1e6), strconv.Itoa(micros%1e6))
				require.NotEmpty(p.t, reply.Items, reply.String())
				outcomes[reply.Items[0].Int]++
			}
			assert.Len(p.t, outcomes, 2, "%s both allows and denies", name)
		}
	})
}

func TestGeneratedScriptsAgreeWithRedis(t *testing.T) {
	const rounds = 250
	seed := uint64(0)
	withScriptPeers(t, func(p scriptPeers) {
		seed++
		g := scriptGenerator{rand.New(rand.NewPCG(seed, 0))}
		for range rounds {
			for _, generate := range []func() string{
				g.arithmetic, g.conversion, g.formatting, g.matching, g.encoding, g.decoding, g.packing, g.bits, g.program,
			} {
				p.compare("EVAL", generate(), "0")
			}
		}
	})
}

type scriptGenerator struct{ *rand.Rand }

func (g scriptGenerator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g scriptGenerator) several(most int, separator string, part func() string) string {
	parts := make([]string, g.IntN(most+1))
	for i := range parts {
		parts[i] = part()
	}
	return strings.Join(parts, separator)
}

// quoted returns a Lua string that is made of some of the pieces.
func (g scriptGenerator) quoted(most int, pieces ...string) string {
	return "[==[" + g.several(most, "", func() string { return g.oneOf(pieces...) }) + "]==]"
}

func (g scriptGenerator) number() string {
	switch g.IntN(4) {
	case 0:
		return strconv.Itoa(g.IntN(19) + 1)
	case 1:
		return fmt.Sprintf("(%d)", g.Int64()>>g.IntN(63)*int64(1-2*g.IntN(2))|1)
	case 2:
		return fmt.Sprintf("%.*f", g.IntN(4), 1+g.Float64()*1000)
	}
	return fmt.Sprintf("(%g)", g.NormFloat64()*math.Pow10(g.IntN(50)-25))
}

func (g scriptGenerator) expression(depth int) string {
	if depth == 0 {
		return fmt.Sprintf(g.oneOf("%s", "%s", "tostring(%s)"), g.number())
	}
	shape := g.oneOf("(%s + %s)", "(%s - %s)", "(%s * %s)", "(%s / %s)", "(%s %% %s)",
		"math.max(%s, %s)", "math.fmod(%s, %s)", "(math.floor(%s) + -%s)", "(math.ceil(%s) - %s)")
	return fmt.Sprintf(shape, g.expression(g.IntN(depth)), g.expression(g.IntN(depth)))
}

// arithmetic drops the signs of zeros and NaNs, which may differ between the servers. So may the last
// digit of a number that is passed to a command, so the script compares its value and not its text.
func (g scriptGenerator) arithmetic() string {
	return fmt.Sprintf(`local x = %s + 0 if x ~= x then return "NaN" end
		return {math.abs(x) < 2^63 and x, tostring(x), x .. "", string.format("%%.17g", x), tonumber(redis.call("echo", x)) == x}`, g.expression(3))
}

func (g scriptGenerator) conversion() string {
	text := g.quoted(5, "0", "1", "9", "25", ".", "e", "E", "-", "+", " ", "0x", "f", "p", "_", "inf", "\t")
	return fmt.Sprintf("return {tostring(tonumber(%s)), tostring(tonumber(%[1]s, 16)), (pcall(function() return %[1]s + 1 end))}", text)
}

func (g scriptGenerator) formatting() string {
	flags := g.several(2, "", func() string { return g.oneOf("-", "+", " ", "0", "#") })
	return fmt.Sprintf(`return string.format("<%%%s%s%s%s>", %s %% 2^62 - %s)`, flags, g.oneOf("", "3", "12"),
		g.oneOf("", ".0", ".3", ".14"), g.oneOf("d", "i", "u", "x", "X", "o", "e", "E", "f", "g", "G", "s"), g.number(), g.oneOf("0", "50"))
}

func (g scriptGenerator) matching() string {
	text := g.quoted(10, "a", "b", "ab", "1", " ", "(", ")", "-", "B")
	pattern := g.quoted(5, "a", "b", ".", "%a", "%d", "%W", "[ab]", "[^a-b]", "*", "+", "-", "?", "(", ")", "()", "(.)", "^", "$", "%b()", "%f[%w]", "%1", "[", "%")
	return "return {" + fmt.Sprintf(g.oneOf("string.find(%s, %s)", "string.match(%s, %s, -4)", "string.gsub(%s, %s, '<%%1>')", "string.gmatch(%s, %s)()"), text, pattern) + "}"
}

// value gives each object only one key, because the servers order an object's keys differently.
func (g scriptGenerator) value(depth int) string {
	switch kind := g.IntN(3 + min(depth, 2)); kind {
	case 0:
		return g.number()
	case 1:
		return g.quoted(4, "a", `"`, `\`, "/", "\t", "\x01", "é", "\xff") + " "
	case 2:
		return g.oneOf("true", "false", "cjson.null", "nil")
	case 3:
		return "{" + g.several(4, ", ", func() string { return g.value(depth - 1) }) + "}"
	}
	return fmt.Sprintf("{%s = %s}", g.oneOf("a", "ok", "err", "double", "[2]", "[1.5]", "[50]"), g.value(depth-1))
}

func (g scriptGenerator) encoding() string {
	name, encode, decode := "cjson", "encode", "decode"
	if g.IntN(3) == 0 {
		name, encode, decode = "cmsgpack", "pack", "unpack"
	}
	return fmt.Sprintf("local v = %s return {%s.%s(v), %[2]s.%[3]s(%[2]s.%[4]s(%[2]s.%[3]s(v))), v}", g.value(3), name, encode, decode)
}

func (g scriptGenerator) decoding() string {
	return "return cjson.encode(cjson.decode(" + g.quoted(6, "[", "] ", "{", "}", ",", ":", `"a"`, `"`, `\`, `\u00e9`, `\ud83d`, "1", "-", ".5", "e2", "0", "+", "true", "null", "x", " ") + "))"
}

func (g scriptGenerator) packing() string {
	var values []string
	format := g.several(5, "", func() string {
		values = append(values, g.number()+" % 2^40 - "+g.oneOf("0", "300"))
		return g.oneOf("", "", ">", "<", "!", "!2", "x") + g.oneOf("b", "B", "h", "H", "i", "I", "i3", "I6", "l", "L", "T", "f", "d", "s", "c1")
	})
	return fmt.Sprintf(`local packed = struct.pack(%q, %s) return {packed, table.concat({struct.unpack(%[1]q, packed)}, " ")}`,
		format, strings.Join(append(values, "0"), ", "))
}

func (g scriptGenerator) bits() string {
	return fmt.Sprintf("return bit.%s(%s, %s)", g.oneOf("tobit", "bnot", "bswap", "band", "bor", "bxor", "lshift", "rshift", "arshift", "rol", "ror", "tohex"), g.number(), g.number())
}

// program exercises the compiler: scopes, closures, assignments and jumps.
func (g scriptGenerator) program() string {
	return "local a, b, c, t, fs = 1, 2, 3, {1, 2, 3}, {} " + g.statements(3) +
		" local seen = {} for i, f in ipairs(fs) do seen[i] = f() end return {a, b, c, t, seen}"
}

func (g scriptGenerator) operand(depth int) string {
	if depth == 0 {
		return g.oneOf("a", "b", "c", "1", "2", "t[1]", "t[2]", "#t")
	}
	shape := g.oneOf("(%s + %s) %% 7", "(%s < %s and a or b)", "(%s == %s and 5 or not a or c)", "(%s or %s)", "(%s and %s)",
		"(not (%s >= %s) and b or 4)", "select(2, %s, %s)", "#(%s .. %s)", "({%s, %s})[2]", "((%s > 2 or nil) and %s or 0)",
		"(t.x or %s) + (t.x and 1 or %s)", "t[(t.x or %s) > %s and 1 or 2]", "-(-(%s or %s))", "(t.x or {%s, 1})[1] * (false or %s) %% 5",
		"#tostring((%s > 1 or t.x) and (a < 2 or %s == 1))", "#tostring(not (t.x and %s) == (%s < 3))")
	return fmt.Sprintf(shape, g.operand(g.IntN(depth)), g.operand(g.IntN(depth)))
}

func (g scriptGenerator) statements(depth int) string {
	shapes := []string{
		"a = X", "b = X", "t[2] = X", "a, b = X, X", "c, t[1], a = X, X, X", "local a = X", "local b, c = X, X",
		"local x = X > 2 and t.y; x = not x; t.x = x and X or nil", "local x = X; x = {x, X}; x = x[1] < x[2]; b = x and 1 or 2",
		"fs[#fs + 1] = function() a = a + 1 return X end",
	}
	if depth > 0 {
		shapes = append(shapes, "if X > X then S else S end", "if X ~= 1 and X < 3 or a == b then S end", "do S end",
			"for c = 1, 2 do S end", "for _, b in ipairs({X, X}) do S if X > 1 then break end end",
			"for i = 1, 2 do do S if X > 1 then break end end end", "repeat S until X", "while true do S break end",
			"pcall(function() S error() end)")
	}
	hole := regexp.MustCompile("[XS]")
	return g.several(4, "; ", func() string {
		return hole.ReplaceAllStringFunc(g.oneOf(shapes...), func(kind string) string {
			if kind == "X" {
				return g.operand(g.IntN(3))
			}
			return g.statements(depth - 1)
		})
	})
}

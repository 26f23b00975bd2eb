package test

import (
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// These programs mix values of all types freely, so most of their statements can
// fail. Each keeps a trace of its values and its errors, which must be Redis's.
func TestGeneratedProgramsAgreeWithRedis(t *testing.T) {
	const rounds = 600
	seed := uint64(0)
	withScriptPeers(t, func(p scriptPeers) {
		seed++
		g := scriptGenerator{rand.New(rand.NewPCG(seed, 1))}
		for range rounds {
			program := programStart + g.several(8, " ", func() string { return "try(function(...) " + g.expand("$S", 4) + " end)" })
			for _, text := range twice(program + " note(a, b, c, t[1], t[2], t.x) return trace") {
				require.NotEmpty(p.t, p.compare("EVAL", text, "0").Items, text)
			}
		}
	})
}

// The trace leaves out what Lua leaves open: addresses, and the sign of a NaN.
const programStart = `local trace = {}
local function note(...)
	for i = 1, select("#", ...) do
		local v = select(i, ...)
		trace[#trace + 1] = v ~= v and "NaN" or (type(v) == "table" or type(v) == "function") and type(v) or (tostring(v):gsub("%-nan", "nan"))
	end
	return ...
end
local function try(f) note(pcall(f, 7, "8")) end
local function event(name) return function(x, y) note(name, x, y) return 3 end end
local meta = {}
for _, name in ipairs({"add", "sub", "mul", "div", "mod", "unm", "concat", "lt", "eq", "index", "newindex", "call"}) do
	meta["__" .. name] = event(name)
end
local a, b, c, t, o, p = 1, 2, "3", {4, 5, x = 6}, setmetatable({}, meta), setmetatable({}, meta)
local function f(x, ...) a = x return ... end
`

// programGrammar has the choices for a variable, an expression, a list and a
// statement. The first group of each is for where the program may grow no deeper.
var programGrammar = map[string][2][]string{
	"$V": {{"a", "b", "c", "t[1]", "t[2]", "t.x", "o.y"}, {"t.x.y", "t[$E]"}},
	"$E": {
		{"$V", "$V", "a", "b", "1", "2", "2.5", "'4'", "'z'", "nil", "true", "false", "t", "o", "p", "(...)"},
		{
			"($E + $E)", "($E - $E)", "($E * $E)", "($V / $E)", "($V % $E)", "(- $V)", "(#$V)", "(not $E)", "($E .. $E .. $E)",
			"($E < $E)", "($E >= $E)", "($E == $E)", "($E ~= $E)", "($V and $E)", "($V or $E)", "f($L)", "(note($L))", "o($L)",
			"c:rep(2)", "({$L})[2]", "({x = $E, $L}).x", "select('#', $L)", "(function(b, ...) $S return $L end)($L)",
			"coroutine.wrap(function(...) return coroutine.yield($L) end)($L)",
		},
	},
	"$L": {{"$E", "..."}, {"$E, $E", "$E, $L", "f($L)"}},
	"$S": {
		{"note($L);", "$V = $E;", "local a = $E;"},
		{
			"$S $S", "$S $S $S", "$V, $V = $L;", "local b, c = $L;", "do $S end", "if $E then $S else $S end", "if $E then return $L end",
			"for a = 1, 2 do $S end", "for b, c in ipairs({$L}) do $S if $E then break end end", "for b in f, $E do $S break end",
			"repeat local c = $E; $S until c or true", "while $E do $S break end", "try(function(...) $S end);",
			"local function g(...) $S return $L end $S note(g($L));",
		},
	},
}

var programHole = regexp.MustCompile(`\$[VELS]`)

func (g scriptGenerator) expand(text string, depth int) string {
	return programHole.ReplaceAllStringFunc(text, func(hole string) string {
		choices := programGrammar[hole][0]
		if deeper := programGrammar[hole][1]; depth > 0 && g.IntN(len(deeper)+2) >= 2+len(deeper)/4 {
			choices = deeper
		}
		return g.expand(g.oneOf(choices...), depth-1)
	})
}

package test

import (
	_ "embed"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

//go:embed testdata/commands.grammar
var grammarText string

// grammar maps a rule's name to its choices, each of which is a list of words.
var grammar = parseGrammar(grammarText)

func parseGrammar(text string) map[string][][]string {
	wordPattern, rules := regexp.MustCompile(`"[^"]*"|\S+`), map[string][][]string{}
	for line := range strings.Lines(strings.ReplaceAll(text, "\n|", " |")) {
		name, choices, isRule := strings.Cut(line, " = ")
		if !isRule || line[0] == '#' {
			continue
		}
		for choice := range strings.SplitSeq(choices, " | ") {
			rules[name] = append(rules[name], wordPattern.FindAllString(choice, -1))
		}
	}
	return rules
}

// timeStep is the least distance between two relative times in a run. It must be far longer than a run
// takes, so that both servers put those times in the same order.
const timeStep = time.Hour

// earliestAbsoluteSecond is the grammar's first future time, which no relative one reaches.
const earliestAbsoluteSecond = 11_000_000_000

// A generator makes commands from the grammar.
type generator struct {
	*rand.Rand
	large bool
	times int
}

func newGenerator(seed uint64, large bool) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 0)), large: large}
}

// step returns a command, or a transaction of several.
func (g *generator) step() (commands [][]string) {
	if g.IntN(20) > 0 {
		return [][]string{g.command()}
	}
	if g.IntN(2) == 0 {
		commands = append(commands, g.expand([]string{"WATCH"}, "$key+"))
		for range g.IntN(3) {
			if command := g.command(); !mayKeepWatch(command) {
				commands = append(commands, command)
			}
		}
	}
	commands = append(commands, []string{"MULTI"})
	for range g.IntN(5) {
		commands = append(commands, g.command())
	}
	if g.IntN(10) == 0 {
		return append(commands, []string{"DISCARD"})
	}
	return append(commands, []string{"EXEC"})
}

// mayKeepWatch reports whether a command can leave its key as it was, and yet
// break a watch in Redis. It does not in Sluice.
func mayKeepWatch(command []string) bool {
	name := strings.ToUpper(command[0])
	return slices.Contains([]string{"APPEND", "GETEX", "LTRIM", "INCREX"}, name) || strings.Contains(name, "CRBY") && name != "ZINCRBY"
}

// command returns a random command. About one in ten has a wrong, missing or extra argument. That
// argument is never a number, because a number could be taken for a short time to live.
func (g *generator) command() []string {
	rule := "$command"
	if g.large && g.IntN(40) == 0 {
		rule = "$large_command"
	}
	args := g.expand(nil, rule)
	at := 1 + g.IntN(len(args))
	switch fault := g.IntN(40); {
	case fault == 0:
		args = slices.Insert(args, at, "junk")
	case fault == 1 && at < len(args):
		args[at] = "junk"
	case fault == 2 && at < len(args):
		args = slices.Delete(args, at, at+1)
	case fault == 3:
		args = args[:at]
	case fault == 4:
		for i := range args {
			args[i] = strings.ToLower(args[i])
		}
	}
	return args
}

// expand appends the arguments that a word of the grammar stands for.
func (g *generator) expand(args []string, word string) []string {
	if text, err := strconv.Unquote(word); err == nil {
		return append(args, text)
	}
	if word[0] != '$' {
		return append(args, word)
	}
	name := strings.TrimRight(word[1:], "?*+#")
	for range g.repeats(word[1+len(name):]) {
		if text, builtIn := g.builtIn(name); builtIn {
			args = append(args, text)
			continue
		}
		for _, word := range grammar[name][g.IntN(len(grammar[name]))] {
			args = g.expand(args, word)
		}
	}
	return args
}

func (g *generator) repeats(mark string) int {
	switch mark {
	case "?":
		return g.IntN(2)
	case "*":
		return g.IntN(4)
	case "+":
		return 1 + g.IntN(4)
	case "#":
		return 100 + g.IntN(900)
	}
	return 1
}

func (g *generator) builtIn(name string) (text string, found bool) {
	switch name {
	case "serial":
		if g.large {
			return strconv.Itoa(g.IntN(1000)), true
		}
		return strconv.Itoa(g.IntN(20)), true
	case "long":
		if g.large {
			return strings.Repeat("x", []int{1, 64, 65, 300}[g.IntN(4)]), true
		}
		return strings.Repeat("x", 64), true
	case "huge":
		if g.large {
			return []string{"1e308", "1e4932", "-1e4932"}[g.IntN(3)], true
		}
		return "1e40", true
	case "relative_seconds":
		return strconv.Itoa(int(g.relativeTime() / time.Second)), true
	case "relative_milliseconds":
		return strconv.Itoa(int(g.relativeTime() / time.Millisecond)), true
	}
	return "", false
}

// relativeTime never repeats itself, so GT and LT do not compare two readings of the clock.
func (g *generator) relativeTime() time.Duration {
	const middle = 100_000
	g.times++
	return time.Duration(middle+g.times*(2*g.IntN(2)-1)) * timeStep
}

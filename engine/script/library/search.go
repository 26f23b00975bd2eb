package library

import (
	"strings"

	"github.com/sluicedb/sluice/engine/script/lua"
)

func newMatcher(c call) matcher {
	pattern := c.Text(2)
	c.Spend(formatSteps + len(pattern)/4)
	return matcher{call: c, text: c.Text(1), pattern: pattern}
}

func (m *matcher) cutAnchor() (anchored bool) {
	m.pattern, anchored = strings.CutPrefix(m.pattern, "^")
	return anchored
}

// find returns the first match from start on.
func (m *matcher) find(start int, anchored bool) (match span, found bool) {
	for ; start <= len(m.text); start++ {
		if end := m.matchAt(start); end != noMatch || anchored {
			return span{start, end}, end != noMatch
		}
	}
	return span{}, false
}

// capture returns a capture. The whole match stands in for the first, if there are none.
func (m *matcher) capture(index int, match span) lua.Value {
	if index < m.captureCount {
		match = m.captures[index]
	} else if index > 0 {
		m.call.Fail("invalid capture index")
	}
	switch match.end {
	case unfinished:
		m.call.Fail("unfinished capture")
	case positionOnly:
		return lua.Int(match.start + 1)
	}
	return lua.String(m.text[match.start:match.end])
}

func (m *matcher) pushCaptures(match span, least int) int {
	count := max(m.captureCount, least)
	m.call.Spend(count * itemSteps)
	for index := range count {
		m.call.Push(m.capture(index, match))
	}
	return count
}

// search implements string.find if givesPositions is set, and otherwise string.match.
func search(c call, givesPositions bool) int {
	m := newMatcher(c)
	start := min(max(fromStart(m.text, c.IntOr(3, 1))-1, 0), len(m.text))
	if givesPositions && (c.Arg(4).IsTrue() || !strings.ContainsAny(m.pattern, "^$*+?.([%-")) {
		return findPlain(c, m.text, m.pattern, start)
	}
	match, found := m.find(start, m.cutAnchor())
	switch {
	case !found:
		return c.Return(lua.Nil)
	case givesPositions:
		return c.ReturnInt(match.start+1) + c.ReturnInt(match.end) + m.pushCaptures(match, 0)
	}
	return m.pushCaptures(match, 1)
}

// findPlain implements string.find without a pattern. It searches for the first few bytes and then
// compares the rest, so that each try is paid for. A crafted long string could make a single
// strings.Index take quadratic time.
func findPlain(c call, text, wanted string, start int) int {
	const maxHeadSize = 16
	for head := wanted[:min(len(wanted), maxHeadSize)]; ; start++ {
		offset := strings.Index(text[start:], head)
		if offset < 0 {
			c.Spend((len(text) - start) / 4)
			return c.Return(lua.Nil)
		}
		c.Spend(itemSteps + (offset+len(wanted))/4)
		start += offset
		if strings.HasPrefix(text[start:], wanted) {
			return c.ReturnInt(start+1) + c.ReturnInt(start+len(wanted))
		}
	}
}

// after returns where to look for the next match.
func (s span) after() int { return max(s.end, s.start+1) }

func eachMatch(c call) int {
	const matcherBytes = 1024
	c.Allocate(matcherBytes)
	m, start := newMatcher(c), 0
	return c.Return(lua.Builtin(func(c call) int {
		m.call = c
		match, found := m.find(start, false)
		if !found {
			return 0
		}
		start = match.after()
		return m.pushCaptures(match, 1)
	}))
}

func substitute(c call) int {
	m, result := newMatcher(c), c.Builder()
	anchored, most := m.cutAnchor(), c.IntOr(4, len(m.text)+1)
	if kind := c.Arg(3).Kind(); kind != lua.KindFunction && kind != lua.KindTable && !c.Arg(3).IsText() {
		return c.BadArg(3, "string/function/table expected")
	}
	if anchored {
		most = min(most, 1)
	}
	count, copied := 0, 0
	for start := 0; count < most; count++ {
		match, found := m.find(start, anchored)
		if !found {
			break
		}
		c.Spend(itemSteps)
		result.Add(m.text[copied:match.start])
		m.replace(&result, match, c.Arg(3))
		copied, start = match.end, match.after()
	}
	result.Add(m.text[copied:])
	return c.Return(result.Value()) + c.ReturnInt(count)
}

func (m *matcher) replace(result *lua.Builder, match span, with lua.Value) {
	c := m.call
	var replacement lua.Value
	switch with.Kind() {
	case lua.KindFunction:
		c.Push(with)
		replacement = c.InvokePushed(m.pushCaptures(match, 1))
	case lua.KindTable:
		c.Spend(formatSteps)
		replacement = c.Index(with, m.capture(0, match))
	default:
		template, _ := c.ToText(with)
		m.expand(result, match, template)
		return
	}
	text, ok := c.ToText(replacement)
	if !replacement.IsTrue() {
		text = m.text[match.start:match.end]
	} else if !ok {
		c.Fail("invalid replacement value (a %s)", replacement.Kind())
	}
	result.Add(text)
}

func (m *matcher) expand(result *lua.Builder, match span, template string) {
	for {
		literal, rest, found := strings.Cut(template, "%")
		result.Add(literal)
		if !found {
			return
		}
		m.call.Spend(itemSteps)
		switch char := byteAt(rest, 0); {
		case char == '0':
			result.Add(m.text[match.start:match.end])
		case isDigit(char):
			text, _ := m.call.ToText(m.capture(int(char-'1'), match))
			result.Add(text)
		default:
			result.AddByte(char)
		}
		template = rest[min(1, len(rest)):]
	}
}

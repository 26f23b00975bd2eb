package library

import (
	"strings"

	"github.com/sluicedb/sluice/engine/script/lua"
)

const (
	maxCaptures = 32
	// maxChoices bounds how many alternatives a match may have open, since each is a level of
	// recursion.
	maxChoices = 1000

	noMatch = -1
	// These stand in for a capture's end.
	unfinished   = -1
	positionOnly = -2
)

// A matcher matches a Lua pattern by backtracking, and pays for each try.
type matcher struct {
	call          call
	text, pattern string
	captures      [maxCaptures]span
	captureCount  int
	choices       int
}

type span struct{ start, end int }

// matchAt returns where a match that begins at start ends, or noMatch.
func (m *matcher) matchAt(start int) int {
	m.captureCount, m.choices = 0, 0
	return m.try(start, 0)
}

// try matches the pattern from p on against the text from t on.
func (m *matcher) try(t, p int) int {
	m.choices++
	if m.choices > maxChoices {
		m.call.Fail("pattern too complex")
	}
	for t != noMatch && p < len(m.pattern) {
		m.call.Spend(1)
		t, p = m.advance(t, p)
	}
	m.choices--
	return t
}

// advance matches the item of the pattern at p against the text at t, and returns the next position
// in each. An item that may need backtracking matches the rest of the pattern too.
func (m *matcher) advance(t, p int) (nextT, nextP int) {
	done := len(m.pattern)
	switch char, next := m.pattern[p], byteAt(m.pattern, p+1); {
	case char == '(' && next == ')':
		return m.open(t, p+2, positionOnly), done
	case char == '(':
		return m.open(t, p+1, unfinished), done
	case char == ')':
		return m.close(t, p+1), done
	case char == '$' && p+1 == done:
		return endIf(t == len(m.text), t), done
	case char == '%' && next == 'b':
		return m.balanced(t, p+2), p + 4
	case char == '%' && next == 'f':
		return m.frontier(t, p+2)
	case char == '%' && isDigit(next):
		return m.backReference(t, int(next)-'1'), p + 2
	}
	end := m.classEnd(p)
	class := m.pattern[p:end]
	switch byteAt(m.pattern, end) {
	case '?':
		return m.longest(t, class, end+1, 0, 1), done
	case '*':
		return m.longest(t, class, end+1, 0, len(m.text)), done
	case '+':
		return m.longest(t, class, end+1, 1, len(m.text)), done
	case '-':
		return m.shortest(t, class, end+1), done
	}
	return endIf(m.accepts(class, t), t+1), end
}

func endIf(matched bool, end int) int {
	if matched {
		return end
	}
	return noMatch
}

func (m *matcher) longest(t int, class string, rest, least, most int) int {
	count := 0
	for count < most && m.accepts(class, t+count) {
		count++
	}
	for ; count >= least; count-- {
		if end := m.try(t+count, rest); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (m *matcher) shortest(t int, class string, rest int) int {
	for ; ; t++ {
		if end := m.try(t, rest); end != noMatch || !m.accepts(class, t) {
			return end
		}
	}
}

func (m *matcher) open(t, rest, kind int) int {
	if m.captureCount == maxCaptures {
		m.call.Fail("too many captures")
	}
	m.captures[m.captureCount] = span{t, kind}
	m.captureCount++
	end := m.try(t, rest)
	if end == noMatch {
		m.captureCount--
	}
	return end
}

func (m *matcher) close(t, rest int) int {
	for i := m.captureCount - 1; i >= 0; i-- {
		if capture := &m.captures[i]; capture.end == unfinished {
			capture.end = t
			end := m.try(t, rest)
			if end == noMatch {
				capture.end = unfinished
			}
			return end
		}
	}
	return m.call.Fail("invalid pattern capture")
}

// backReference matches the text of an earlier capture, as %1 does.
func (m *matcher) backReference(t, index int) int {
	if index < 0 || index >= m.captureCount || m.captures[index].end == unfinished {
		m.call.Fail("invalid capture index")
	}
	capture := m.captures[index]
	if capture.end == positionOnly {
		return noMatch
	}
	captured := m.text[capture.start:capture.end]
	m.call.Scan(len(captured))
	return endIf(strings.HasPrefix(m.text[t:], captured), t+len(captured))
}

func (m *matcher) balanced(t, p int) int {
	if p+1 >= len(m.pattern) {
		m.call.Fail("unbalanced pattern")
	}
	opening, closing := m.pattern[p], m.pattern[p+1]
	if t == len(m.text) || m.text[t] != opening {
		return noMatch
	}
	depth := 1
	for t++; t < len(m.text) && depth > 0; t++ {
		m.call.Spend(1)
		switch m.text[t] {
		case closing:
			depth--
		case opening:
			depth++
		}
	}
	return endIf(depth == 0, t)
}

func (m *matcher) frontier(t, p int) (nextT, nextP int) {
	if byteAt(m.pattern, p) != '[' {
		m.call.Fail("missing '[' after '%%f' in pattern")
	}
	end := m.classEnd(p)
	var previous byte
	if t > 0 {
		previous = m.text[t-1]
	}
	set := m.pattern[p:end]
	m.call.Spend(len(set))
	return endIf(!inSet(set, previous) && inSet(set, byteAt(m.text, t)), t), end
}

// classEnd returns the end of the single-byte class that starts at p.
func (m *matcher) classEnd(p int) int {
	switch m.pattern[p] {
	case '%':
		if p+1 == len(m.pattern) {
			m.call.Fail("malformed pattern (ends with '%%')")
		}
		return p + 2
	case '[':
		p++
		if byteAt(m.pattern, p) == '^' {
			p++
		}
		for first := p; p < len(m.pattern); p++ {
			if m.pattern[p] == '%' {
				p++
			} else if m.pattern[p] == ']' && p > first {
				return p + 1
			}
		}
		m.call.Fail("malformed pattern (missing ']')")
	}
	return p + 1
}

func (m *matcher) accepts(class string, t int) bool {
	m.call.Spend(1 + len(class)/2)
	if t >= len(m.text) {
		return false
	}
	switch char := m.text[t]; class[0] {
	case '.':
		return true
	case '%':
		return inClass(class[1], char)
	case '[':
		return inSet(class, char)
	default:
		return class[0] == char
	}
}

// inSet reports whether a byte is in a set such as [a-z_], given with its brackets.
func inSet(set string, char byte) bool {
	items, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for items != "" {
		var found bool
		switch {
		case items[0] == '%' && len(items) > 1:
			found, items = inClass(items[1], char), items[2:]
		case len(items) > 2 && items[1] == '-':
			found, items = items[0] <= char && char <= items[2], items[3:]
		default:
			found, items = items[0] == char, items[1:]
		}
		if found {
			return !negated
		}
	}
	return negated
}

// inClass reports whether a byte is in a class such as %d, given by the byte after the %.
func inClass(class, char byte) bool {
	const lowerCase = 'a' - 'A'
	isLetter := (char|lowerCase)-'a' < 26
	var found bool
	switch class | lowerCase {
	case 'a':
		found = isLetter
	case 'c':
		found = char < ' ' || char == 0x7f
	case 'd':
		found = isDigit(char)
	case 'l':
		found = char-'a' < 26
	case 'p':
		found = ' ' < char && char < 0x7f && !isLetter && !isDigit(char)
	case 's':
		found = strings.IndexByte(lua.Spaces, char) >= 0
	case 'u':
		found = char-'A' < 26
	case 'w':
		found = isLetter || isDigit(char)
	case 'x':
		found = isDigit(char) || (char|lowerCase)-'a' < 6
	case 'z':
		found = char == 0
	default:
		return class == char
	}
	return found == (class&lowerCase != 0)
}

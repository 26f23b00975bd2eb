// Package wildcard finds the first of many patterns that matches a text. In a pattern, * stands for
// any bytes and nothing else is special.
//
// Without ? and classes, a match is a few substring searches and never backtracks, which suits the
// path of a call. Package glob matches Redis's richer patterns, a byte at a time.
package wildcard

import (
	"bytes"
	"slices"
	"strings"
)

// A List maps patterns to values. The zero List is empty.
//
// Each pattern is indexed by its literal prefix or its literal suffix, whichever is longer. A
// search tries only the patterns whose prefix or suffix the text has, and those that have neither.
type List[Value any] struct {
	patterns           []pattern[Value]
	prefixes, suffixes affixIndex
}

type pattern[Value any] struct {
	// pieces are what lies around the stars, and so at least two.
	pieces [][]byte
	value  Value
}

// An affixIndex maps a prefix or a suffix to the numbers of the patterns that have it, in ascending
// order. sizes lists the lengths that occur.
type affixIndex struct {
	numbers map[string][]int
	sizes   []int
}

func (e *affixIndex) add(affix []byte, number int) {
	if e.numbers == nil {
		e.numbers = make(map[string][]int)
	}
	e.numbers[string(affix)] = append(e.numbers[string(affix)], number)
	if !slices.Contains(e.sizes, len(affix)) {
		e.sizes = append(e.sizes, len(affix))
	}
}

// IsPattern reports whether text has a star.
func IsPattern(text string) bool { return strings.Contains(text, "*") }

// Match reports whether a pattern, which must have a star, matches all of text.
func Match(pattern, text string) bool {
	return matches(bytes.Split([]byte(pattern), []byte("*")), []byte(text))
}

// Add appends a pattern, which must have a star.
func (l *List[Value]) Add(text string, value Value) {
	pieces := bytes.Split([]byte(text), []byte("*"))
	if prefix, suffix := pieces[0], pieces[len(pieces)-1]; len(prefix) >= len(suffix) {
		l.prefixes.add(prefix, len(l.patterns))
	} else {
		l.suffixes.add(suffix, len(l.patterns))
	}
	l.patterns = append(l.patterns, pattern[Value]{pieces, value})
}

// Find returns the value of the first pattern that matches all of text, or the zero Value.
func (l *List[Value]) Find(text []byte) (value Value) {
	first := len(l.patterns)
	try := func(numbers []int) {
		for _, number := range numbers {
			if number >= first {
				return
			}
			if p := &l.patterns[number]; matches(p.pieces, text) {
				first, value = number, p.value
			}
		}
	}
	for _, size := range l.prefixes.sizes {
		if size <= len(text) {
			try(l.prefixes.numbers[string(text[:size])])
		}
	}
	for _, size := range l.suffixes.sizes {
		if size <= len(text) {
			try(l.suffixes.numbers[string(text[len(text)-size:])])
		}
	}
	return value
}

// matches reports whether text matches the pattern with these pieces. Taking each inner piece where
// it first occurs is enough, because that leaves the most text for the pieces after it.
func matches(pieces [][]byte, text []byte) bool {
	text, found := bytes.CutPrefix(text, pieces[0])
	if found {
		text, found = bytes.CutSuffix(text, pieces[len(pieces)-1])
	}
	for i := 1; found && i < len(pieces)-1; i++ {
		_, text, found = bytes.Cut(text, pieces[i])
	}
	return found
}

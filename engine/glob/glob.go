// Package glob matches the patterns of Redis's KEYS and SCAN: * and ? for any bytes, [a-c] and
// [^a-c] for classes, and \ to quote.
//
// The patterns in Sluice's own files are simpler, and many are tried on each call. Package wildcard
// matches those.
package glob

import (
	"fmt"
	"slices"
)

// MaxLength bounds a pattern. A match costs up to its length times the key's.
const MaxLength = 1024

// A Pattern is a compiled pattern.
type Pattern struct{ steps []step }

// A step matches one byte of a set, or, for a star, any run of bytes.
type step struct {
	bytes [256 / 8]uint8
	star  bool
}

func (s *step) add(first, last byte) {
	for char := int(min(first, last)); char <= int(max(first, last)); char++ {
		s.bytes[char/8] |= 1 << (char % 8)
	}
}

func (s *step) has(char byte) bool { return s.bytes[char/8]&(1<<(char%8)) != 0 }

// Compile reads a pattern. As in Redis, any text is a valid pattern, so it fails only on one that
// is longer than MaxLength.
func Compile(text []byte) (*Pattern, error) {
	if len(text) > MaxLength {
		return nil, fmt.Errorf("a pattern may have at most %d bytes", MaxLength)
	}
	pattern := new(Pattern)
	for len(text) > 0 {
		var next step
		char := text[0]
		text = text[1:]
		switch {
		case char == '*':
			next.star = true
		case char == '?':
			next.add(0, 255)
		case char == '[':
			next, text = compileClass(text)
		case char == '\\' && len(text) > 0:
			next.add(text[0], text[0])
			text = text[1:]
		default:
			next.add(char, char)
		}
		pattern.steps = append(pattern.steps, next)
	}
	return pattern, nil
}

func compileClass(text []byte) (class step, rest []byte) {
	negated := len(text) > 0 && text[0] == '^'
	if negated {
		text = text[1:]
	}
	for len(text) > 0 && text[0] != ']' {
		first, last, size := text[0], text[0], 1
		if first == '\\' && len(text) > 1 {
			first, last, size = text[1], text[1], 2
		} else if len(text) > 2 && text[1] == '-' {
			last, size = text[2], 3
		}
		class.add(first, last)
		text = text[size:]
	}
	if negated {
		for i := range class.bytes {
			class.bytes[i] ^= 0xff
		}
	}
	return class, text[min(1, len(text)):]
}

// Passes returns how many times, at worst, Match reads each byte. p may be nil.
func (p *Pattern) Passes() int {
	if p == nil {
		return 0
	}
	firstStar := slices.IndexFunc(p.steps, func(s step) bool { return s.star })
	if firstStar < 0 {
		return 1
	}
	return len(p.steps) - firstStar
}

// Match reports whether the pattern matches all of text. On a mismatch only
// the latest star takes another byte, so it never backtracks exponentially.
func (p *Pattern) Match(text []byte) bool {
	step, afterStar, starEnd := 0, -1, 0
	for at := 0; at < len(text); {
		switch {
		case step < len(p.steps) && p.steps[step].star:
			step++
			if step == len(p.steps) {
				return true
			}
			afterStar, starEnd = step, at
		case step < len(p.steps) && p.steps[step].has(text[at]):
			step, at = step+1, at+1
		case afterStar >= 0:
			starEnd++
			step, at = afterStar, starEnd
		default:
			return false
		}
	}
	for step < len(p.steps) && p.steps[step].star {
		step++
	}
	return step == len(p.steps)
}

package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/glob"
	"github.com/sluicedb/sluice/protocol"
)

// An error's text is its reply, so it starts with a code. Where Redis has the
// same error, the words are Redis's, because clients match on them.
var (
	ErrSyntax      = errors.New("ERR syntax error")
	errNotInteger  = errors.New("ERR value is not an integer or out of range")
	ErrWrongType   = errors.New("WRONGTYPE Operation against a key holding the wrong kind of value")
	ErrOutOfMemory = errors.New("OOM command not allowed when used memory > 'maxmemory'.")
)

// WrongArity returns the error for a call with too few or too many arguments.
func WrongArity(command string) error {
	return fmt.Errorf("ERR wrong number of arguments for '%s' command", command)
}

// CommandName returns the running command's name as errors give it.
func (c *Context) CommandName() string { return c.Table.Find(c.Args[0]).Name }

const maxExcerpt = 128

// Excerpt returns as much of an argument as an error should repeat.
func Excerpt(arg []byte) []byte { return arg[:min(len(arg), maxExcerpt)] }

// IsWord reports whether arg is the given lower-case word, in any letter case.
func IsWord(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, char := range arg {
		if lowerCase[char] != word[i] {
			return false
		}
	}
	return true
}

// lowerCase maps each byte to its lower-case form in ASCII.
var lowerCase = func() (table [256]byte) {
	for char := range table {
		table[char] = byte(char)
		if 'A' <= char && char <= 'Z' {
			table[char] += 'a' - 'A'
		}
	}
	return table
}()

// CutOption takes a keyword and its value out of the call's arguments, among
// the pairs that start at first.
func (c *Context) CutOption(keyword string, first int) (value []byte, found bool) {
	for i := first; i+1 < len(c.Args); i += 2 {
		if IsWord(c.Args[i], keyword) {
			// The arguments are copied, because a cluster may run the call again.
			value, c.Args = c.Args[i+1], slices.Concat(c.Args[:i], c.Args[i+2:])
			return value, true
		}
	}
	return nil, false
}

// ParseInt reads an integer, and fails with the error that Redis gives.
func ParseInt(arg []byte) (int64, error) {
	value, ok := protocol.ParseInt(arg)
	if !ok {
		return 0, errNotInteger
	}
	return value, nil
}

// ParseBounded reads a whole number between least and most. The error calls the argument by name.
func ParseBounded(name string, arg []byte, least, most int64) (int64, error) {
	value, ok := protocol.ParseInt(arg)
	if !ok || value < least || value > most {
		return 0, fmt.Errorf("ERR %s must be a whole number from %d to %d, not '%s'", name, least, most, Excerpt(arg))
	}
	return value, nil
}

// ParsePattern compiles a glob pattern, as KEYS and PSUBSCRIBE take it.
func ParsePattern(arg []byte) (*glob.Pattern, error) {
	pattern, err := glob.Compile(arg)
	if err != nil {
		return nil, errors.New("ERR " + err.Error())
	}
	return pattern, nil
}

package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/protocol"
)

// An error's text is its reply, so it starts with a code. Where Redis has the
// same error, the words are Redis's, because clients match on them.
var (
	errSyntax      = errors.New("ERR syntax error")
	errNotInteger  = errors.New("ERR value is not an integer or out of range")
	errWrongType   = errors.New("WRONGTYPE Operation against a key holding the wrong kind of value")
	errOutOfMemory = errors.New("OOM command not allowed when used memory > 'maxmemory'.")
)

func wrongArity(command string) error {
	return fmt.Errorf("ERR wrong number of arguments for '%s' command", command)
}

// name returns the running command's name as errors give it.
func (c *Context) name() string { return find(c.args[0]).Name }

const maxExcerpt = 128

// excerpt returns as much of an argument as an error should repeat.
func excerpt(arg []byte) []byte { return arg[:min(len(arg), maxExcerpt)] }

// is reports whether arg is the given lower-case word, in any letter case.
func is(arg []byte, word string) bool {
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

var lowerCase = func() (table [256]byte) {
	for char := range table {
		table[char] = byte(char)
		if 'A' <= char && char <= 'Z' {
			table[char] += 'a' - 'A'
		}
	}
	return table
}()

// cutOption takes a keyword and its value out of the call's arguments, among
// the pairs that start at first.
func (c *Context) cutOption(keyword string, first int) (value []byte, found bool) {
	for i := first; i+1 < len(c.args); i += 2 {
		if is(c.args[i], keyword) {
			// The arguments are copied, because a cluster may run the call again.
			value, c.args = c.args[i+1], slices.Concat(c.args[:i], c.args[i+2:])
			return value, true
		}
	}
	return nil, false
}

func parseInt(arg []byte) (int64, error) {
	value, ok := protocol.ParseInt(arg)
	if !ok {
		return 0, errNotInteger
	}
	return value, nil
}

// parseBounded reads an argument of a native command, and names it in the error.
func parseBounded(name string, arg []byte, least, most int64) (int64, error) {
	value, ok := protocol.ParseInt(arg)
	if !ok || value < least || value > most {
		return 0, fmt.Errorf("ERR %s must be a whole number from %d to %d, not '%s'", name, least, most, excerpt(arg))
	}
	return value, nil
}

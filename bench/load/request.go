package load

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/tidwall/redcon"
)

// Number stands for the key's number, once in any argument of a command.
const Number = "########"

// Key is the usual key, of 36 bytes.
const Key = "ratelimit:api:v1:tenant:acme" + Number

// MaxKeys is how many keys a Number can tell apart.
const MaxKeys = 100_000_000

const keyDigits = len(Number)

// A Call is one rate-limit decision on the wire.
type Call struct {
	// Commands are sent together, and count as one decision. Their arguments
	// are separated by spaces.
	Commands []string
	Admitted Admission
	// Barrier, if set, is a command that ends each pipeline and does not count as a decision.
	// BarrierReply describes its reply.
	Barrier      string
	BarrierReply Admission
	// FollowUp, if set, is a command that is sent for each reply once the whole pipeline has its
	// replies, and is part of the same decision. FollowUpReply describes its reply.
	FollowUp      string
	FollowUpReply Admission
}

// KeyName returns the key with a number.
func KeyName(number uint32) string {
	return fmt.Sprintf("%s%0*d", Key[:len(Key)-keyDigits], keyDigits, number)
}

// WithKey returns the call with another key in place of Key.
func (c Call) WithKey(key string) Call {
	commands := make([]string, len(c.Commands))
	for i, command := range c.Commands {
		commands[i] = strings.ReplaceAll(command, Key, key)
	}
	c.Commands = commands
	return c
}

// A Template is a pipeline of requests, encoded once and then reused with
// other keys.
type Template struct {
	pipeline    []byte
	requestSize int
	digitsAt    []int // where each key's digits lie within one request
}

// NewTemplate returns a pipeline that has the commands this many times.
func NewTemplate(commands []string, depth int) *Template {
	var request []byte
	var digitsAt []int
	for _, command := range commands {
		args := strings.FieldsFunc(command, func(char rune) bool { return char == ' ' })
		request = redcon.AppendArray(request, len(args))
		for _, arg := range args {
			request = redcon.AppendBulkString(request, arg)
			if at := strings.Index(arg, Number); at >= 0 {
				digitsAt = append(digitsAt, len(request)-len("\r\n")-len(arg)+at)
			}
		}
	}
	return &Template{pipeline: bytes.Repeat(request, depth), requestSize: len(request), digitsAt: digitsAt}
}

// Fill returns the next pipeline, which is short or empty once the keys run
// out, and the number of requests in it. The next call overwrites the bytes.
func (t *Template) Fill(keys Keys) (pipeline []byte, requests int) {
	end := 0
	for ; end < len(t.pipeline); end += t.requestSize {
		key, ok := keys()
		if !ok {
			break
		}
		for _, at := range t.digitsAt {
			digits := t.pipeline[end+at:][:keyDigits]
			*(*[4]byte)(digits) = fourDigits[key/10_000]
			*(*[4]byte)(digits[4:]) = fourDigits[key%10_000]
		}
	}
	return t.pipeline[:end], end / t.requestSize
}

// fourDigits turns formatting a key into one division and two copies.
var fourDigits = func() (table [10_000][4]byte) {
	for n := range table {
		table[n] = [4]byte(fmt.Appendf(nil, "%04d", n))
	}
	return table
}()

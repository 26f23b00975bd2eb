// Package protocol reads RESP requests, writes RESP2 and RESP3 replies, and maps keys to Redis
// Cluster slots.
//
// The parser is the only code that sees a client's raw bytes. Its work is linear in the input,
// however that is split across reads. It never allocates memory for a length that a client has only
// announced.
package protocol

import (
	"errors"
	"fmt"
)

// Limits bounds one request.
type Limits struct {
	RequestBytes int
	Arguments    int
}

// DefaultLimits are the limits of a client that may run commands.
var DefaultLimits = Limits{RequestBytes: 32 << 20, Arguments: 1 << 20}

// GuestLimits are those of a client that has yet to authenticate.
var GuestLimits = Limits{RequestBytes: 4 << 10, Arguments: 10}

// maxLengthDigits is more than any length within the limits needs, and too few
// to overflow.
const maxLengthDigits = 18

var (
	errArrayLength = errors.New("invalid multibulk length")
	errBulkLength  = errors.New("invalid bulk length")
	errBulkEnd     = errors.New("a bulk string is longer than its stated length")
)

// A Parser splits one connection's input into requests.
type Parser struct {
	Limits Limits

	// scanned and missingArgs record the progress through a request that has arrived only in part,
	// so that the next call does not scan it again.
	scanned     int
	missingArgs int
}

// Next appends the arguments of the first request in input to args, and
// returns the request's size. The arguments point into input, which Next may
// rewrite. An empty request has a size but no arguments.
//
// A size of 0 means that the request is incomplete: call again with the same
// bytes and more. After an error the stream cannot be read further.
func (p *Parser) Next(input []byte, args [][]byte) ([][]byte, int, error) {
	if len(input) == 0 {
		return args, 0, nil
	}
	if input[0] != '*' {
		return p.inline(input, args)
	}
	if p.missingArgs > 0 {
		if _, size, err := p.bulks(input, p.scanned, p.missingArgs, args); size == 0 {
			return args, 0, err
		}
		p.scanned, p.missingArgs = 0, 0
	}
	count, size := parseSmall(input[:min(len(input), p.Limits.RequestBytes)], args[len(args):cap(args)])
	if size > 0 {
		return args[:len(args)+count], size, nil
	}
	count, at := readLength(input, 1)
	switch {
	case at == incomplete:
		return args, 0, nil
	case at == malformed:
		return args, 0, errArrayLength
	case count > p.Limits.Arguments:
		return args, 0, fmt.Errorf("invalid multibulk length: a request may have at most %d arguments", p.Limits.Arguments)
	}
	return p.bulks(input, at, count, args)
}

// bulks reads count bulk strings that start at input[at].
func (p *Parser) bulks(input []byte, at, count int, args [][]byte) ([][]byte, int, error) {
	given := len(args)
	for limit := min(len(input), p.Limits.RequestBytes); count > 0; count-- {
		size, start := readLength(input, at+1)
		end := start + size
		if start < 0 || end+2 > limit || input[at] != '$' || string(input[end:end+2]) != "\r\n" {
			p.scanned, p.missingArgs = at, count
			return args[:given], 0, p.diagnose(input[at:], at)
		}
		args = append(args, input[start:end:end])
		at = end + 2
	}
	return args, at, nil
}

// diagnose says what is wrong with a bulk string that cannot be read, or
// returns nil if it is only incomplete.
func (p *Parser) diagnose(bulk []byte, offset int) error {
	size, start := readLength(bulk, 1)
	switch {
	case len(bulk) > 0 && bulk[0] != '$':
		return fmt.Errorf("expected '$', got %q", bulk[0])
	case start == incomplete:
		return nil
	case start == malformed:
		return errBulkLength
	case offset+start+size+2 > p.Limits.RequestBytes:
		return fmt.Errorf("invalid bulk length: a request may have at most %d bytes", p.Limits.RequestBytes)
	case start+size+2 > len(bulk):
		return nil
	}
	return errBulkEnd
}

// readLength returns these in place of a position.
const (
	incomplete = -1
	malformed  = -2
)

// readLength reads the digits and CRLF at input[start], and returns their value and the position
// after them.
func readLength(input []byte, start int) (value, next int) {
	at := start
	for ; at < len(input) && input[at]-'0' <= 9; at++ {
		value = value*10 + int(input[at]-'0')
	}
	switch {
	case at-start > maxLengthDigits:
		return 0, malformed
	case at+2 > len(input):
		return 0, incomplete
	case at == start || string(input[at:at+2]) != "\r\n":
		return 0, malformed
	}
	return value, at + 2
}

package harness

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A Kind is the byte that starts a reply.
type Kind byte

// The kinds of RESP2, and then those that RESP3 adds.
const (
	Status  Kind = '+'
	Error   Kind = '-'
	Integer Kind = ':'
	Bulk    Kind = '$'
	Array   Kind = '*'

	Null      Kind = '_'
	Boolean   Kind = '#'
	Double    Kind = ','
	BigNumber Kind = '('
	BulkError Kind = '!'
	Verbatim  Kind = '='
	Map       Kind = '%'
	Set       Kind = '~'
	Push      Kind = '>'
)

// A Reply keeps everything that was on the wire, so two replies are equal only if their bytes were.
type Reply struct {
	Kind Kind
	// Nil marks RESP3's Null, and RESP2's null Bulk and null Array.
	Nil bool
	// Text is the content of a reply that has no items, numbers included.
	Text string
	// Int is the value of an Integer.
	Int int64
	// Items alternate between keys and values in a Map.
	Items []Reply
}

// ReadReply reads one reply. It returns io.EOF only if the input ends between replies.
func ReadReply(input *bufio.Reader) (Reply, error) {
	line, err := input.ReadString('\n')
	if err != nil && line == "" {
		return Reply{}, err
	}
	text, whole := strings.CutSuffix(line[1:], "\r\n")
	if !whole {
		return Reply{}, fmt.Errorf("the reply %.80q does not end in CRLF", line)
	}
	reply := Reply{Kind: Kind(line[0])}
	switch reply.Kind {
	case Null:
		reply.Nil = true
	case Status, Error, Boolean, Double, BigNumber:
		reply.Text = text
	case Integer:
		reply.Text = text
		reply.Int, err = strconv.ParseInt(text, 10, 64)
	case Bulk, BulkError, Verbatim, Array, Map, Set, Push:
		reply.Nil = text == "-1"
		if !reply.Nil {
			err = reply.readBody(input, text)
		}
	default:
		err = fmt.Errorf("the reply %.80q is of no known kind", line)
	}
	return reply, err
}

func (r *Reply) readBody(input *bufio.Reader, length string) error {
	count, err := strconv.ParseUint(length, 10, 31)
	if err != nil {
		return err
	}
	if !r.hasItems() {
		body := make([]byte, count+2)
		if _, err := io.ReadFull(input, body); err != nil || string(body[count:]) != "\r\n" {
			return fmt.Errorf("a string is not of its stated %d bytes: %v", count, err) //nolint:errorlint // must not pass for a clean io.EOF
		}
		r.Text = string(body[:count])
		return nil
	}
	if r.Kind == Map {
		count *= 2
	}
	for range count {
		item, err := ReadReply(input)
		if err != nil {
			return fmt.Errorf("item %d of %d: %v", len(r.Items), count, err) //nolint:errorlint // must not pass for a clean io.EOF
		}
		r.Items = append(r.Items, item)
	}
	return nil
}

func (r Reply) hasItems() bool {
	return r.Kind == Array || r.Kind == Map || r.Kind == Set || r.Kind == Push
}

// Field returns the value of a key in a Map or in an Array of pairs, or the zero Reply.
func (r Reply) Field(key string) Reply {
	for i := 0; i+1 < len(r.Items); i += 2 {
		if r.Items[i].Text == key {
			return r.Items[i+1]
		}
	}
	return Reply{}
}

// String writes a reply on one line, such as +OK, -ERR text, 7, "bulk", nil,
// [1 "two"], %["key" 1] or ,1.5.
func (r Reply) String() string {
	switch {
	case r.Nil && r.Kind == Bulk:
		return "nil"
	case r.Nil && r.Kind == Array:
		return "*nil"
	case r.Kind == Integer:
		return r.Text
	case r.Kind == Bulk:
		return strconv.Quote(r.Text)
	case r.Kind == Array:
		return fmt.Sprint(r.Items)
	case r.hasItems():
		return string(r.Kind) + fmt.Sprint(r.Items)
	}
	return string(r.Kind) + r.Text
}

// StartsAs reports whether a reply's String starts with want. A number at the end of want must be
// whole, so "[1 10" is not the start of "[1 100".
func StartsAs(reply, want string) bool {
	isDigit := func(char byte) bool { return '0' <= char && char <= '9' }
	rest, found := strings.CutPrefix(reply, want)
	splitsNumber := want != "" && rest != "" && isDigit(want[len(want)-1]) && isDigit(rest[0])
	return found && !splitsNumber
}

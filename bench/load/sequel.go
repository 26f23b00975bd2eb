package load

import (
	"strings"

	"github.com/tidwall/redcon"
)

// Ticket is the argument of a Call's Sequel that stands for the second item of a reply.
const Ticket = "TICKET"

// A sequel is a command, encoded but for its ticket.
type sequel struct{ before, after []byte }

// newSequel returns nil for an empty command.
func newSequel(command string) *sequel {
	args := strings.Fields(command)
	if len(args) == 0 {
		return nil
	}
	s := &sequel{before: redcon.AppendArray(nil, len(args))}
	part := &s.before
	for _, arg := range args {
		if arg == Ticket {
			part = &s.after
		} else {
			*part = redcon.AppendBulkString(*part, arg)
		}
	}
	return s
}

// appendFor appends the command for each of some whole replies of so many lines.
// A reply's third and fourth lines are its ticket, which is already encoded as an argument.
func (s *sequel) appendFor(requests, replies []byte, lines int) []byte {
	for len(replies) > 0 {
		from, _ := endOfLines(replies, 2)
		size, _ := endOfLines(replies[from:], 2)
		rest, _ := endOfLines(replies[from+size:], lines-4)
		requests = append(append(append(requests, s.before...), replies[from:from+size]...), s.after...)
		replies = replies[from+size+rest:]
	}
	return requests
}

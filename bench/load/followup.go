package load

import (
	"strings"

	"github.com/tidwall/redcon"
)

// Ticket is the argument of a Call's FollowUp that stands for the second item of a reply.
const Ticket = "TICKET"

// A followUp is an encoded command with a gap for its ticket.
type followUp struct{ before, after []byte }

// newFollowUp returns nil for an empty command.
func newFollowUp(command string) *followUp {
	args := strings.Fields(command)
	if len(args) == 0 {
		return nil
	}
	f := &followUp{before: redcon.AppendArray(nil, len(args))}
	part := &f.before
	for _, arg := range args {
		if arg == Ticket {
			part = &f.after
		} else {
			*part = redcon.AppendBulkString(*part, arg)
		}
	}
	return f
}

// appendFor appends the command once for each reply. The replies are whole, and each has this many
// lines. Its third and fourth lines are its ticket, which is already encoded as an argument.
func (f *followUp) appendFor(requests, replies []byte, lines int) []byte {
	for len(replies) > 0 {
		from, _ := endOfLines(replies, 2)
		size, _ := endOfLines(replies[from:], 2)
		rest, _ := endOfLines(replies[from+size:], lines-4)
		requests = append(append(append(requests, f.before...), replies[from:from+size]...), f.after...)
		replies = replies[from+size+rest:]
	}
	return requests
}

package load

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFollowUpCarriesEachReplysTicket(t *testing.T) {
	replies := "*4\r\n:1\r\n$1\r\na\r\n:0\r\n$-1\r\n*4\r\n:1\r\n$2\r\nbc\r\n:0\r\n$-1\r\n"
	requests := newFollowUp("SETTLE "+Ticket+" 5").appendFor(nil, []byte(replies), 6)
	assert.Equal(t, "*3\r\n$6\r\nSETTLE\r\n$1\r\na\r\n$1\r\n5\r\n*3\r\n$6\r\nSETTLE\r\n$2\r\nbc\r\n$1\r\n5\r\n", string(requests))
}

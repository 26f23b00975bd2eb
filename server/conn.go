package server

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/protocol"
	"github.com/sluicedb/sluice/server/poll"
	"github.com/sluicedb/sluice/shard"
)

// MaxUnsentBytes bounds the replies that one connection has yet to read.
const MaxUnsentBytes = 128 << 20

// maxGuestUnsentBytes is that bound before the client has authenticated.
const maxGuestUnsentBytes = 16 << 10

// A conn is a client's connection, whichever driver serves it. All but its
// last fields belong to that driver.
type conn struct {
	shard.Caller
	// users is the version of the accounts that the session's user was last checked against.
	users      *access.Users
	address    string
	guestTimer *time.Timer
	opened     time.Time
	socket     poll.Socket // while a loop serves it
	cipher     *cipher     // nil without TLS
	parser     protocol.Parser
	// partial is the start of a request whose rest has yet to arrive.
	partial []byte
	backlog backlog

	// busy is set while a loop's batch with its calls waits for other nodes, and
	// parked if the loop has stopped watching its socket meanwhile.
	busy, parked bool

	// inputSize is the memory that the connection's input and session take. It is atomic because a
	// stream's writer charges the connection too.
	inputSize atomic.Int64
	memory    *memory.ConnShare

	mailbox mailbox

	mutex sync.Mutex
	link  link
	// These hold for any link that is set later, too.
	killed, dismissed bool
}

func (c *conn) killIfGuest() {
	if c.Published().User == nil {
		c.kill()
	}
}

func (c *conn) applyLimits() {
	c.parser.Limits, c.Room = protocol.DefaultLimits, MaxUnsentBytes
	if c.User == nil {
		c.parser.Limits, c.Room = protocol.GuestLimits, maxGuestUnsentBytes
	}
	c.Room -= c.backlog.len()
}

func (c *conn) noteInputSize() {
	if size := int64(cap(c.partial) + protocol.ParsedSize(c.partial) + c.Size()); size != c.inputSize.Load() {
		c.inputSize.Store(size)
	}
}

// charge tells the account what the connection holds, including replies that are about to join its
// backlog. It reports false if the account has closed the connection.
func (c *conn) charge(replies int) bool {
	return c.memory.Set(c.inputSize.Load() + int64(c.backlog.len()+replies))
}

// A link is what other goroutines may do to a connection.
type link interface {
	// dismiss has the connection read no more, and close once its replies are sent.
	dismiss()
	// sever has it close now.
	sever()
	// alert has it take a turn soon, for the messages in its mailbox.
	alert(*conn)
}

// setLink is called before a link's socket closes, with nil, so that no one
// acts on a descriptor that has gone to another client.
func (c *conn) setLink(to link) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.link = to; c.killed && to != nil {
		to.sever()
	} else if c.dismissed && to != nil {
		to.dismiss()
	}
}

func (c *conn) kill() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.killed = true; c.link != nil {
		c.link.sever()
	}
}

func (c *conn) alert() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.link != nil {
		c.link.alert(c)
	}
}

func (c *conn) isKilled() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.killed
}

func (c *conn) dismiss() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.dismissed = true; c.link != nil {
		c.link.dismiss()
	}
}

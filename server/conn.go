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

// A conn is a client's RESP connection. Only the event loop or stream that serves it may use the
// fields before inputSize. The rest are safe for any goroutine.
type conn struct {
	shard.Caller
	// users is the version of the accounts that the session's user was last checked against.
	users      *access.Users
	address    string
	authTimer  *time.Timer
	opened     time.Time
	socket     poll.Socket // while a loop serves it
	tlsSession *tlsSession // nil without TLS
	parser     protocol.Parser
	// partial is the start of a request whose rest has yet to arrive.
	partial []byte
	backlog backlog

	// awaitingReplies is set while the connection has calls in a loop's batch that has yet to finish.
	// unwatched is set if the loop has stopped watching the socket for that time.
	awaitingReplies, unwatched bool

	// inputSize is the memory that the connection's input and session take. It is atomic because a
	// stream's writer charges the connection too.
	inputSize atomic.Int64
	memory    *memory.ConnShare

	mailbox mailbox

	mutex  sync.Mutex
	driver driver
	// killed and closingGracefully remember these requests, so that a driver which is set later acts on
	// them too.
	killed, closingGracefully bool
}

func (c *conn) killIfUnauthenticated() {
	if c.Published().User == nil {
		c.kill()
	}
}

// applyLimits sets how large the connection's requests and replies may be. Both are small until the
// client has authenticated.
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

// A driver is the event loop or stream that serves a connection, as other goroutines see it.
type driver interface {
	// closeGracefully has the connection read no more, and close once its replies are sent.
	closeGracefully()
	// abort closes the connection now.
	abort()
	// notifyOfMessages has the driver send the messages in the connection's mailbox soon.
	notifyOfMessages(*conn)
}

// setDriver hands the connection to a driver. A loop calls it with nil before it closes the socket, so
// that no other goroutine acts on a descriptor that has gone to another client.
func (c *conn) setDriver(to driver) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.driver = to
	if c.killed && to != nil {
		to.abort()
	} else if c.closingGracefully && to != nil {
		to.closeGracefully()
	}
}

func (c *conn) kill() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.killed = true
	if c.driver != nil {
		c.driver.abort()
	}
}

func (c *conn) notifyOfMessages() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.driver != nil {
		c.driver.notifyOfMessages(c)
	}
}

func (c *conn) isKilled() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.killed
}

func (c *conn) closeGracefully() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.closingGracefully = true
	if c.driver != nil {
		c.driver.closeGracefully()
	}
}

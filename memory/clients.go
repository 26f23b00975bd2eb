package memory

import (
	"sync"
	"sync/atomic"
)

// A ClientAccount counts the memory that clients make a node hold, on all of its ports, against one
// limit. It is safe for concurrent use. Memory is charged through two kinds of share:
//
//   - A ConnShare is what one connection holds between batches: unfinished requests, a transaction,
//     and replies and messages that the client has not read. This memory is already in use when it
//     is charged, so the only way to get it back is to close a connection.
//   - A ReplyShare is the large replies that one batch is building. A short request can ask for a
//     huge reply, so this memory is asked for before it is used, and can be refused.
//
// When the account is full, whoever holds most gives way, which is seldom the one that asked last.
// If that is a connection, it is closed. If it is the batch that asks, its reply is refused.
//
// Replies that have been granted do not count when a connection is charged. They are about to be sent
// or charged to their own connections, so another client should not be closed for them.
type ClientAccount struct {
	limit int64
	// inConns and inReplies are the totals of the two kinds of share.
	inConns, inReplies atomic.Int64

	mutex sync.Mutex
	conns map[*ConnShare]struct{}
}

// NewClientAccount returns an empty account with a limit in bytes.
func NewClientAccount(limit int64) *ClientAccount {
	return &ClientAccount{limit: limit, conns: make(map[*ConnShare]struct{})}
}

// Used returns the bytes that are charged.
func (a *ClientAccount) Used() int64 { return a.inConns.Load() + a.inReplies.Load() }

// evictLargest closes the connection that holds most, if isFull still reports true and that connection
// holds more than floor bytes. It reports false if the account is full and no connection is that large.
func (a *ClientAccount) evictLargest(floor int64, isFull func() bool) bool {
	a.mutex.Lock()
	if !isFull() {
		// Another goroutine has made room meanwhile.
		a.mutex.Unlock()
		return true
	}
	var largest *ConnShare
	for share := range a.conns {
		if held := share.held.Load(); held > floor {
			largest, floor = share, held
		}
	}
	if largest != nil {
		largest.releaseLocked()
	}
	a.mutex.Unlock()
	if largest != nil {
		largest.evict(floor)
	}
	return largest != nil
}

func (a *ClientAccount) connsAreFull() bool { return a.inConns.Load() >= a.limit }

// A ConnShare is one connection's part of a ClientAccount. It is safe for concurrent use.
type ConnShare struct {
	account *ClientAccount
	evict   func(held int64)
	held    atomic.Int64
}

// released is what a ConnShare holds once it has left its account.
const released = -1

// NewConnShare adds a connection that holds nothing yet. If the account picks it to be closed, the share
// is released, and evict is called once with the bytes that it held. Any goroutine may make that call.
func (a *ClientAccount) NewConnShare(evict func(held int64)) *ConnShare {
	share := &ConnShare{account: a, evict: evict}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.conns[share] = struct{}{}
	return share
}

// Set records how many bytes the connection holds now, and closes the largest connections if that
// fills the account. It reports false if this connection has been closed, by this call or earlier.
func (s *ConnShare) Set(bytes int64) bool { return bytes == s.held.Load() || s.change(bytes) }

func (s *ConnShare) change(bytes int64) bool {
	before := s.held.Load()
	for before != released && !s.held.CompareAndSwap(before, bytes) {
		before = s.held.Load()
	}
	if before == released {
		return false
	}
	a := s.account
	a.inConns.Add(bytes - before)
	for bytes > before && a.connsAreFull() && s.held.Load() != released {
		// Among equals this connection is closed, because its memory is freed soonest.
		if !a.evictLargest(bytes, a.connsAreFull) && s.Release() {
			s.evict(bytes)
		}
	}
	return s.held.Load() != released
}

// Release takes a connection out of the account. It reports false if that had happened already.
func (s *ConnShare) Release() bool {
	s.account.mutex.Lock()
	defer s.account.mutex.Unlock()
	return s.releaseLocked()
}

func (s *ConnShare) releaseLocked() bool {
	held := s.held.Swap(released)
	if held == released {
		return false
	}
	s.account.inConns.Add(-held)
	delete(s.account.conns, s)
	return true
}

// A ReplyShare is the part of a ClientAccount that one batch's reply buffer takes. One goroutine
// uses it at a time, except for Add.
type ReplyShare struct {
	account *ClientAccount
	// limit bounds the reply shares of all batches together.
	limit int
	// charged is the length that the buffer had when it was last charged.
	charged int
}

// replyStep is the least growth of a buffer that is charged, so that usual batches never write to the account.
const replyStep = 1 << 20

// NewReplyShare returns an empty share for replies of which the node holds the given number of copies.
func (a *ClientAccount) NewReplyShare(copies int) ReplyShare {
	return ReplyShare{account: a, limit: int(a.limit) / copies}
}

// Account returns the account that the share is part of.
func (s *ReplyShare) Account() *ClientAccount { return s.account }

// Room returns the most that a buffer of this length can still be granted. It leaves out what
// connections hold, since Grow may close them.
func (s *ReplyShare) Room(length int) int {
	return s.limit - int(s.account.inReplies.Load()) - (length - s.charged)
}

// Grow reports whether the buffer may reach this length, and charges it if so. To make room, it
// closes connections that hold more than the buffer would.
func (s *ReplyShare) Grow(length int) bool {
	a, growth := s.account, int64(length-s.charged)
	if growth < replyStep {
		return true
	}
	isFull := func() bool { return a.Used() > a.limit }
	granted := a.inReplies.Add(growth) <= int64(s.limit)
	for granted && isFull() {
		granted = a.evictLargest(int64(length), isFull)
	}
	if !granted {
		a.inReplies.Add(-growth)
		return false
	}
	s.charged = length
	return true
}

// Add charges replies that exist already, outside the buffer. The caller takes them off again with a
// negative count. Any goroutine may call it.
func (s *ReplyShare) Add(bytes int) { s.account.inReplies.Add(int64(bytes)) }

// Release gives back what Grow has charged, once the buffer has been emptied.
func (s *ReplyShare) Release() {
	if s.charged > 0 {
		s.Add(-s.charged)
		s.charged = 0
	}
}

package cluster

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"

	"github.com/sluicedb/sluice/internal/wakeup"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/peer"
)

const (
	// answerWait is a little longer than a leader waits for its majority.
	answerWait = 2500 * time.Millisecond
	// The wait ends sooner once another node has been the leader for handOverGrace, in
	// which the answers of a leader that has handed over arrive. It ends at once if
	// the old leader has been silent for as long as it takes to be replaced.
	handOverGrace = 100 * time.Millisecond
	checkInterval = 25 * time.Millisecond
)

// A peerConn is one connection on which this node sends another its messages. Once it
// has failed, or its route is retired, a new one takes its place.
type peerConn struct {
	router *Router
	to     string
	wake   wakeup.Signal
	open   context.Context
	close  context.CancelFunc

	mutex sync.Mutex
	// pending has the messages that await their answers, by their numbers. Whoever takes one out completes it.
	pending map[uint64]*message
	// Those from the number unsent up to next have yet to be written.
	unsent, next uint64
	checking     bool
	// heard is when the last answer came. A leader that is working through slow scripts is not silent.
	heard time.Time
	// conn is nil until the connection is open.
	conn group.Conn
}

func (r *Router) connTo(id string) *peerConn {
	r.connsMutex.Lock()
	defer r.connsMutex.Unlock()
	if r.conns[id] == nil {
		c := &peerConn{router: r, to: id, wake: wakeup.NewSignal(), pending: make(map[uint64]*message)}
		c.open, c.close = context.WithCancel(context.Background())
		r.conns[id] = c
		go c.run()
	}
	return r.conns[id]
}

// enqueue reports false if the connection has been replaced.
func (c *peerConn) enqueue(m *message) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.pending == nil {
		return false
	}
	if c.conn != nil && c.conn.Retired() {
		// The messages under way still get their answers, until the route closes the connection.
		c.withdraw()
		return false
	}
	m.queued = time.Now()
	m.trusted, c.pending[c.next] = m.queued, m
	c.next++
	c.wake.Send()
	if !c.checking {
		c.checking = true
		time.AfterFunc(checkInterval, c.checkPending)
	}
	return true
}

func (c *peerConn) run() {
	defer c.fail()
	conn, err := c.router.node.Dial(c.open, peer.Forwarding, c.to)
	if err != nil {
		return
	}
	c.mutex.Lock()
	c.conn = conn
	c.mutex.Unlock()
	context.AfterFunc(c.open, func() { _ = conn.Close() })
	go c.read(conn)
	for output := []byte(nil); err == nil; output, err = flush(conn, c.appendUnsent(output)) {
		select {
		case <-c.wake:
		case <-c.open.Done():
			return
		}
	}
}

func (c *peerConn) appendUnsent(output []byte) []byte {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for ; c.unsent < c.next; c.unsent++ {
		if m := c.pending[c.unsent]; m != nil {
			output = appendEnvelope(output, c.unsent, func(data []byte) []byte { return append(data, m.body()...) })
			m.sent = true
		}
	}
	return output
}

func (c *peerConn) read(conn net.Conn) {
	defer c.fail()
	for input := bufio.NewReaderSize(conn, readBufferSize); ; {
		id, answer, err := readEnvelope(input)
		if err != nil {
			return
		}
		c.mutex.Lock()
		m := c.pending[id]
		delete(c.pending, id)
		c.heard = time.Now()
		c.mutex.Unlock()
		if m != nil {
			m.receive(answer)
		}
	}
}

// checkPending gives up on the messages for a leader that has been replaced, since one
// that is frozen or cut off never answers. It drops a connection that is silent for too long.
func (c *peerConn) checkPending() {
	var abandoned []*message
	now, isLate, isSilent := time.Now(), false, false
	c.mutex.Lock()
	for id, m := range c.pending {
		leader := c.router.node.Leader(m.group.Group)
		isReplaced := leader != c.to && leader != ""
		waited := min(now.Sub(m.queued), now.Sub(c.heard))
		if !isReplaced {
			m.trusted = now
		} else if !m.sent || now.Sub(m.trusted) >= handOverGrace || waited >= group.LeastTimeout {
			abandoned = append(abandoned, m)
			delete(c.pending, id)
		}
		isSilent, isLate = isSilent || waited > answerWait, isLate || waited > handOverGrace
	}
	if c.checking = len(c.pending) > 0; c.checking {
		time.AfterFunc(checkInterval, c.checkPending)
	}
	c.mutex.Unlock()
	for _, m := range abandoned {
		m.abandon()
	}
	if isSilent {
		c.fail()
	} else if isLate {
		c.router.node.Refresh()
	}
}

// withdraw has further messages take a new connection.
func (c *peerConn) withdraw() {
	r := c.router
	r.connsMutex.Lock()
	defer r.connsMutex.Unlock()
	if r.conns[c.to] == c {
		delete(r.conns, c.to)
	}
}

func (c *peerConn) fail() {
	c.withdraw()
	c.mutex.Lock()
	abandoned := c.pending
	c.pending = nil
	c.mutex.Unlock()
	c.close()
	for _, m := range abandoned {
		m.abandon()
	}
}

// abandon completes a message that will get no answer. If it never left, its requests may be sent again.
func (m *message) abandon() {
	if m.sent {
		m.fail()
	} else {
		m.done()
	}
}

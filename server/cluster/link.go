package cluster

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"

	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/raft/peer"
)

const (
	// answerWait is a little longer than a leader waits for its majority.
	answerWait = 2500 * time.Millisecond
	// The wait ends sooner once another node has been the leader for doubtTime, in
	// which the answers of a leader that has handed over arrive. It ends at once if
	// the old leader has been silent for as long as it takes to be replaced.
	doubtTime    = 100 * time.Millisecond
	lookInterval = 25 * time.Millisecond
)

// A link is one connection on which this node sends another its messages. Once it
// has failed, or its route is retired, a new one takes its place.
type link struct {
	router *Router
	to     string
	wake   chan struct{}
	open   context.Context
	close  context.CancelFunc

	mutex sync.Mutex
	// pending has the messages that await their answers, by their numbers. Whoever takes one out completes it.
	pending map[uint64]*message
	// Those from the number unsent up to next have yet to be written.
	unsent, next uint64
	looking      bool
	// heard is when the last answer came. A leader that is working through slow scripts is not silent.
	heard time.Time
	// conn is nil until the connection is open.
	conn group.Conn
}

func (r *Router) linkTo(id string) *link {
	r.linksMutex.Lock()
	defer r.linksMutex.Unlock()
	if r.links[id] == nil {
		l := &link{router: r, to: id, wake: make(chan struct{}, 1), pending: make(map[uint64]*message)}
		l.open, l.close = context.WithCancel(context.Background())
		r.links[id] = l
		go l.run()
	}
	return r.links[id]
}

// enqueue reports false if the link has been replaced.
func (l *link) enqueue(m *message) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.pending == nil {
		return false
	}
	if l.conn != nil && l.conn.Retired() {
		// The messages under way still get their answers, until the route closes the connection.
		l.withdraw()
		return false
	}
	m.queued = time.Now()
	m.trusted, l.pending[l.next] = m.queued, m
	l.next++
	if signal(l.wake); !l.looking {
		l.looking = true
		time.AfterFunc(lookInterval, l.look)
	}
	return true
}

func (l *link) run() {
	defer l.fail()
	conn, err := l.router.node.Dial(l.open, peer.Forwarding, l.to)
	if err != nil {
		return
	}
	l.mutex.Lock()
	l.conn = conn
	l.mutex.Unlock()
	context.AfterFunc(l.open, func() { _ = conn.Close() })
	go l.read(conn)
	for output := []byte(nil); err == nil; output, err = flush(conn, l.appendUnsent(output)) {
		select {
		case <-l.wake:
		case <-l.open.Done():
			return
		}
	}
}

func (l *link) appendUnsent(output []byte) []byte {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for ; l.unsent < l.next; l.unsent++ {
		if m := l.pending[l.unsent]; m != nil {
			output = appendEnvelope(output, l.unsent, func(data []byte) []byte { return append(data, m.body()...) })
			m.sent = true
		}
	}
	return output
}

func (l *link) read(conn net.Conn) {
	defer l.fail()
	for input := bufio.NewReaderSize(conn, readBufferSize); ; {
		id, answer, err := readEnvelope(input)
		if err != nil {
			return
		}
		l.mutex.Lock()
		m := l.pending[id]
		delete(l.pending, id)
		l.heard = time.Now()
		l.mutex.Unlock()
		if m != nil {
			m.receive(answer)
		}
	}
}

// look gives up on the messages for a leader that has been replaced, since one
// that is frozen or cut off never answers. It drops a link that is silent for too long.
func (l *link) look() {
	var abandoned []*message
	now, isLate, isSilent := time.Now(), false, false
	l.mutex.Lock()
	for id, m := range l.pending {
		leader := l.router.node.Leader(m.group.Group)
		isReplaced := leader != l.to && leader != ""
		waited := min(now.Sub(m.queued), now.Sub(l.heard))
		if !isReplaced {
			m.trusted = now
		} else if !m.sent || now.Sub(m.trusted) >= doubtTime || waited >= group.LeastTimeout {
			abandoned = append(abandoned, m)
			delete(l.pending, id)
		}
		isSilent, isLate = isSilent || waited > answerWait, isLate || waited > doubtTime
	}
	if l.looking = len(l.pending) > 0; l.looking {
		time.AfterFunc(lookInterval, l.look)
	}
	l.mutex.Unlock()
	for _, m := range abandoned {
		m.abandon()
	}
	if isSilent {
		l.fail()
	} else if isLate {
		l.router.node.Refresh()
	}
}

// withdraw has further messages take a new link.
func (l *link) withdraw() {
	r := l.router
	r.linksMutex.Lock()
	defer r.linksMutex.Unlock()
	if r.links[l.to] == l {
		delete(r.links, l.to)
	}
}

func (l *link) fail() {
	l.withdraw()
	l.mutex.Lock()
	abandoned := l.pending
	l.pending = nil
	l.mutex.Unlock()
	l.close()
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

package group

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// idlePerPeer is enough for entries, heartbeats and a confirmation at once.
const idlePerPeer = 3

// A pool has a member's connections.
type pool struct {
	dial func(ctx context.Context, to Peer) (Conn, error)
	// open is done once the member has been closed.
	open  context.Context
	close context.CancelFunc

	mutex sync.Mutex
	idle  map[raft.ServerAddress][]*messageConn
}

func newPool(dial func(context.Context, Peer) (Conn, error)) *pool {
	p := &pool{dial: dial, idle: make(map[raft.ServerAddress][]*messageConn)}
	p.open, p.close = context.WithCancel(context.Background())
	return p
}

// adopt returns a connection that is closed with the pool.
func (p *pool) adopt(conn net.Conn) *messageConn { return newMessageConn(CloseWhenDone(p.open, conn)) }

// exchange calls talk with a connection to a peer. An idle connection may date from before the peer's
// restart, and its failure could cost an election, so after a failure talk is called again with a new
// one.
func (p *pool) exchange(to raft.ServerAddress, talk func(*messageConn) error) error {
	if w := p.takeIdle(to); w != nil {
		if err := p.use(to, w, talk); err == nil || isTimeout(err) {
			return err
		}
	}
	return p.exchangeOnce(to, talk)
}

// exchangeOnce is exchange for a message that cannot be sent twice.
func (p *pool) exchangeOnce(to raft.ServerAddress, talk func(*messageConn) error) error {
	p.closeRetired()
	conn, err := p.dial(p.open, peerAt(to))
	if err != nil {
		return err
	}
	w := p.adopt(conn)
	w.retired = conn.Retired
	return p.use(to, w, talk)
}

func isTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

// takeIdle returns nil if a new connection is needed. It leaves a retired one to closeRetired.
func (p *pool) takeIdle(to raft.ServerAddress) (w *messageConn) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if idle := p.idle[to]; len(idle) > 0 && !idle[len(idle)-1].retired() {
		w, p.idle[to] = idle[len(idle)-1], idle[:len(idle)-1]
	}
	return w
}

// closeRetired also forgets the peers that have left, whose connections are all retired.
func (p *pool) closeRetired() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for to, idle := range p.idle {
		p.idle[to] = slices.DeleteFunc(idle, func(w *messageConn) bool {
			if w.retired() {
				_ = w.conn.Close()
				return true
			}
			return false
		})
	}
	maps.DeleteFunc(p.idle, func(_ raft.ServerAddress, idle []*messageConn) bool { return len(idle) == 0 })
}

func (p *pool) use(to raft.ServerAddress, w *messageConn, talk func(*messageConn) error) error {
	_ = w.conn.SetDeadline(time.Now().Add(messageTime))
	err := talk(w)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if err == nil && len(p.idle[to]) < idlePerPeer {
		p.idle[to] = append(p.idle[to], w)
	} else {
		_ = w.conn.Close()
	}
	return err
}

package envoy

import (
	"container/list"
	"context"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/peer"
)

// An evictingListener keeps clients without credentials from holding all the connections. When the
// last place is taken, it closes the oldest connection that has made no authenticated call. A
// deadline for authenticating would do that too, but would keep cutting off health checks.
type evictingListener struct {
	net.Listener
	places int

	mutex           sync.Mutex
	open            int
	unauthenticated list.List // of *trackedConn, oldest first
}

// A trackedConn is a connection of an evictingListener.
type trackedConn struct {
	net.Conn
	listener      *evictingListener
	entry         *list.Element
	authenticated atomic.Bool
	closeOnce     sync.Once
}

// A trackedAddress leads from a call to its connection, which gRPC does not expose.
type trackedAddress struct {
	net.Addr
	conn *trackedConn
}

func (l *evictingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &trackedConn{Conn: conn, listener: l}
	if oldest := l.track(c); oldest != nil {
		_ = oldest.Close()
	}
	return c, nil
}

// track adds a connection, and returns the one that must be closed to make room, if any.
func (l *evictingListener) track(c *trackedConn) (oldest *trackedConn) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.open++
	if l.open >= l.places && l.unauthenticated.Len() > 0 {
		oldest, _ = l.unauthenticated.Front().Value.(*trackedConn)
	}
	c.entry = l.unauthenticated.PushBack(c)
	return oldest
}

func (c *trackedConn) RemoteAddr() net.Addr { return trackedAddress{c.Conn.RemoteAddr(), c} }

func (c *trackedConn) Close() error {
	c.closeOnce.Do(func() {
		c.listener.mutex.Lock()
		defer c.listener.mutex.Unlock()
		c.listener.open--
		c.listener.unauthenticated.Remove(c.entry)
	})
	return c.Conn.Close()
}

// markAuthenticated protects the connection of an authenticated call from eviction.
func markAuthenticated(call context.Context) {
	from, found := peer.FromContext(call)
	if !found {
		return
	}
	if address, is := from.Addr.(trackedAddress); is && !address.conn.authenticated.Swap(true) {
		l := address.conn.listener
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.unauthenticated.Remove(address.conn.entry)
	}
}

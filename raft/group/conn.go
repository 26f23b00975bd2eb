package group

import (
	"context"
	"net"
)

// A Conn is a connection to another member.
type Conn interface {
	net.Conn
	// Retired reports whether further messages should take a new connection.
	Retired() bool
}

// CloseWhenDone returns a connection that also closes by itself when ctx is done.
func CloseWhenDone(ctx context.Context, conn net.Conn) net.Conn {
	return boundConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

type boundConn struct {
	net.Conn
	// unbind keeps a long-lived context from holding on to a connection that has been closed.
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

package peer

import (
	"context"
	"errors"
	"net"
	"net/rpc"
	"time"
)

// A write that takes this long means that the peer is gone.
const writeTime = 2 * time.Second

// A Link makes calls to one peer over one connection, which it opens when
// needed. It is safe for concurrent use.
type Link struct {
	network *Network
	address string
	hello   Hello
	// current holds the connection, or nil. Taking it out is the lock.
	current chan *linkConn
}

type linkConn struct {
	net.Conn
	client *rpc.Client
}

// Link returns a link to a peer.
func (n *Network) Link(address string, hello Hello) *Link {
	link := &Link{network: n, address: address, hello: hello, current: make(chan *linkConn, 1)}
	link.current <- nil
	return link
}

// Call calls a method that the peer serves with net/rpc. If ctx ends first, the
// connection is dropped, since the peer may be beyond reach.
func Call[Reply, Request any](ctx context.Context, link *Link, method string, request Request) (*Reply, error) {
	conn, err := link.connect(ctx)
	if err != nil {
		return nil, err
	}
	reply := new(Reply)
	select {
	case call := <-conn.client.Go(method, request, reply, make(chan *rpc.Call, 1)).Done:
		err = call.Error
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if _, answered := errors.AsType[rpc.ServerError](err); err == nil || answered {
		return reply, err
	}
	if !errors.Is(err, context.Canceled) {
		link.drop(conn)
	}
	return nil, err
}

func (l *Link) connect(ctx context.Context) (conn *linkConn, err error) {
	select {
	case conn = <-l.current:
		defer func() { l.current <- conn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if conn != nil {
		return conn, nil
	}
	opened, err := l.network.Dial(ctx, l.address, l.hello)
	if err != nil {
		return nil, err
	}
	conn = &linkConn{Conn: opened}
	conn.client = rpc.NewClient(conn)
	return conn, nil
}

func (l *Link) drop(broken *linkConn) {
	_ = broken.Close()
	conn := <-l.current
	if conn == broken {
		conn = nil
	}
	l.current <- conn
}

// Close drops the connection.
func (l *Link) Close() {
	if conn := <-l.current; conn != nil {
		_ = conn.Close()
	}
	l.current <- nil
}

func (c *linkConn) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(writeTime))
	return c.Conn.Write(data)
}

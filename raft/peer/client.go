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

// A Client makes calls to one peer over one connection, which it opens when
// needed. It is safe for concurrent use.
type Client struct {
	network *Network
	address string
	hello   Hello
	// current holds the connection, or nil. Taking it out is the lock.
	current chan *clientConn
}

type clientConn struct {
	net.Conn
	client *rpc.Client
}

// NewClient returns a client of a peer.
func (n *Network) NewClient(address string, hello Hello) *Client {
	client := &Client{network: n, address: address, hello: hello, current: make(chan *clientConn, 1)}
	client.current <- nil
	return client
}

// Call calls a method that the peer serves with net/rpc. If ctx ends first, the
// connection is dropped, since the peer may be beyond reach.
func Call[Reply, Request any](ctx context.Context, client *Client, method string, request Request) (*Reply, error) {
	conn, err := client.connect(ctx)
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
		client.drop(conn)
	}
	return nil, err
}

func (c *Client) connect(ctx context.Context) (conn *clientConn, err error) {
	select {
	case conn = <-c.current:
		defer func() { c.current <- conn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if conn != nil {
		return conn, nil
	}
	opened, err := c.network.Dial(ctx, c.address, c.hello)
	if err != nil {
		return nil, err
	}
	conn = &clientConn{Conn: opened}
	conn.client = rpc.NewClient(conn)
	return conn, nil
}

func (c *Client) drop(broken *clientConn) {
	_ = broken.Close()
	conn := <-c.current
	if conn == broken {
		conn = nil
	}
	c.current <- conn
}

// Close drops the connection.
func (c *Client) Close() {
	if conn := <-c.current; conn != nil {
		_ = conn.Close()
	}
	c.current <- nil
}

func (c *clientConn) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(writeTime))
	return c.Conn.Write(data)
}

package gateway

import (
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/server"
)

// freeInput is how much input a connection may hold without being charged, so that a usual request
// takes no shared lock.
const freeInput = 8 << 10

// A Meter is a listener that charges each connection's unanswered input to the node's account of
// clients' memory. The HTTP and gRPC libraries bound that input only for each connection.
type Meter struct {
	net.Listener
	account *memory.ClientAccount
	log     *slog.Logger
}

// NewMeter returns a listener whose connections are of the type *MeteredConn.
func NewMeter(listener net.Listener, account *memory.ClientAccount, log *slog.Logger) *Meter {
	return &Meter{Listener: listener, account: account, log: log}
}

// Accept is part of net.Listener.
func (m *Meter) Accept() (net.Conn, error) {
	conn, err := m.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &MeteredConn{Conn: conn}
	c.local = meteredAddress{conn.LocalAddr(), c}
	c.memory = m.account.NewConnShare(func(held int64) {
		server.LogEviction(m.log, conn.RemoteAddr().String(), held)
		_ = conn.Close()
	})
	return c, nil
}

// A MeteredConn counts every byte that is read from it as held, until Release is called.
type MeteredConn struct {
	net.Conn
	local net.Addr
	held  atomic.Int64
	// charging keeps an older value of held from being charged after a newer one.
	charging sync.Mutex
	memory   *memory.ConnShare
}

// charge brings the account up to date with what the connection holds.
func (c *MeteredConn) charge() {
	c.charging.Lock()
	defer c.charging.Unlock()
	c.memory.Set(int64(memory.HeapCost(max(0, int(c.held.Load())-freeInput))))
}

func (c *MeteredConn) Read(data []byte) (int, error) {
	count, err := c.Conn.Read(data)
	c.Hold(count)
	return count, err
}

// Hold adds to what the connection holds.
func (c *MeteredConn) Hold(bytes int) {
	if c.held.Add(int64(bytes)) > freeInput {
		c.charge()
	}
}

// Release takes up to this many bytes off what the connection holds.
func (c *MeteredConn) Release(most int) {
	held := c.held.Load()
	for held > 0 && !c.held.CompareAndSwap(held, max(0, held-int64(most))) {
		held = c.held.Load()
	}
	if held > freeInput {
		c.charge()
	}
}

// Close is part of net.Conn.
func (c *MeteredConn) Close() error {
	c.memory.Release()
	return c.Conn.Close()
}

// LocalAddr returns an address from which ConnAt can find the connection.
func (c *MeteredConn) LocalAddr() net.Addr { return c.local }

// A meteredAddress leads from a request to its connection, which the libraries do not show.
type meteredAddress struct {
	net.Addr
	conn *MeteredConn
}

// ConnAt returns the connection that has this local address.
func ConnAt(local net.Addr) *MeteredConn { return local.(meteredAddress).conn }

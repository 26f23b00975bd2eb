package gateway

import (
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/memory"
)

// freeInput is how much input a connection may hold without being charged, so that a usual request
// takes no shared lock.
const freeInput = 8 << 10

// A Meter is a listener that bounds the unanswered input of all its connections together. The HTTP
// and gRPC libraries bound it only for each connection. Past the limit, the connection that holds
// most is closed.
type Meter struct {
	net.Listener
	budget *memory.Budget
	log    *slog.Logger

	mutex   sync.Mutex
	charged map[*MeteredConn]int
}

// NewMeter returns a listener whose connections are of the type *MeteredConn.
func NewMeter(listener net.Listener, limit int64, log *slog.Logger) *Meter {
	return &Meter{Listener: listener, budget: memory.NewBudget(limit), log: log, charged: make(map[*MeteredConn]int)}
}

// Accept is part of net.Listener.
func (m *Meter) Accept() (net.Conn, error) {
	conn, err := m.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &MeteredConn{Conn: conn, meter: m}
	c.local = meteredAddress{conn.LocalAddr(), c}
	return c, nil
}

// update brings a connection's charge up to date, and returns the one that has to close, if any.
func (m *Meter) update(c *MeteredConn) (largest *MeteredConn) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.budget.Charge(-m.charged[c])
	delete(m.charged, c)
	excess := int(c.held.Load()) - freeInput
	if excess <= 0 || c.closed.Load() {
		return nil
	}
	m.charged[c] = memory.HeapCost(excess)
	m.budget.Charge(m.charged[c])
	if !m.budget.Exhausted() {
		return nil
	}
	largest = c
	for other, charge := range m.charged {
		if charge > m.charged[largest] {
			largest = other
		}
	}
	return largest
}

// A MeteredConn counts every byte that is read from it as held, until Release is called.
type MeteredConn struct {
	net.Conn
	meter  *Meter
	local  net.Addr
	held   atomic.Int64
	closed atomic.Bool
}

func (c *MeteredConn) Read(data []byte) (int, error) {
	count, err := c.Conn.Read(data)
	c.Hold(count)
	return count, err
}

// Hold adds to what the connection holds.
func (c *MeteredConn) Hold(bytes int) {
	if c.held.Add(int64(bytes)) <= freeInput {
		return
	}
	if largest := c.meter.update(c); largest != nil {
		c.meter.log.Warn("closing the client that holds most memory, as all on its port are past --max-client-memory",
			"client", largest.RemoteAddr().String(), "bytes", largest.held.Load())
		_ = largest.Close()
	}
}

// Release takes up to this many bytes off what the connection holds.
func (c *MeteredConn) Release(most int) {
	held := c.held.Load()
	for held > 0 && !c.held.CompareAndSwap(held, max(0, held-int64(most))) {
		held = c.held.Load()
	}
	if held > freeInput {
		c.meter.update(c)
	}
}

// Close is part of net.Conn.
func (c *MeteredConn) Close() error {
	c.closed.Store(true)
	c.meter.update(c)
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

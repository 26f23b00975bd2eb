package simulation

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sluicedb/sluice/internal/wakeup"
)

// A network carries the peers' connections. One mutex guards it and all of them.
type network struct {
	mutex      sync.Mutex
	random     *rand.Rand
	listeners  map[string]*listener
	conns      map[*conn]struct{}
	linkFaults []*linkFault
}

// A flow is one direction of the connections that one machine opens to another.
type flow struct{ caller, from, to string }

// A linkFault affects some flows. If it has no delay, it holds their bytes back until it heals, as TCP would.
type linkFault struct {
	affects func(flow) bool
	delay   time.Duration
	// resets is set if it ends connections and refuses new ones, as a firewall may.
	resets bool
	// forgets is set if the connections that it held stay dead for good, as behind a NAT.
	forgets bool
}

func newNetwork(seed uint64) *network {
	return &network{random: rand.New(rand.NewPCG(seed, 1)), listeners: make(map[string]*listener), conns: make(map[*conn]struct{})}
}

// add returns the function that ends the fault.
func (n *network) add(f *linkFault) (heal func()) {
	n.change(func() { n.linkFaults = append(n.linkFaults, f) }, func(c *conn) {
		c.reset = c.reset || f.resets && (f.affects(c.inbound) || f.affects(c.other.inbound))
	})
	return func() {
		n.change(func() {
			n.linkFaults = slices.DeleteFunc(n.linkFaults, func(other *linkFault) bool { return other == f })
		}, func(c *conn) {
			c.dead = c.dead || f.forgets && f.affects(c.inbound)
		})
	}
}

func (n *network) change(once func(), each func(*conn)) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	once()
	for c := range n.conns {
		each(c)
		c.news.Send()
	}
}

// stateOf returns what the faults now do to a flow. The caller holds the mutex.
func (n *network) stateOf(f flow) (held, refused bool, delay time.Duration) {
	delay = 50*time.Microsecond + time.Duration(n.random.Int64N(int64(time.Millisecond)))
	for _, fault := range n.linkFaults {
		switch {
		case !fault.affects(f):
		case fault.delay > 0:
			delay += time.Duration(n.random.Int64N(int64(fault.delay)))
		default:
			held, refused = true, refused || fault.resets
		}
	}
	return held, refused, delay
}

// sockets are one process's part of the network.
type sockets struct {
	network *network
	machine string
	closed  bool
}

func (s *sockets) Listen(address *net.TCPAddr) (net.Listener, error) {
	l := &listener{sockets: s, address: address, arrivals: make(chan net.Conn, 1024), closed: make(chan struct{})}
	s.network.mutex.Lock()
	defer s.network.mutex.Unlock()
	s.network.listeners[address.String()] = l
	return l, nil
}

func (s *sockets) Dial(ctx context.Context, address string) (net.Conn, error) {
	n := s.network
	for {
		n.mutex.Lock()
		l := n.listeners[address]
		callee := machineAt(address)
		out, back := flow{s.machine, s.machine, callee}, flow{s.machine, callee, s.machine}
		heldOut, refusedOut, delay := n.stateOf(out)
		heldBack, refusedBack, _ := n.stateOf(back)
		var near *conn
		isRefused := s.closed || refusedOut || refusedBack || !heldOut && !heldBack && (l == nil || l.sockets.closed)
		if !isRefused && !heldOut && !heldBack {
			near = n.newConn(s, back)
			near.other = n.newConn(l.sockets, out)
			near.other.other = near
			l.arrivals <- near.other
		}
		n.mutex.Unlock()
		switch {
		case near != nil:
			return near, nil
		case isRefused:
			time.Sleep(delay)
			return nil, syscall.ECONNREFUSED
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// close ends all the process's connections. Their other ends learn of it as far as the network lets them.
func (s *sockets) close() {
	s.network.change(func() { s.closed = true }, func(c *conn) {
		if c.sockets == s {
			c.closeLocked()
		}
	})
}

type listener struct {
	sockets  *sockets
	address  *net.TCPAddr
	arrivals chan net.Conn
	closed   chan struct{}
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case arrived := <-l.arrivals:
		return arrived, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	n := l.sockets.network
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.listeners[l.address.String()] == l {
		delete(n.listeners, l.address.String())
	}
	close(l.closed)
	return nil
}

// A conn is one end of a connection. Writing never blocks.
type conn struct {
	sockets *sockets
	other   *conn
	inbound flow
	news    wakeup.Signal

	// packets are on their way here. One with no data stands for the other end's close.
	packets             []packet
	deadline            time.Time
	closed, reset, dead bool
}

type packet struct {
	data []byte
	due  time.Time
}

func (n *network) newConn(s *sockets, inbound flow) *conn {
	c := &conn{sockets: s, inbound: inbound, news: wakeup.NewSignal()}
	n.conns[c] = struct{}{}
	return c
}

func (c *conn) Read(data []byte) (int, error) {
	for {
		count, until, err := c.tryRead(data)
		if count > 0 || err != nil || len(data) == 0 {
			return count, err
		}
		var timer <-chan time.Time
		if !until.IsZero() {
			timer = time.After(time.Until(until))
		}
		select {
		case <-c.news:
		case <-timer:
		}
	}
}

// tryRead returns when to try again, if it has neither data nor an error.
func (c *conn) tryRead(data []byte) (count int, until time.Time, err error) {
	n := c.sockets.network
	n.mutex.Lock()
	defer n.mutex.Unlock()
	now := time.Now()
	switch held, _, _ := n.stateOf(c.inbound); {
	case c.closed:
		return 0, until, net.ErrClosed
	case c.reset:
		return 0, until, syscall.ECONNRESET
	case !c.deadline.IsZero() && !now.Before(c.deadline):
		return 0, until, os.ErrDeadlineExceeded
	case held || c.dead || len(c.packets) == 0:
		return 0, c.deadline, nil
	}
	switch first := &c.packets[0]; {
	case first.due.After(now) && (c.deadline.IsZero() || first.due.Before(c.deadline)):
		return 0, first.due, nil
	case first.due.After(now):
		return 0, c.deadline, nil
	case first.data == nil:
		return 0, until, io.EOF
	default:
		count = copy(data, first.data)
		first.data = first.data[count:]
		if len(first.data) == 0 {
			c.packets = c.packets[1:]
		}
		return count, until, nil
	}
}

func (c *conn) Write(data []byte) (int, error) {
	c.sockets.network.mutex.Lock()
	defer c.sockets.network.mutex.Unlock()
	if c.closed || c.reset {
		return 0, syscall.EPIPE
	}
	if len(data) > 0 {
		c.send(slices.Clone(data))
	}
	return len(data), nil
}

func (c *conn) send(data []byte) {
	_, _, delay := c.sockets.network.stateOf(c.other.inbound)
	c.other.packets = append(c.other.packets, packet{data, time.Now().Add(delay)})
	c.other.news.Send()
}

func (c *conn) Close() error {
	c.sockets.network.mutex.Lock()
	defer c.sockets.network.mutex.Unlock()
	c.closeLocked()
	return nil
}

func (c *conn) closeLocked() {
	if !c.closed {
		c.closed = true
		c.send(nil)
		c.news.Send()
		delete(c.sockets.network.conns, c)
	}
}

func (c *conn) SetReadDeadline(deadline time.Time) error {
	c.sockets.network.mutex.Lock()
	defer c.sockets.network.mutex.Unlock()
	c.deadline = deadline
	c.news.Send()
	return nil
}

func (c *conn) SetDeadline(deadline time.Time) error { return c.SetReadDeadline(deadline) }
func (c *conn) SetWriteDeadline(time.Time) error     { return nil }
func (c *conn) LocalAddr() net.Addr                  { return c.RemoteAddr() }
func (c *conn) RemoteAddr() net.Addr                 { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

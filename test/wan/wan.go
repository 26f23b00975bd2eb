// Package wan stands in for a long and unreliable link, on loopback.
package wan

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Fault is what a link does to the traffic on it.
type Fault int32

const (
	// None delivers all bytes after the delay.
	None Fault = iota
	// Cut closes a connection as soon as either end sends on it.
	Cut
	// Drop loses all bytes, and tells neither end.
	Drop
	// DropReplies loses only what comes back, so a sender cannot know what has arrived.
	DropReplies
)

const (
	readSize = 64 << 10
	// maxChunks is how many reads can be in transit in each direction of a connection.
	maxChunks = 1024
)

// A Link carries TCP connections to one address.
type Link struct {
	listener net.Listener
	delay    time.Duration
	fault    atomic.Int32
	carried  atomic.Int64
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// New returns a link with this delay in each direction. It carries nothing until Connect is called.
func New(delay time.Duration) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return &Link{listener: listener, delay: delay, stop: func() {}}, err
}

// Address returns the address that clients connect to.
func (l *Link) Address() string { return l.listener.Addr().String() }

// Set changes the fault from now on.
func (l *Link) Set(fault Fault) { l.fault.Store(int32(fault)) }

// Carried returns the bytes that have reached either end.
func (l *Link) Carried() int64 { return l.carried.Load() }

// Connect starts to carry connections to an address.
func (l *Link) Connect(address string) {
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.running.Go(func() {
		for near, err := l.listener.Accept(); err == nil; near, err = l.listener.Accept() {
			l.running.Go(func() { l.relay(ctx, near, address) })
		}
	})
}

// Close ends all connections.
func (l *Link) Close() {
	_ = l.listener.Close()
	l.stop()
	l.running.Wait()
}

func (l *Link) relay(ctx context.Context, near net.Conn, address string) {
	defer func() { _ = near.Close() }()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = far.Close() }()
	ctx, end := context.WithCancel(ctx)
	defer end()
	l.running.Go(func() { l.carry(near, far, false, end) })
	l.running.Go(func() { l.carry(far, near, true, end) })
	<-ctx.Done()
}

// A chunk is the bytes of one read, and the time at which they arrive.
type chunk struct {
	data []byte
	due  time.Time
}

func (l *Link) carry(from, to net.Conn, replies bool, end func()) {
	inTransit := make(chan chunk, maxChunks)
	l.running.Go(func() {
		defer end()
		for c := range inTransit {
			time.Sleep(time.Until(c.due))
			size, _ := to.Write(c.data)
			l.carried.Add(int64(size))
		}
	})
	defer close(inTransit)
	buffer, hasLostBytes := make([]byte, readSize), false
	for {
		size, err := from.Read(buffer)
		switch fault := Fault(l.fault.Load()); {
		case fault == Drop || fault == DropReplies && replies:
			hasLostBytes = true
		case fault == Cut || hasLostBytes: // TCP delivers nothing that follows a lost byte
			return
		default:
			inTransit <- chunk{slices.Clone(buffer[:size]), time.Now().Add(l.delay)}
		}
		if err != nil {
			return
		}
	}
}

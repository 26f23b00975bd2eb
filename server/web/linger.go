package web

import (
	"io"
	"math"
	"net"
	"sync"
	"time"

	"github.com/sluicedb/sluice/server/gateway"
)

// A closing connection is read for at most lingerTime, and only while each lingerStep of bytes
// arrives within lingerStepTime.
const (
	lingerTime     = 10 * time.Second
	lingerStepTime = 2 * time.Second
	lingerStep     = 16 << 10
)

// A lingeringListener has its connections discard their remaining input before they close. Closing
// a socket with unread input resets it. A client that is still sending a refused request would then
// see a broken pipe instead of the answer.
type lingeringListener struct{ net.Listener }

func (l lingeringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &lingeringConn{Conn: conn}, nil
}

type lingeringConn struct {
	net.Conn
	closing sync.Once
}

// Close does not wait, because a shutdown closes all connections in turn. The connection counts
// towards the limit on connections until it has finished lingering.
func (c *lingeringConn) Close() error {
	c.closing.Do(func() { go c.linger() })
	return nil
}

func (c *lingeringConn) linger() {
	defer func() { _ = c.Conn.Close() }()
	// What is discarded takes no memory, so it is read from below the meter.
	metered := gateway.ConnAt(c.LocalAddr())
	metered.Release(math.MaxInt)
	socket, isTCP := metered.Conn.(*net.TCPConn)
	if !isTCP {
		return
	}
	err := socket.CloseWrite()
	for start := time.Now(); err == nil && time.Since(start) < lingerTime-lingerStepTime; {
		_ = socket.SetReadDeadline(time.Now().Add(lingerStepTime)) // if it fails, so does the read
		_, err = io.CopyN(io.Discard, socket, lingerStep)
	}
}

package server

import (
	"io"
	"net"
	"sync"
	"time"

	"github.com/sluicedb/sluice/protocol"
)

const (
	streamReadSize = 16 << 10

	// lastRepliesTimeout is how long a client has to read its last replies when the node closes the
	// connection.
	lastRepliesTimeout = 3 * time.Second
	// Closing a socket that has unread input resets it, which can destroy replies that are on their way.
	// So input is read and discarded for lingerTimeout after the last reply.
	lingerTimeout = 250 * time.Millisecond
)

// A stream serves one connection through the net package. One goroutine reads and runs commands, and
// another writes. A single goroutine would deadlock with a client that sends a whole pipeline before
// it reads.
type stream struct {
	server *Server
	conn   *conn
	socket net.Conn

	// session is held while the connection's session is in use, since messages and commands come on
	// different goroutines.
	session sync.Mutex

	mutex sync.Mutex // guards the backlog, its accounting, and ended
	ready sync.Cond
	ended bool
}

func newStream(server *Server, c *conn, socket net.Conn) *stream {
	s := &stream{server: server, conn: c, socket: socket}
	s.ready.L = &s.mutex
	c.setDriver(s)
	return s
}

func (s *stream) closeGracefully()       { _ = s.socket.SetReadDeadline(time.Now()) }
func (s *stream) abort()                 { _ = s.socket.Close() }
func (s *stream) notifyOfMessages(*conn) { go s.run(nil) }

// A closingStream is the driver of a stream that has only replies left to send. Its client may take as
// long to read them as any other, until closeGracefully sets a deadline.
type closingStream struct{ *stream }

func (s closingStream) closeGracefully() {
	_ = s.socket.SetWriteDeadline(time.Now().Add(lastRepliesTimeout))
}

// serve runs the connection's commands until its session ends, if it has not
// already, and then closes it in good order.
func (s *stream) serve() {
	var writing sync.WaitGroup
	writing.Go(s.write)
	s.read()
	// Closing can take long, and no one would take the messages that came meanwhile.
	s.conn.UnsubscribeAll(s.server.broker)

	s.conn.setDriver(closingStream{s})
	if s.conn.Overflowed {
		s.conn.closeGracefully()
	}
	// A client that is still sending may not read until it is done, so its input is discarded
	// below. The writer ends that by setting a deadline.
	_ = s.socket.SetReadDeadline(time.Time{})
	s.mutex.Lock()
	if s.conn.WantsFarewell && !s.conn.Overflowed {
		s.conn.backlog.push(s.farewell())
	}
	if s.conn.tlsSession != nil {
		s.conn.backlog.push(s.conn.tlsSession.closeNotify())
	}
	s.ended = true
	s.mutex.Unlock()
	s.ready.Signal()

	_, _ = io.Copy(io.Discard, s.socket)
	writing.Wait()
	_ = s.socket.Close()
	s.server.clients.remove(s.conn)
}

// farewell returns the reply that follows all others. Without it a client cannot tell a node
// that stops from one that crashes, and so whether its unanswered calls are safe to send again.
func (s *stream) farewell() []byte {
	reply := []byte(protocol.FarewellError)
	if s.conn.RESP3 {
		reply = []byte(protocol.FarewellPush)
	}
	if s.conn.tlsSession != nil {
		return s.conn.tlsSession.encrypt(nil, reply)
	}
	return reply
}

func (s *stream) read() {
	for buffer := make([]byte, streamReadSize); !s.hasEnded(); {
		count, err := s.socket.Read(buffer)
		if count > 0 {
			s.run(buffer[:count])
		}
		if err != nil {
			s.session.Lock()
			s.conn.Ended = true
			s.session.Unlock()
		}
	}
}

func (s *stream) hasEnded() bool {
	s.session.Lock()
	defer s.session.Unlock()
	return s.conn.Ended
}

func (s *stream) run(data []byte) {
	s.session.Lock()
	defer s.session.Unlock()
	if s.conn.Ended {
		return
	}
	w := newWorker(s.server)
	w.receive(s.conn, data)
	replies := w.run()[0].replies

	s.mutex.Lock()
	if s.conn.charge(len(replies)) {
		s.conn.backlog.push(replies)
	}
	s.mutex.Unlock()
	s.ready.Signal()

	w.reset()
	s.server.idleWorkers.Put(w)
	if s.conn.Ended {
		// If messages have ended the session, the reader is still waiting for input.
		s.closeGracefully()
	}
}

func (s *stream) write() {
	for sent := 0; ; {
		data := s.nextReplies(sent)
		if data == nil {
			break
		}
		var err error
		if sent, err = s.socket.Write(data); err != nil {
			s.abort()
			return
		}
	}
	if socket, ok := s.socket.(interface{ CloseWrite() error }); ok {
		_ = socket.CloseWrite()
	}
	_ = s.socket.SetReadDeadline(time.Now().Add(lingerTimeout))
}

// nextReplies drops what was just sent, and waits for more. It returns nil
// when there will be no more.
func (s *stream) nextReplies(sent int) []byte {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	backlog := &s.conn.backlog
	if sent > 0 {
		backlog.advance(sent)
		s.conn.charge(0)
	}
	for backlog.len() == 0 {
		if s.ended {
			return nil
		}
		s.ready.Wait()
	}
	return backlog.front()
}

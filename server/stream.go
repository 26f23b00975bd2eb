package server

import (
	"io"
	"net"
	"sync"
	"time"
)

const (
	streamReadSize = 16 << 10

	// A dismissed connection has this long to read its last replies.
	farewellTime = 3 * time.Second
	// Closing a socket that has unread input resets it, which can destroy
	// replies on their way. So input is discarded for this long after the last.
	lingerTime = 250 * time.Millisecond
)

// A stream serves one connection through the net package. One goroutine reads
// and runs commands and another writes, because clients send a whole pipeline
// before they read: one goroutine would deadlock with them.
type stream struct {
	server *Server
	conn   *conn
	socket net.Conn

	// turn is held while the session is in use, since messages come on other goroutines than commands.
	turn sync.Mutex

	mutex sync.Mutex // guards the backlog, its accounting, and ended
	ready sync.Cond
	ended bool
}

func newStream(server *Server, c *conn, socket net.Conn) *stream {
	s := &stream{server: server, conn: c, socket: socket}
	s.ready.L = &s.mutex
	c.setLink(s)
	return s
}

func (s *stream) dismiss()    { _ = s.socket.SetReadDeadline(time.Now()) }
func (s *stream) sever()      { _ = s.socket.Close() }
func (s *stream) alert(*conn) { go s.run(nil) }

// A closingStream has only replies left to send. Until it is dismissed, its
// client may take as long over them as any other.
type closingStream struct{ *stream }

func (s closingStream) dismiss() { _ = s.socket.SetWriteDeadline(time.Now().Add(farewellTime)) }

// serve runs the connection's commands until its session ends, if it has not
// already, and then closes it in good order.
func (s *stream) serve() {
	var writing sync.WaitGroup
	writing.Go(s.write)
	s.read()
	// Closing can take long, and no one would take the messages that came meanwhile.
	s.conn.UnsubscribeAll(s.server.broker)

	s.conn.setLink(closingStream{s})
	if s.conn.Overflowed {
		s.conn.dismiss()
	}
	// A client that is still sending may not read until it is done. The writer
	// ends this discarding.
	_ = s.socket.SetReadDeadline(time.Time{})
	s.mutex.Lock()
	if s.conn.WantsFarewell && !s.conn.Overflowed {
		s.conn.backlog.push(s.farewell())
	}
	if s.conn.cipher != nil {
		s.conn.backlog.push(s.conn.cipher.goodbye())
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
	reply := []byte("-GOODBYE the connection is closing, and no further call has run\r\n")
	if s.conn.cipher != nil {
		return s.conn.cipher.seal(nil, reply)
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
			s.turn.Lock()
			s.conn.Ended = true
			s.turn.Unlock()
		}
	}
}

func (s *stream) hasEnded() bool {
	s.turn.Lock()
	defer s.turn.Unlock()
	return s.conn.Ended
}

func (s *stream) run(data []byte) {
	s.turn.Lock()
	defer s.turn.Unlock()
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
		s.dismiss()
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
			s.sever()
			return
		}
	}
	if socket, ok := s.socket.(interface{ CloseWrite() error }); ok {
		_ = socket.CloseWrite()
	}
	_ = s.socket.SetReadDeadline(time.Now().Add(lingerTime))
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

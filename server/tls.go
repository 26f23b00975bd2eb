package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"
)

const handshakeTimeout = 10 * time.Second

// handshake gives the connection its TLS session. It reports false if the handshake has failed.
func (s *Server) handshake(ctx context.Context, c *conn, socket net.Conn) bool {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	session := &tlsSession{transport: tlsTransport{Conn: socket}}
	session.tls = tls.Server(&session.transport, s.config.TLS)
	if err := session.tls.HandshakeContext(ctx); err != nil {
		s.config.Log.Info("a TLS handshake failed", "client", c.address, "error", err)
		return false
	}
	session.transport.inMemory = true
	session.verified = session.tls.ConnectionState().VerifiedChains
	c.tlsSession = session
	return true
}

// A tlsSession encrypts and decrypts between buffers, and does no I/O. That lets the drivers serve TLS
// connections in the same batches as any others.
type tlsSession struct {
	tls       *tls.Conn
	transport tlsTransport
	// verified are the chains of the client's certificate, if it has shown one.
	verified [][]*x509.Certificate
}

// errTLSEnded means that the client has closed its TLS session, or has sent something that is not TLS.
var errTLSEnded = errors.New("the TLS session has ended")

// decrypt appends to text the plain text of the records that data completes.
func (c *tlsSession) decrypt(text, data []byte) ([]byte, error) {
	const minRoom = 4 << 10
	defer func() { c.transport.input = nil }()
	for c.transport.input = data; ; {
		text = slices.Grow(text, minRoom)
		count, err := c.tls.Read(text[len(text):cap(text)])
		text = text[:len(text)+count]
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return text, nil
		case err != nil:
			return text, errTLSEnded
		}
	}
}

// encrypt appends the TLS records for text. Any records that the session has written by itself, such
// as the answer to a key update, come first.
func (c *tlsSession) encrypt(records, text []byte) []byte {
	const overheadShare = 32
	c.transport.output = append(slices.Grow(records, len(text)+len(text)/overheadShare), c.transport.output...)
	// This fails only once the session has ended, and then nothing more may be sent.
	_, _ = c.tls.Write(text)
	records, c.transport.output = c.transport.output, nil
	return records
}

// closeNotify returns the record that ends the session.
func (c *tlsSession) closeNotify() []byte {
	_ = c.tls.CloseWrite()
	return c.transport.output
}

// A tlsTransport is the net.Conn beneath crypto/tls. It is the real socket during the handshake, and
// two buffers after it.
type tlsTransport struct {
	net.Conn
	inMemory      bool
	input, output []byte
	// unread is how many bytes of the current handshake record are still in the socket.
	unread int
}

func (w *tlsTransport) Read(into []byte) (count int, err error) {
	if len(w.input) == 0 && w.inMemory {
		// This is the one failure after which crypto/tls can read on.
		return 0, os.ErrDeadlineExceeded
	}
	if len(w.input) == 0 && w.unread == 0 {
		// The handshake reads exactly one record at a time. If it read ahead, it could take the first request
		// out of the socket, and no driver would be woken to serve it.
		const headerSize, lengthAt = 5, 3
		header := make([]byte, headerSize)
		if _, err := io.ReadFull(w.Conn, header); err != nil {
			return 0, err
		}
		w.input, w.unread = header, int(binary.BigEndian.Uint16(header[lengthAt:]))
	}
	if count = copy(into, w.input); count > 0 {
		w.input = w.input[count:]
		return count, nil
	}
	count, err = w.Conn.Read(into[:min(len(into), w.unread)])
	w.unread -= count
	return count, err
}

func (w *tlsTransport) Write(data []byte) (int, error) {
	if !w.inMemory {
		return w.Conn.Write(data)
	}
	w.output = append(w.output, data...)
	return len(data), nil
}

// SetWriteDeadline does nothing, because closeNotify would otherwise set a deadline on a socket that a
// driver owns.
func (w *tlsTransport) SetWriteDeadline(time.Time) error { return nil }

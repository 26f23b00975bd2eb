package region

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"time"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/protocol"
)

// sendTime bounds a dial, a write, and the wait for a request's replies.
const sendTime = 3 * time.Second

// A linkConn is a connection to another region, on which several goroutines pipeline
// their requests. Those are encoded already, because a Redis client would spend more
// time on a report than all the rest of the work takes.
type linkConn struct {
	socket net.Conn
	text   *textproto.Conn
}

func dial(ctx context.Context, address string, credentials *Credentials) (*linkConn, error) {
	dialer := &net.Dialer{Timeout: sendTime}
	connect := dialer.DialContext
	if credentials.TLS != nil {
		connect = (&tls.Dialer{NetDialer: dialer, Config: credentials.TLS}).DialContext
	}
	socket, err := connect(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &linkConn{socket, textproto.NewConn(socket)}
	if credentials.Password == "" {
		return c, nil
	}
	err = c.receive(c.send(appendCommand(nil, "AUTH", credentials.User, credentials.Password)), func() error {
		line, err := c.line()
		if err == nil && line[0] != '+' {
			err = replyError(line[1:])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func appendCommand(request []byte, words ...string) []byte {
	request = redcon.AppendArray(request, len(words))
	for _, word := range words {
		request = redcon.AppendBulkString(request, word)
	}
	return request
}

func (c *linkConn) close() { _ = c.socket.Close() }

// A sentRequest is a request's place in the order of replies, and the error of writing it, if any.
type sentRequest struct {
	place uint
	err   error
}

// send writes the parts of a request. The caller must call receive, even if the write failed.
func (c *linkConn) send(parts ...[]byte) sentRequest {
	request := sentRequest{place: c.text.Next()}
	c.text.StartRequest(request.place)
	defer c.text.EndRequest(request.place)
	if request.err = c.socket.SetWriteDeadline(time.Now().Add(sendTime)); request.err == nil {
		_, request.err = (*net.Buffers)(&parts).WriteTo(c.socket)
	}
	if request.err != nil {
		c.close()
	}
	return request
}

// receive calls read when the request's replies are next. After an error no
// reply can be matched with its request, so it closes the connection.
func (c *linkConn) receive(request sentRequest, read func() error) error {
	c.text.StartResponse(request.place)
	defer c.text.EndResponse(request.place)
	err := request.err
	if err == nil {
		// This fails on a closed connection, so replies that are left in the buffer stay unread.
		err = c.socket.SetReadDeadline(time.Now().Add(sendTime))
	}
	if err == nil {
		err = read()
	}
	if err != nil {
		c.close()
	}
	return err
}

// skipOKs passes over up to most replies of +OK that have arrived already, and returns how many it found.
func (c *linkConn) skipOKs(most int) (count int) {
	const ok = "+OK\r\n"
	arrived, _ := c.text.R.Peek(c.text.R.Buffered())
	for ; count < most && len(arrived) >= len(ok) && string(arrived[:len(ok)]) == ok; count++ {
		arrived = arrived[len(ok):]
	}
	_, _ = c.text.R.Discard(count * len(ok))
	return count
}

// A replyError is an error reply.
type replyError string

func (e replyError) Error() string { return string(e) }

var errNotSluice = errors.New("the reply is not that of a Sluice node's RESP port")

// line returns the next line of the replies, which is never empty. It is valid until the next read.
func (c *linkConn) line() ([]byte, error) {
	line, err := c.text.R.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	line, ended := bytes.CutSuffix(line, []byte("\r\n"))
	if !ended || len(line) == 0 {
		return nil, errNotSluice
	}
	return line, nil
}

// count reads the reply of INCREX, and returns the new count or a replyError.
func (c *linkConn) count() (int64, error) {
	line, err := c.line()
	switch {
	case err != nil:
		return 0, err
	case line[0] == '-':
		return 0, replyError(line[1:])
	case string(line) != "*2":
		return 0, fmt.Errorf("%w: %.40q", errNotSluice, line)
	}
	if line, err = c.line(); err != nil {
		return 0, err
	}
	count, isNumber := protocol.ParseInt(line[1:])
	if _, err = c.line(); err == nil && !isNumber {
		err = errNotSluice
	}
	return count, err
}

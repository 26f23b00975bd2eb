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

// sendTime bounds a dial, a write, and the wait for a flight's replies.
const sendTime = 3 * time.Second

// A wire is a connection on which flights overlap. It takes requests that are
// encoded already, because a Redis client spends more on a report than all else does.
type wire struct {
	socket net.Conn
	text   *textproto.Conn
}

func dial(ctx context.Context, address string, credentials *Credentials) (*wire, error) {
	dialer := &net.Dialer{Timeout: sendTime}
	connect := dialer.DialContext
	if credentials.TLS != nil {
		connect = (&tls.Dialer{NetDialer: dialer, Config: credentials.TLS}).DialContext
	}
	socket, err := connect(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	w := &wire{socket, textproto.NewConn(socket)}
	if credentials.Password == "" {
		return w, nil
	}
	err = w.receive(w.send(appendCommand(nil, "AUTH", credentials.User, credentials.Password)), func() error {
		line, err := w.line()
		if err == nil && line[0] != '+' {
			err = replyError(line[1:])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

func appendCommand(request []byte, words ...string) []byte {
	request = redcon.AppendArray(request, len(words))
	for _, word := range words {
		request = redcon.AppendBulkString(request, word)
	}
	return request
}

func (w *wire) close() { _ = w.socket.Close() }

// A ticket is a request's place in the order of replies, and the outcome of writing it.
type ticket struct {
	place uint
	err   error
}

// send writes a request. receive must follow, whatever came of it.
func (w *wire) send(request []byte) ticket {
	t := ticket{place: w.text.Next()}
	w.text.StartRequest(t.place)
	defer w.text.EndRequest(t.place)
	if t.err = w.socket.SetWriteDeadline(time.Now().Add(sendTime)); t.err == nil {
		_, t.err = w.socket.Write(request)
	}
	if t.err != nil {
		w.close()
	}
	return t
}

// receive has read take a request's replies, in their turn. After an error no
// reply can be matched with its request, so it closes the wire.
func (w *wire) receive(t ticket, read func() error) error {
	w.text.StartResponse(t.place)
	defer w.text.EndResponse(t.place)
	if t.err == nil {
		// This fails on a closed wire, so replies that are left in the buffer stay unread.
		t.err = w.socket.SetReadDeadline(time.Now().Add(sendTime))
	}
	if t.err == nil {
		t.err = read()
	}
	if t.err != nil {
		w.close()
	}
	return t.err
}

// A replyError is an error reply.
type replyError string

func (e replyError) Error() string { return string(e) }

var errStranger = errors.New("the reply is not that of a Sluice node's RESP port")

// line returns the next line of the replies, which is not empty, and is valid until the next.
func (w *wire) line() ([]byte, error) {
	line, err := w.text.R.ReadSlice('\n')
	if err != nil {
		return nil, err
	}
	line, ended := bytes.CutSuffix(line, []byte("\r\n"))
	if !ended || len(line) == 0 {
		return nil, errStranger
	}
	return line, nil
}

// count reads the reply of INCREX, and returns the new count or a replyError.
func (w *wire) count() (int64, error) {
	line, err := w.line()
	switch {
	case err != nil:
		return 0, err
	case line[0] == '-':
		return 0, replyError(line[1:])
	case string(line) != "*2":
		return 0, fmt.Errorf("%w: %.40q", errStranger, line)
	}
	if line, err = w.line(); err != nil {
		return 0, err
	}
	count, isNumber := protocol.ParseInt(line[1:])
	if _, err = w.line(); err == nil && !isNumber {
		err = errStranger
	}
	return count, err
}

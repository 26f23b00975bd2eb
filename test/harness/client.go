package harness

import (
	"bufio"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

// A Client is one RESP connection. An error reply is returned like any other Reply. A broken
// connection fails the test, except in the methods whose names start with Try.
type Client struct {
	Conn  net.Conn
	t     testing.TB
	input *bufio.Reader
}

// Dial connects to an address. The connection is closed when the test ends.
func Dial(t testing.TB, address string) *Client {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, Patience)
	require.NoError(t, err)
	return NewClient(t, conn)
}

// NewClient speaks RESP over an existing connection, such as one with TLS, and closes it when the test ends.
func NewClient(t testing.TB, conn net.Conn) *Client {
	t.Cleanup(func() { _ = conn.Close() })
	return &Client{Conn: conn, t: t, input: bufio.NewReader(conn)}
}

// Encode returns a command as clients send it.
func Encode(args ...string) string {
	request := redcon.AppendArray(nil, len(args))
	for _, arg := range args {
		request = redcon.AppendBulkString(request, arg)
	}
	return string(request)
}

// Do sends a command and returns its reply.
func (c *Client) Do(args ...string) Reply {
	c.t.Helper()
	c.Send(args...)
	return c.Receive()
}

// Pipeline sends all commands before it reads their replies.
func (c *Client) Pipeline(commands ...[]string) []Reply {
	c.t.Helper()
	var requests strings.Builder
	for _, args := range commands {
		requests.WriteString(Encode(args...))
	}
	c.Write(requests.String())
	replies := make([]Reply, len(commands))
	for i := range replies {
		replies[i] = c.Receive()
	}
	return replies
}

// Send sends a command and does not wait for its reply.
func (c *Client) Send(args ...string) {
	c.t.Helper()
	c.Write(Encode(args...))
}

// Write sends bytes as they are.
func (c *Client) Write(data string) {
	c.t.Helper()
	require.NoError(c.t, c.TryWrite(data))
}

// TryWrite is Write for a connection that may have ended.
func (c *Client) TryWrite(data string) error {
	_ = c.Conn.SetWriteDeadline(time.Now().Add(Patience))
	_, err := io.WriteString(c.Conn, data)
	return err
}

// Receive reads one reply.
func (c *Client) Receive() Reply {
	reply, err := c.TryReceive()
	if err != nil {
		// t.Helper is slow and tests read many replies, so it is called only on a failure.
		c.t.Helper()
		require.NoError(c.t, err)
	}
	return reply
}

// TryReceive is Receive for a connection that may have ended.
func (c *Client) TryReceive() (Reply, error) {
	if c.input.Buffered() == 0 {
		_ = c.Conn.SetReadDeadline(time.Now().Add(Patience))
	}
	return ReadReply(c.input)
}

// ReceiveAll reads replies until the server closes the connection. A reset fails the test.
func (c *Client) ReceiveAll() (replies []Reply) {
	c.t.Helper()
	for {
		reply, err := c.TryReceive()
		if errors.Is(err, io.EOF) {
			return replies
		}
		if err != nil {
			c.t.Fatalf("after %d replies: %v", len(replies), err)
		}
		replies = append(replies, reply)
	}
}

// CloseWrite tells the server that no more requests will come.
func (c *Client) CloseWrite() {
	c.t.Helper()
	require.NoError(c.t, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
}

// Close closes the connection.
func (c *Client) Close() { _ = c.Conn.Close() }

// Info returns a number from INFO.
func (c *Client) Info(field string) int {
	c.t.Helper()
	_, rest, _ := strings.Cut(c.Do("INFO").Text, "\n"+field+":")
	text, _, _ := strings.Cut(rest, "\r")
	value, err := strconv.Atoi(text)
	require.NoError(c.t, err, "INFO has no number %s", field)
	return value
}

package server

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/protocol"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/commit"
)

// readSize is the most that is read from one connection at a time.
const readSize = 32 << 10

var errUnsent = fmt.Errorf("ERR closing the connection: its unsent replies are past %d MiB or --max-client-memory", MaxUnsentBytes>>20)

// A worker parses input into a batch and runs it. One goroutine uses it at a time.
type worker struct {
	server    *Server
	batch     *shard.Batch
	args      [][]byte
	joined    []byte
	exchanges []exchange
	// decrypted and encrypted hold the input and the replies of TLS connections.
	decrypted, encrypted []byte
	// messages holds the published messages that subscribers are sent ahead of their replies.
	messages []byte
	// copiesInput is set in a cluster, where a batch may still need its arguments after the driver has
	// read more into the same buffer.
	copiesInput bool
	// hasLargeRequest is set while args may point into a connection's own buffer for a large request.
	hasLargeRequest bool
	// bytesIn and bytesOut are added to the server's counts once for the whole batch.
	bytesIn, bytesOut int
	// began is the server's uptime when the batch started, if batches are observed.
	began time.Duration

	// A loop uses these fields while the batch waits. notify sets notified and wakes the loop.
	loop     *loop
	notify   func()
	notified atomic.Bool
	done     bool
}

// An exchange is one read from one connection, with the calls in it and their replies.
type exchange struct {
	conn *conn
	// Its calls in the batch are from first up to, but not including, end.
	first, end int
	// malformed is why the input after those calls cannot be read.
	malformed error
	// messages were in the connection's mailbox when the exchange began.
	messages  []byte
	replies   []byte
	collected bool
}

// newWorker returns an idle worker, or makes one.
func newWorker(s *Server) *worker {
	if w, idle := s.idleWorkers.Get().(*worker); idle {
		return w
	}
	return &worker{server: s, batch: s.newBatch(), copiesInput: s.config.Cluster != nil}
}

// receive adds to the batch the requests that data completes. Until reset, data must not change, and
// the connection must not be passed to receive again. With no data, the exchange only delivers the
// connection's messages.
func (w *worker) receive(c *conn, data []byte) {
	if users := w.server.Users(); users != c.users {
		c.refreshUser(users)
	}
	if c.tlsSession != nil && !w.server.Trusts(c.tlsSession.verified) {
		c.kill()
		data = nil
	}
	c.applyLimits()
	exchange := exchange{conn: c, first: w.batch.Len()}
	if c.mailbox.hasMessages.Load() {
		exchange.messages = w.takeMessages(c)
	}
	if len(data) == 0 {
		exchange.end = exchange.first
		w.exchanges = append(w.exchanges, exchange)
		return
	}
	w.bytesIn += len(data)
	var ended error
	if start := len(w.decrypted); c.tlsSession != nil {
		w.decrypted, ended = c.tlsSession.decrypt(w.decrypted, data)
		data = w.decrypted[start:]
	}
	input := w.join(c, data)
	rest, malformed := w.parse(c, input)
	exchange.malformed = cmp.Or(malformed, ended)
	switch {
	case len(rest) == 0 || exchange.malformed != nil:
		c.partial = nil
	case len(c.partial) <= readSize:
		c.partial = append(c.partial[:0], rest...)
	case len(rest) < len(input):
		c.partial = slices.Clone(rest)
	}
	exchange.end = w.batch.Len()
	w.exchanges = append(w.exchanges, exchange)
}

// isFull reports whether the batch should run before it receives more. The memory of parsed requests
// is not charged to any client, so this is what bounds it.
func (w *worker) isFull() bool {
	const maxArguments, maxMessageBytes = 1 << 16, 128 << 10
	return w.hasLargeRequest || len(w.args) > maxArguments || len(w.messages) > maxMessageBytes
}

func (w *worker) parse(c *conn, input []byte) (rest []byte, malformed error) {
	for args := w.args; ; {
		start := len(args)
		var size int
		args, size, malformed = c.parser.Next(input, args)
		if size == 0 {
			w.args = args
			return input, malformed
		}
		input = input[size:]
		if len(args) > start {
			w.batch.Add(&c.Caller, args[start:])
			if c.User == nil {
				// This may be AUTH, which lifts the limits on what follows.
				w.runUnauthenticated(c)
			}
		}
	}
}

func (w *worker) runUnauthenticated(c *conn) {
	w.batch.Execute()
	if c.User != nil {
		c.applyLimits()
	}
}

// join returns the connection's partial request followed by data. A large
// request grows in place, so that it is not copied once per read.
func (w *worker) join(c *conn, data []byte) []byte {
	switch {
	case len(c.partial) == 0 && !w.copiesInput:
		return data
	case len(c.partial) > readSize:
		c.partial, w.hasLargeRequest = append(c.partial, data...), true
		return c.partial
	}
	start := len(w.joined)
	w.joined = append(append(w.joined, c.partial...), data...)
	return w.joined[start:]
}

func (w *worker) execute() {
	if w.server.config.ObserveBatch != nil {
		w.began = time.Since(w.server.started)
	}
	w.batch.Execute()
}

// poll takes in the commits and answers that have arrived, and reports whether the batch is done.
func (w *worker) poll() (done bool) { return w.observeIfDone(w.batch.Poll()) }

// observeIfDone reports a finished batch's duration to the metrics, and returns done.
func (w *worker) observeIfDone(done bool) bool {
	if observe := w.server.config.ObserveBatch; done && observe != nil && w.batch.Len() > 0 {
		observe(time.Since(w.server.started) - w.began)
	}
	return done
}

// run runs the batch, waits for as long as it takes, and returns its exchanges with their replies.
func (w *worker) run() []exchange {
	w.execute()
	if !w.observeIfDone(w.batch.CommitThrough(w.server.commitAsync)) {
		w.batch.Wait()
		w.observeIfDone(true)
	}
	for i := range w.exchanges {
		w.collect(&w.exchanges[i])
	}
	return w.exchanges
}

// commitAsync commits for a goroutine that has to answer its client itself. Unlike an event loop, it
// cannot be replaced if a write to the journal hangs, so it leaves that write to the journal.
func (s *Server) commitAsync(log commit.Log, callers int) *commit.Ticket {
	if s.config.Journal != nil {
		return s.config.Journal.CommitAsync(callers)
	}
	return log.Commit(callers)
}

// collect gives an exchange its replies, which must be ready. A connection whose session has Ended
// must be closed once they are sent.
func (w *worker) collect(exchange *exchange) {
	exchange.conn.noteInputSize()
	exchange.replies, exchange.collected = w.batch.Replies(exchange.first, exchange.end), true
	if len(exchange.replies) == 0 {
		exchange.replies = exchange.messages
	} else if len(exchange.messages) > 0 {
		exchange.replies = append(exchange.messages, exchange.replies...)
	}
	switch c := exchange.conn; {
	case c.Overflowed:
		w.server.config.Log.Warn("closing a client that does not read its replies", "client", c.address)
		exchange.fail(errUnsent)
	case c.Ended || exchange.malformed == nil:
	case errors.Is(exchange.malformed, errTLSEnded):
		c.Ended = true
	case errors.Is(exchange.malformed, protocol.ErrHTTP):
		w.server.config.Log.Warn("closing a connection that sent HTTP to the RESP port", "client", c.address)
		c.Ended = true
	default:
		exchange.fail(fmt.Errorf("ERR Protocol error: %w", exchange.malformed))
	}
	if start := len(w.encrypted); exchange.conn.tlsSession != nil {
		w.encrypted = exchange.conn.tlsSession.encrypt(w.encrypted, exchange.replies)
		exchange.replies = w.encrypted[start:]
	}
	w.bytesOut += len(exchange.replies)
}

// fail adds an error as the last reply, and ends the session.
func (e *exchange) fail(err error) {
	reply := protocol.Writer{Buffer: slices.Clip(e.replies)}
	reply.Error(err.Error())
	e.replies, e.conn.Ended = reply.Buffer, true
}

// reset prepares the worker for its next batch. It drops its pointers to connections and large
// requests, whose memory is no longer charged to anyone.
func (w *worker) reset() {
	w.server.bytesIn.Add(int64(w.bytesIn))
	w.server.bytesOut.Add(int64(w.bytesOut))
	w.bytesIn, w.bytesOut = 0, 0
	w.batch.Reset()
	clear(w.exchanges)
	w.done = false
	w.args, w.joined, w.exchanges = shard.Reuse(w.args), shard.Reuse(w.joined), w.exchanges[:0]
	w.decrypted, w.encrypted, w.messages = shard.Reuse(w.decrypted), shard.Reuse(w.encrypted), shard.Reuse(w.messages)
	if w.hasLargeRequest {
		w.args, w.hasLargeRequest = nil, false
	}
}

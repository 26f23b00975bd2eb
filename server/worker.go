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
	server *Server
	batch  *shard.Batch
	args   [][]byte
	joined []byte
	turns  []turn
	// opened and sealed hold the input and the replies of TLS connections.
	opened, sealed []byte
	// messages holds what subscribers are sent ahead of their replies.
	messages []byte
	// mayWait is set if a batch can outlast the buffer that its input was read into.
	mayWait bool
	// sawLarge is set while args may point into a connection's own large request.
	sawLarge bool
	// bytesIn and bytesOut are added to the server's counts once for the whole batch.
	bytesIn, bytesOut int
	// began is the server's uptime when the batch started, if batches are observed.
	began time.Duration

	// These serve a loop while the batch waits. notify sets hasNews and wakes the loop.
	loop    *loop
	notify  func()
	hasNews atomic.Bool
	done    bool
}

// A turn is one read from one connection, and what came of it.
type turn struct {
	conn *conn
	// Its calls in the batch are from first up to, but not including, end.
	first, end int
	// malformed is why the input after those calls cannot be read.
	malformed error
	// messages were in the connection's mailbox when the turn began.
	messages  []byte
	replies   []byte
	collected bool
}

// newWorker returns an idle worker, or makes one.
func newWorker(s *Server) *worker {
	if w, idle := s.idleWorkers.Get().(*worker); idle {
		return w
	}
	return &worker{server: s, batch: s.newBatch(), mayWait: s.config.Cluster != nil}
}

// receive adds the requests that data completes. data must stay as it is, and
// the connection must receive no more, until reset. With no data, the turn only has messages.
func (w *worker) receive(c *conn, data []byte) {
	if users := w.server.Users(); users != c.users {
		c.followUsers(users)
	}
	c.applyLimits()
	turn := turn{conn: c, first: w.batch.Len()}
	if c.mailbox.hasMail.Load() {
		turn.messages = w.takeMessages(c)
	}
	if len(data) == 0 {
		turn.end = turn.first
		w.turns = append(w.turns, turn)
		return
	}
	w.bytesIn += len(data)
	var ended error
	if start := len(w.opened); c.cipher != nil {
		w.opened, ended = c.cipher.open(w.opened, data)
		data = w.opened[start:]
	}
	input := w.join(c, data)
	rest, malformed := w.parse(c, input)
	turn.malformed = cmp.Or(malformed, ended)
	switch {
	case len(rest) == 0 || turn.malformed != nil:
		c.partial = nil
	case len(c.partial) <= readSize:
		c.partial = append(c.partial[:0], rest...)
	case len(rest) < len(input):
		c.partial = slices.Clone(rest)
	}
	turn.end = w.batch.Len()
	w.turns = append(w.turns, turn)
}

// isFull reports whether the batch should run before it receives more. What
// requests take once they are parsed is charged to no one until they have run.
func (w *worker) isFull() bool {
	const mostArguments, mostMessageBytes = 1 << 16, 128 << 10
	return w.sawLarge || len(w.args) > mostArguments || len(w.messages) > mostMessageBytes
}

func (w *worker) parse(c *conn, input []byte) (rest []byte, malformed error) {
	for args := w.args; ; {
		start := len(args)
		var size int
		if args, size, malformed = c.parser.Next(input, args); size == 0 {
			w.args = args
			return input, malformed
		}
		if input = input[size:]; len(args) > start {
			w.batch.Add(&c.Caller, args[start:])
			if c.User == nil {
				// This may be AUTH, which lifts the limits on what follows.
				w.runGuest(c)
			}
		}
	}
}

func (w *worker) runGuest(c *conn) {
	if w.batch.Execute(); c.User != nil {
		c.applyLimits()
	}
}

// join returns the connection's partial request followed by data. A large
// request grows in place, so that it is not copied once per read.
func (w *worker) join(c *conn, data []byte) []byte {
	switch {
	case len(c.partial) == 0 && !w.mayWait:
		return data
	case len(c.partial) > readSize:
		c.partial, w.sawLarge = append(c.partial, data...), true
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

// poll is that of the batch.
func (w *worker) poll() (done bool) { return w.observeIf(w.batch.Poll()) }

func (w *worker) observeIf(done bool) bool {
	if observe := w.server.config.ObserveBatch; done && observe != nil && w.batch.Len() > 0 {
		observe(time.Since(w.server.started) - w.began)
	}
	return done
}

// run runs the batch, however long it has to wait, and returns its turns with their replies.
func (w *worker) run() []turn {
	w.execute()
	if !w.observeIf(w.batch.CommitThrough(w.server.commitAsync)) {
		w.batch.Wait()
		w.observeIf(true)
	}
	for i := range w.turns {
		w.collect(&w.turns[i])
	}
	return w.turns
}

// commitAsync commits for a goroutine that has to answer its client itself. Unlike an event loop, it
// cannot be replaced if a write to the journal hangs, so it leaves that write to the journal.
func (s *Server) commitAsync(log commit.Log, callers int) *commit.Ticket {
	if s.config.Journal != nil {
		return s.config.Journal.CommitAsync(callers)
	}
	return log.Commit(callers)
}

// collect gives a turn that is ready its replies. A connection whose session has
// Ended must be closed once they are sent.
func (w *worker) collect(turn *turn) {
	turn.conn.noteInputSize()
	turn.replies, turn.collected = w.batch.Replies(turn.first, turn.end), true
	if len(turn.replies) == 0 {
		turn.replies = turn.messages
	} else if len(turn.messages) > 0 {
		turn.replies = append(turn.messages, turn.replies...)
	}
	switch c := turn.conn; {
	case c.Overflowed:
		w.server.config.Log.Warn("closing a client that does not read its replies", "client", c.address)
		turn.fail(errUnsent)
	case c.Ended || turn.malformed == nil:
	case errors.Is(turn.malformed, errCipherEnded):
		c.Ended = true
	case errors.Is(turn.malformed, protocol.ErrHTTP):
		w.server.config.Log.Warn("closing a connection that sent HTTP to the RESP port", "client", c.address)
		c.Ended = true
	default:
		turn.fail(fmt.Errorf("ERR Protocol error: %w", turn.malformed))
	}
	if start := len(w.sealed); turn.conn.cipher != nil {
		w.sealed = turn.conn.cipher.seal(w.sealed, turn.replies)
		turn.replies = w.sealed[start:]
	}
	w.bytesOut += len(turn.replies)
}

func (t *turn) fail(err error) {
	reply := protocol.Writer{Buffer: slices.Clip(t.replies)}
	reply.Error(err.Error())
	t.replies, t.conn.Ended = reply.Buffer, true
}

// reset leaves no pointer to memory that no connection is charged with any more.
func (w *worker) reset() {
	w.server.bytesIn.Add(int64(w.bytesIn))
	w.server.bytesOut.Add(int64(w.bytesOut))
	w.bytesIn, w.bytesOut = 0, 0
	w.batch.Reset()
	clear(w.turns)
	w.done = false
	w.args, w.joined, w.turns = shard.Reuse(w.args), shard.Reuse(w.joined), w.turns[:0]
	w.opened, w.sealed, w.messages = shard.Reuse(w.opened), shard.Reuse(w.sealed), shard.Reuse(w.messages)
	if w.sawLarge {
		w.args, w.sawLarge = nil, false
	}
}

package server

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/server/poll"
)

const (
	// roundSize is how many connections are read before their commands run.
	roundSize = 32
	// inputStagger is a gap between their input buffers, which keeps those from falling into the same sets
	// of the processor's cache.
	inputStagger = 5 * 64
)

// A loop serves many connections from one goroutine. It reads from all that
// are ready, runs their commands as one batch, and writes their replies.
type loop struct {
	server        *Server
	poller        *poll.Poller
	worker        *worker
	input         []byte
	reads, writes []poll.Transfer
	conns         map[poll.Socket]*conn
	// unread are the reads whose input has yet to be given to a worker.
	unread []poll.Transfer
	// unserved are the subscribers whose messages have yet to be given to a worker.
	unserved []*conn
	// waiting are the workers whose batches wait for commits or for other nodes.
	waiting []*worker
	// replying are the exchanges whose replies are about to be written.
	replying []*exchange
	stopping bool
	ended    chan struct{}

	// woken is set from a call of wake until the loop looks for the reason. Further calls skip the system
	// call meanwhile.
	woken atomic.Bool
	// commits counts the commits that the loop has made. committing is the number of the one under way, or
	// 0. See stall_linux.go.
	commits    int64
	committing atomic.Int64

	// The mutex guards the loop's inbox: the fields below, through which other goroutines give it work.
	mutex    sync.Mutex
	newConns []*conn
	// withMessages are the connections whose mailboxes have had messages since the loop last looked.
	withMessages []*conn
	stopped      bool
}

// A loopDriver is the driver of a connection that a loop serves. Its closeGracefully does nothing,
// because a loop that stops closes its own connections.
type loopDriver struct {
	loop   *loop
	socket poll.Socket
}

func (loopDriver) closeGracefully() {}
func (l loopDriver) abort()         { l.socket.Shutdown() }

func (l loopDriver) notifyOfMessages(c *conn) {
	l.loop.mutex.Lock()
	defer l.loop.mutex.Unlock()
	l.loop.withMessages = append(l.loop.withMessages, c)
	l.loop.wake()
}

func newLoop(s *Server) (*loop, error) {
	poller, err := poll.New()
	if err != nil {
		return nil, err
	}
	l := &loop{
		server: s,
		poller: poller,
		input:  make([]byte, roundSize*(readSize+inputStagger)),
		conns:  make(map[poll.Socket]*conn),
		ended:  make(chan struct{}),
	}
	l.takeWorker()
	return l, nil
}

func (l *loop) takeWorker() {
	w := newWorker(l.server)
	if w.loop != l {
		w.loop, w.notify = l, func() { l.notify(w) }
	}
	l.worker = w
}

// notify has the loop look at a waiting worker. Any goroutine may call it.
func (l *loop) notify(w *worker) {
	w.notified.Store(true)
	l.wake()
}

func (l *loop) wake() {
	if !l.woken.Swap(true) {
		l.poller.Wake()
	}
}

// adopt takes a connection over from the net package.
func (l *loop) adopt(c *conn, from net.Conn) error {
	var err error
	if c.socket, err = poll.Detach(from); err != nil {
		return err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.newConns = append(l.newConns, c)
	l.wake()
	return nil
}

func (l *loop) stop() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.stopped = true
	l.wake()
}

func (l *loop) run() {
	go l.serve()
	if l.server.config.Journal != nil {
		l.watchForStalls()
	}
	<-l.ended
}

// serve is the body of the event loop. It returns once the loop has been stopped and no batch is
// waiting.
func (l *loop) serve() {
	for {
		if l.woken.Load() {
			l.woken.Store(false)
			l.takeInbox()
			l.pollWaiting()
			l.receive()
		}
		if l.stopping && len(l.waiting) == 0 {
			break
		}
		for round := range slices.Chunk(l.poller.Wait(), roundSize) {
			l.read(round)
			l.receive()
		}
	}
	for _, c := range l.conns {
		l.closeGracefully(c)
	}
	// A late notify must not write to a descriptor that has gone to another file.
	l.woken.Store(true)
	l.poller.Close()
	close(l.ended)
}

// takeInbox takes over the new connections, and notes which subscribers have messages.
func (l *loop) takeInbox() {
	l.mutex.Lock()
	newConns := l.newConns
	l.newConns, l.stopping = nil, l.stopped
	l.unserved, l.withMessages = l.withMessages, nil
	l.mutex.Unlock()
	for _, c := range newConns {
		c.setDriver(loopDriver{l, c.socket})
		l.conns[c.socket] = c
		if err := l.poller.Add(c.socket); err != nil {
			l.server.config.Log.Warn("cannot serve a connection", "client", c.address, "error", err)
			l.close(c)
		}
	}
}

// runBatch runs the worker's batch, and replies at once if it can. Connections that have to wait are
// not read again until they have their replies.
func (l *loop) runBatch() {
	if len(l.worker.exchanges) > 0 {
		l.worker.execute()
		l.commit()
	}
}

// commit commits a batch whose calls have run, and sends the replies that are ready.
func (l *loop) commit() {
	w := l.worker
	done := w.observeIfDone(w.batch.CommitThrough(l.commitTo))
	l.collect(w, done)
	if !done {
		l.setWaiting(w)
		w.batch.Watch(w.notify)
	}
	l.reply()
	if done {
		w.reset()
	}
}

// setWaiting keeps a worker whose batch has to wait, and gives the loop another.
func (l *loop) setWaiting(w *worker) {
	for i := range w.exchanges {
		if exchange := &w.exchanges[i]; !exchange.collected {
			exchange.conn.awaitingReplies = true
		}
	}
	l.waiting = append(l.waiting, w)
	l.takeWorker()
}

// pollWaiting replies to the connections whose waits have ended.
func (l *loop) pollWaiting() {
	for _, w := range l.waiting {
		if w.notified.Load() && w.notified.Swap(false) {
			w.done = w.poll()
			l.collect(w, w.done)
		}
	}
	l.reply()
	l.waiting = slices.DeleteFunc(l.waiting, func(w *worker) bool {
		done := w.done
		if done {
			w.reset()
			l.server.idleWorkers.Put(w)
		}
		return done
	})
}

// collect queues the replies of a worker's exchanges that are ready. If all is set, the whole batch is
// known to be ready.
func (l *loop) collect(w *worker, all bool) {
	for i := range w.exchanges {
		exchange := &w.exchanges[i]
		if exchange.collected || !all && !w.batch.Ready(exchange.first, exchange.end) {
			continue
		}
		c := exchange.conn
		if c.unwatched && l.watchAgain(c) != nil {
			c.Ended = true
		}
		if c.awaitingReplies && c.mailbox.hasMessages.Load() {
			// The loop skipped this connection's messages while it was waiting.
			c.notifyOfMessages()
		}
		c.awaitingReplies, c.unwatched = false, false
		w.collect(exchange)
		l.replying = append(l.replying, exchange)
	}
}

// watchAgain resumes watching the socket of a connection whose wait has ended.
func (l *loop) watchAgain(c *conn) error {
	if err := l.poller.Add(c.socket); err != nil || c.backlog.len() == 0 {
		return err
	}
	return l.poller.WatchWrites(c.socket, true)
}

// read sends backlogs to the sockets that have room again, and reads from those that have input.
func (l *loop) read(events []poll.Event) {
	reads := l.reads[:0]
	for i, event := range events {
		c := l.conns[event.Socket()]
		if c.awaitingReplies || l.stopping {
			c.unwatched = true
			l.poller.Remove(c.socket)
			continue
		}
		if event.Writable() && !l.drain(c) {
			continue
		}
		if !event.Readable() {
			continue
		}
		reads = append(reads, poll.Transfer{Socket: event.Socket(), Data: l.input[i*(readSize+inputStagger):][:readSize]})
	}
	l.poller.Read(reads)
	l.reads, l.unread = reads, reads
}

// receive gives the worker the messages and the input that have arrived, and runs its batch.
func (l *loop) receive() {
	for len(l.unserved) > 0 {
		c := l.unserved[0]
		l.unserved[0], l.unserved = nil, l.unserved[1:]
		if l.conns[c.socket] != c || c.awaitingReplies || !c.mailbox.hasMessages.Load() {
			continue
		}
		// The connection may be in this list twice, and a batch may have only one exchange with it.
		c.awaitingReplies = true
		l.worker.receive(c, nil)
		if l.worker.isFull() {
			l.runBatch()
		}
	}
	for len(l.unread) > 0 {
		read := &l.unread[0]
		l.unread = l.unread[1:]
		switch c := l.conns[read.Socket]; {
		case read.Count > 0:
			l.worker.receive(c, read.Data[:read.Count])
			if l.worker.isFull() {
				l.runBatch()
			}
		case read.Err == nil:
		case c.backlog.len() == 0:
			l.close(c)
		default:
			l.closeGracefully(c)
		}
	}
	l.runBatch()
}

// reply writes the replies that have been collected.
func (l *loop) reply() {
	for exchanges := range slices.Chunk(l.replying, poll.MaxTransfers) {
		l.write(exchanges)
	}
	clear(l.replying)
	l.replying = l.replying[:0]
}

func (l *loop) write(exchanges []*exchange) {
	writes := l.writes[:0]
	for _, exchange := range exchanges {
		if exchange.canWrite() {
			writes = append(writes, poll.Transfer{Socket: exchange.conn.socket, Data: exchange.replies})
		}
	}
	l.poller.Write(writes)
	l.writes = writes
	for i := range exchanges {
		c, unsent := exchanges[i].conn, exchanges[i].replies
		if exchanges[i].canWrite() {
			write := &writes[0]
			writes, unsent = writes[1:], unsent[write.Count:]
			if write.Err != nil || len(unsent) > 0 && l.poller.WatchWrites(c.socket, true) != nil {
				l.close(c)
				continue
			}
		}
		if !c.charge(len(unsent)) {
			l.close(c)
			continue
		}
		if len(unsent) > 0 {
			c.backlog.push(unsent)
		}
		if c.Ended {
			l.closeGracefully(c)
		}
	}
	clear(l.writes)
}

// canWrite reports whether there are replies that need not queue behind others.
func (e *exchange) canWrite() bool { return len(e.replies) > 0 && e.conn.backlog.len() == 0 }

// drain sends some of the backlog. It reports false if it had to close the connection.
func (l *loop) drain(c *conn) bool {
	// One connection's backlog must not keep the others waiting.
	const maxWrites = 16
	for range maxWrites {
		write := [1]poll.Transfer{{Socket: c.socket, Data: c.backlog.front()}}
		l.poller.Write(write[:])
		c.backlog.advance(write[0].Count)
		if write[0].Err != nil || c.backlog.len() == 0 && l.poller.WatchWrites(c.socket, false) != nil {
			l.close(c)
			return false
		}
		if write[0].Count < len(write[0].Data) || c.backlog.len() == 0 {
			break
		}
	}
	c.charge(0)
	return true
}

// detach has the loop stop serving a connection, and leaves its socket open.
func (l *loop) detach(c *conn) {
	c.setDriver(nil)
	l.poller.Remove(c.socket)
	delete(l.conns, c.socket)
}

func (l *loop) close(c *conn) {
	l.detach(c)
	if c.isKilled() {
		c.socket.ResetOnClose()
	}
	c.socket.Close()
	l.server.clients.remove(c)
}

// closeGracefully hands a connection to a stream, because sending its last replies takes waiting.
func (l *loop) closeGracefully(c *conn) {
	l.detach(c)
	socket, err := c.socket.Attach()
	if err != nil {
		l.server.clients.remove(c)
		return
	}
	c.Ended = true
	go newStream(l.server, c, socket).serve()
}

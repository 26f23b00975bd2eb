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
	// inputStagger keeps their input from falling into the same cache sets.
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
	// replying are the turns whose replies are about to be written.
	replying []*turn
	stopping bool
	ended    chan struct{}

	// woken is set from a Wake until the loop looks why, and spares further ones.
	woken atomic.Bool
	// commits counts those that the loop has made, and committing is the number of the one under way, or 0. See stall_linux.go.
	commits    int64
	committing atomic.Int64

	mutex    sync.Mutex
	arrivals []*conn
	// alerted are the connections whose mailboxes have had messages since the loop last looked.
	alerted []*conn
	stopped bool
}

// loopLink needs no dismiss: a loop that stops dismisses its own connections.
type loopLink struct {
	loop   *loop
	socket poll.Socket
}

func (loopLink) dismiss() {}
func (l loopLink) sever() { l.socket.Shutdown() }

func (l loopLink) alert(c *conn) {
	l.loop.mutex.Lock()
	defer l.loop.mutex.Unlock()
	l.loop.alerted = append(l.loop.alerted, c)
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
	w.hasNews.Store(true)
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
	l.arrivals = append(l.arrivals, c)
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

// serve is the loop itself.
func (l *loop) serve() {
	for {
		if l.woken.Load() {
			l.woken.Store(false)
			l.welcome()
			l.resume()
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
		l.dismiss(c)
	}
	// A late notify must not write to a descriptor that has gone to another file.
	l.woken.Store(true)
	l.poller.Close()
	close(l.ended)
}

func (l *loop) welcome() {
	l.mutex.Lock()
	arrivals := l.arrivals
	l.arrivals, l.stopping = nil, l.stopped
	l.unserved, l.alerted = l.alerted, nil
	l.mutex.Unlock()
	for _, c := range arrivals {
		c.setLink(loopLink{l, c.socket})
		l.conns[c.socket] = c
		if err := l.poller.Add(c.socket); err != nil {
			l.server.config.Log.Warn("cannot serve a connection", "client", c.address, "error", err)
			l.close(c)
		}
	}
}

// start runs the worker's batch, and replies at once if it can. Otherwise the
// connections that have to wait are not read until they have their replies.
func (l *loop) start() {
	if len(l.worker.turns) > 0 {
		l.worker.execute()
		l.commit()
	}
}

// commit is the part of start that follows the calls.
func (l *loop) commit() {
	w := l.worker
	done := w.observeIf(w.batch.CommitThrough(l.commitTo))
	l.collect(w, done)
	if !done {
		l.park(w)
		w.batch.Watch(w.notify)
	}
	if l.reply(); done {
		w.reset()
	}
}

// park sets a worker aside while its batch waits.
func (l *loop) park(w *worker) {
	for i := range w.turns {
		if turn := &w.turns[i]; !turn.collected {
			turn.conn.busy = true
		}
	}
	l.waiting = append(l.waiting, w)
	l.takeWorker()
}

// resume replies to the connections whose waits have ended.
func (l *loop) resume() {
	for _, w := range l.waiting {
		if w.hasNews.Load() && w.hasNews.Swap(false) {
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

// collect queues the replies of those of a worker's turns that are ready, or of all.
func (l *loop) collect(w *worker, all bool) {
	for i := range w.turns {
		turn := &w.turns[i]
		if turn.collected || !all && !w.batch.Ready(turn.first, turn.end) {
			continue
		}
		c := turn.conn
		if c.parked && (l.poller.Add(c.socket) != nil || c.backlog.len() > 0 && l.poller.WatchWrites(c.socket, true) != nil) {
			c.Ended = true
		}
		if c.busy && c.mailbox.hasMail.Load() {
			// The loop passed over its last alert.
			c.alert()
		}
		c.busy, c.parked = false, false
		w.collect(turn)
		l.replying = append(l.replying, turn)
	}
}

func (l *loop) read(events []poll.Event) {
	reads := l.reads[:0]
	for i, event := range events {
		c := l.conns[event.Socket()]
		if c.busy || l.stopping {
			c.parked = true
			l.poller.Remove(c.socket)
			continue
		}
		if event.Writable() && !l.drain(c) || !event.Readable() {
			continue
		}
		reads = append(reads, poll.Transfer{Socket: event.Socket(), Data: l.input[i*(readSize+inputStagger):][:readSize]})
	}
	l.poller.Read(reads)
	l.reads, l.unread = reads, reads
}

// receive sends the messages and runs the calls that have come.
func (l *loop) receive() {
	for len(l.unserved) > 0 {
		c := l.unserved[0]
		l.unserved[0], l.unserved = nil, l.unserved[1:]
		if l.conns[c.socket] != c || c.busy || !c.mailbox.hasMail.Load() {
			continue
		}
		// Its next alert may be in this list already, and a worker may have only one turn of a connection.
		c.busy = true
		if l.worker.receive(c, nil); l.worker.isFull() {
			l.start()
		}
	}
	for len(l.unread) > 0 {
		read := &l.unread[0]
		l.unread = l.unread[1:]
		switch c := l.conns[read.Socket]; {
		case read.Count > 0:
			if l.worker.receive(c, read.Data[:read.Count]); l.worker.isFull() {
				l.start()
			}
		case read.Err == nil:
		case c.backlog.len() == 0:
			l.close(c)
		default:
			l.dismiss(c)
		}
	}
	l.start()
}

// reply writes the replies that have been collected.
func (l *loop) reply() {
	for turns := range slices.Chunk(l.replying, poll.MaxTransfers) {
		l.write(turns)
	}
	clear(l.replying)
	l.replying = l.replying[:0]
}

func (l *loop) write(turns []*turn) {
	writes := l.writes[:0]
	for _, turn := range turns {
		if turn.canWrite() {
			writes = append(writes, poll.Transfer{Socket: turn.conn.socket, Data: turn.replies})
		}
	}
	l.poller.Write(writes)
	l.writes = writes
	for i := range turns {
		c, unsent := turns[i].conn, turns[i].replies
		if turns[i].canWrite() {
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
			l.dismiss(c)
		}
	}
	clear(l.writes)
}

// canWrite reports whether there are replies that need not queue behind others.
func (t *turn) canWrite() bool { return len(t.replies) > 0 && t.conn.backlog.len() == 0 }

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

func (l *loop) forget(c *conn) {
	c.setLink(nil)
	l.poller.Remove(c.socket)
	delete(l.conns, c.socket)
}

func (l *loop) close(c *conn) {
	l.forget(c)
	if c.isKilled() {
		c.socket.ResetOnClose()
	}
	c.socket.Close()
	l.server.clients.remove(c)
}

// dismiss leaves the orderly close to a stream, since that takes waiting.
func (l *loop) dismiss(c *conn) {
	l.forget(c)
	socket, err := c.socket.Attach()
	if err != nil {
		l.server.clients.remove(c)
		return
	}
	c.Ended = true
	go newStream(l.server, c, socket).serve()
}

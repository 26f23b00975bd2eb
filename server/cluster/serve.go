package cluster

import (
	"bufio"
	"net"
	"sync"

	"github.com/sluicedb/sluice/internal/wakeup"
)

// An inboundConn is a connection on which another node sends messages. They are run in
// the order in which they come, and answered in that in which they are committed.
type inboundConn struct {
	conn net.Conn
	wake wakeup.Signal

	mutex sync.Mutex
	ready []*forwardedBatch
}

func (r *Router) serve(conn net.Conn) {
	g := &inboundConn{conn: conn, wake: wakeup.NewSignal()}
	// unanswered keeps the writer going until each forwardedBatch has given back its memory.
	var unanswered sync.WaitGroup
	go r.writeAnswers(g, &unanswered)
	for input := bufio.NewReaderSize(conn, readBufferSize); ; {
		id, body, err := readEnvelope(input)
		if err != nil {
			break
		}
		a, err := r.run(body)
		if err != nil {
			break
		}
		a.id = id
		unanswered.Add(1)
		a.ticket.Then(func() {
			g.mutex.Lock()
			defer g.mutex.Unlock()
			g.ready = append(g.ready, a)
			g.wake.Send()
		})
	}
	_ = conn.Close()
	unanswered.Wait()
	close(g.wake)
}

func (r *Router) writeAnswers(g *inboundConn, unanswered *sync.WaitGroup) {
	var taken []*forwardedBatch
	var output []byte
	for range g.wake {
		g.mutex.Lock()
		taken, g.ready = g.ready, taken[:0]
		g.mutex.Unlock()
		for _, a := range taken {
			output = appendEnvelope(output, a.id, func(data []byte) []byte { return r.answer(data, a) })
			unanswered.Done()
		}
		clear(taken)
		var err error
		if output, err = flush(g.conn, output); err != nil {
			_ = g.conn.Close()
		}
	}
}

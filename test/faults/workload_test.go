package faults

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
	"github.com/sluicedb/sluice/test/history"
)

const (
	clientsPerNode = 3
	callsPerKeySet = 150
	clientPause    = 4 * time.Millisecond
)

// A workload is clients that call the nodes and keep a history of the replies.
type workload struct {
	cluster cluster
	seed    uint64
	began   time.Time
	calls   atomic.Int64

	ctx     context.Context
	stop    context.CancelFunc
	clients sync.WaitGroup

	mutex   sync.Mutex
	history []porcupine.Operation
	// failures has a line for each call that got no proper reply.
	failures []string
}

func (c cluster) startWorkload(seed uint64, nodes ...*harness.Node) *workload {
	w := &workload{cluster: c, seed: seed, began: time.Now()}
	w.ctx, w.stop = context.WithCancel(c.t.Context())
	c.t.Cleanup(w.clients.Wait)
	for _, n := range nodes {
		w.addClients(n)
	}
	return w
}

func (w *workload) addClients(n *harness.Node) {
	address := n.Address
	for i := range uint64(clientsPerNode) {
		random := rand.New(rand.NewPCG(w.seed, uint64(n.Name[0])*clientsPerNode+i))
		w.clients.Go(func() {
			for ; w.ctx.Err() == nil; time.Sleep(10 * clientPause) {
				if conn, err := net.Dial("tcp", address); err == nil {
					w.use(conn, random)
				}
			}
		})
	}
}

func (w *workload) use(conn net.Conn, random *rand.Rand) {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(w.cluster.t.Context(), func() { _ = conn.Close() })()
	for input := bufio.NewReader(conn); w.ctx.Err() == nil; time.Sleep(clientPause) {
		c, began := history.Choose(w.calls.Add(1), callsPerKeySet, random), w.now()
		_ = conn.SetDeadline(time.Now().Add(harness.Patience))
		_, _ = io.WriteString(conn, harness.Encode(c.Args()...))
		reply, err := harness.ReadReply(input)
		w.note(c, began, reply, err)
		if err != nil {
			return
		}
	}
}

func (w *workload) now() int64 { return time.Since(w.began).Microseconds() }

// note adds a call to the history, unless it failed in a way that cannot have changed anything.
func (w *workload) note(c history.Call, began int64, reply harness.Reply, err error) {
	ended, seen := w.now(), history.OutcomeOf(reply)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if err != nil || reply.Kind == harness.Error {
		w.failures = append(w.failures, fmt.Sprint(c.Args(), " ", reply, " ", err))
		assert.True(w.cluster.t, err != nil || isUndecided(reply), "%v gave %v", c.Args(), reply)
		seen.Unknown = true
		if c.Reads() || isError(reply, "TRYAGAIN") {
			return
		}
	}
	w.history = append(w.history, history.Operation(c, seen, began, ended))
}

func (w *workload) soFar() []porcupine.Operation {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.history
}

// awaitProgress returns once the history has grown by so many calls.
func (w *workload) awaitProgress(calls int) {
	w.cluster.t.Helper()
	target := len(w.soFar()) + calls
	harness.Eventually(w.cluster.t, "clients get replies", func() bool { return len(w.soFar()) >= target })
}

// finish stops the clients, reads every key once more, and checks the history.
func (w *workload) finish() (violation string) {
	w.stop()
	w.clients.Wait()
	reads := history.LastReads(w.calls.Load(), callsPerKeySet)
	for some := range slices.Chunk(reads, len(reads)/16+1) {
		w.readAll(some)
	}
	w.cluster.t.Logf("%d calls in the history; %d got an error or lost their connection", len(w.history), len(w.failures))
	return history.Check(w.history)
}

func (w *workload) readAll(reads []history.Call) {
	client := w.cluster.Running()[0].Dial(w.cluster.t)
	defer client.Close()
	commands := make([][]string, len(reads))
	for i, read := range reads {
		commands[i] = read.Args()
	}
	began := w.now()
	var replies []harness.Reply
	harness.Eventually(w.cluster.t, "all keys can be read", func() bool {
		replies = client.Pipeline(commands...)
		return !slices.ContainsFunc(replies, func(r harness.Reply) bool { return r.Kind == harness.Error })
	})
	for i, read := range reads {
		w.note(read, began, replies[i], nil)
	}
}

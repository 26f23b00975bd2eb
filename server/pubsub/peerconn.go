package pubsub

import (
	"context"
	"encoding/gob"
	"net"
	"sync"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/internal/wakeup"
)

// redialPause keeps a peer that is down from being dialled for every message.
const redialPause = 50 * time.Millisecond

// A subscriberCount says how many subscribers a topic now has on the sending node.
type subscriberCount struct {
	Topic       command.Topic
	Subscribers int
}

// An update is what one broker sends to another at a time. If it has messages, the other answers with
// the number of the last one.
type update struct {
	// Sender is the ID of the sender's relay, and Sent is the time since that started.
	Sender   uint64
	Sent     time.Duration
	Counts   []subscriberCount
	Messages []relayedMessage
}

// A peerConn is one connection on which updates go to a peer. Once it has failed, a new peerConn takes
// its place and its backlog.
type peerConn struct {
	ctx     context.Context
	fail    context.CancelFunc
	wake    wakeup.Signal
	backlog *backlog

	mutex      sync.Mutex
	counts     []subscriberCount
	countBytes int
}

// dial returns a peerConn that connects in the background, and sends counts first. failed is the one
// that it replaces, or nil.
func (r *relay) dial(id string, failed *peerConn, counts []subscriberCount) *peerConn {
	c := &peerConn{wake: wakeup.NewSignal(), backlog: new(backlog), counts: counts}
	c.ctx, c.fail = context.WithCancel(context.Background())
	if failed != nil {
		c.backlog = failed.backlog
	}
	go func() {
		defer c.fail()
		if failed != nil {
			time.Sleep(redialPause)
		}
		if conn, err := r.cluster.DialBroker(c.ctx, id); err == nil {
			context.AfterFunc(c.ctx, func() { _ = conn.Close() })
			go c.readConfirmations(conn)
			c.sendUpdates(conn, r)
		}
	}()
	return c
}

func (c *peerConn) hasFailed() bool { return c.ctx.Err() != nil }

func (c *peerConn) queueCount(count subscriberCount) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	// The connection that replaces this one starts with only the present counts.
	if c.countBytes > maxBacklogBytes {
		c.fail()
		return
	}
	c.counts = append(c.counts, count)
	c.countBytes += itemCost + len(count.Topic.Name)
	c.wake.Send()
}

func (c *peerConn) takeCounts() (counts []subscriberCount) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	counts, c.counts, c.countBytes = c.counts, nil, 0
	return counts
}

func (c *peerConn) readConfirmations(conn net.Conn) {
	defer c.fail()
	var number uint64
	for decoder := gob.NewDecoder(conn); decoder.Decode(&number) == nil; {
		c.backlog.confirm(number)
	}
}

func (c *peerConn) sendUpdates(conn net.Conn, r *relay) {
	var lastSent uint64
	for encoder := gob.NewEncoder(conn); ; {
		next := update{Sender: r.id, Counts: c.takeCounts(), Messages: c.backlog.after(lastSent), Sent: r.uptime()}
		if encoder.Encode(next) != nil {
			return
		}
		if count := len(next.Messages); count > 0 {
			lastSent = next.Messages[count-1].Number
		}
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			return
		}
	}
}

package pubsub

import (
	"context"
	"encoding/gob"
	"io"
	"sync"
	"time"

	"github.com/sluicedb/sluice/internal/wakeup"
)

const (
	// maxQueuedBytes bounds what waits for one peer. A peer that falls further behind misses those messages.
	maxQueuedBytes = 128 << 20
	// updateCost is the memory of an update beyond its name and its payload.
	updateCost = 64
	// redialPause keeps a peer that is down from being dialled for every message.
	redialPause = 50 * time.Millisecond
)

// A peerConn is one connection on which updates go to a peer, in order. Once it has failed it drops
// them, and a new peerConn takes its place.
type peerConn struct {
	ctx  context.Context
	fail context.CancelFunc
	wake wakeup.Signal

	mutex       sync.Mutex
	queue       []update
	queuedBytes int
}

// dialPeer returns a peerConn that connects in the background, and sends counts as its first updates.
func dialPeer(cluster Cluster, id string, isRetry bool, counts []update) *peerConn {
	c := &peerConn{wake: wakeup.NewSignal(), queue: counts}
	c.ctx, c.fail = context.WithCancel(context.Background())
	go func() {
		if isRetry {
			time.Sleep(redialPause)
		}
		c.run(cluster, id)
		c.fail()
		c.take()
	}()
	return c
}

func (c *peerConn) hasFailed() bool { return c.ctx.Err() != nil }

func (c *peerConn) enqueue(updates []update) {
	if len(updates) == 0 {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.queuedBytes > maxQueuedBytes {
		c.fail()
		return
	}
	for _, u := range updates {
		c.queuedBytes += updateCost + len(u.Topic.Name) + len(u.Payload)
	}
	c.queue = append(c.queue, updates...)
	c.wake.Send()
}

func (c *peerConn) take() (updates []update) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	updates, c.queue, c.queuedBytes = c.queue, nil, 0
	return updates
}

func (c *peerConn) run(cluster Cluster, id string) {
	conn, err := cluster.DialBroker(c.ctx, id)
	if err != nil {
		return
	}
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	go func() {
		// The peer never sends anything, so this returns only when it has gone. The connection is then
		// replaced before a message is lost on it.
		_, _ = io.Copy(io.Discard, conn)
		c.fail()
	}()
	for encoder := gob.NewEncoder(conn); encoder.Encode(c.take()) == nil; {
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			return
		}
	}
}

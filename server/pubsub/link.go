package pubsub

import (
	"context"
	"encoding/gob"
	"io"
	"sync"
	"time"
)

const (
	// maxQueuedBytes bounds what waits for one peer. A peer that falls further behind misses those messages.
	maxQueuedBytes = 128 << 20
	// updateCost is the memory of an update beyond its name and its payload.
	updateCost = 64
	// redialPause keeps a peer that is down from being dialled for every message.
	redialPause = 50 * time.Millisecond
)

// A link is one connection on which updates go to a peer, in order. Once it has
// failed it drops them, and a new link takes its place.
type link struct {
	open context.Context
	fail context.CancelFunc
	wake chan struct{}

	mutex  sync.Mutex
	queue  []update
	queued int
}

// startLink returns a link whose first updates are counts.
func startLink(cluster Cluster, id string, isRetry bool, counts []update) *link {
	l := &link{wake: make(chan struct{}, 1), queue: counts}
	l.open, l.fail = context.WithCancel(context.Background())
	go func() {
		if isRetry {
			time.Sleep(redialPause)
		}
		l.run(cluster, id)
		l.fail()
		l.take()
	}()
	return l
}

func (l *link) hasFailed() bool { return l.open.Err() != nil }

func (l *link) enqueue(updates []update) {
	if len(updates) == 0 {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.queued > maxQueuedBytes {
		l.fail()
		return
	}
	for _, u := range updates {
		l.queued += updateCost + len(u.Topic.Name) + len(u.Payload)
	}
	l.queue = append(l.queue, updates...)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) take() (updates []update) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	updates, l.queue, l.queued = l.queue, nil, 0
	return updates
}

func (l *link) run(cluster Cluster, id string) {
	conn, err := cluster.DialBroker(l.open, id)
	if err != nil {
		return
	}
	context.AfterFunc(l.open, func() { _ = conn.Close() })
	go func() {
		// The peer sends nothing, so this returns when it has gone, and before a message is lost on it.
		_, _ = io.Copy(io.Discard, conn)
		l.fail()
	}()
	for encoder := gob.NewEncoder(conn); encoder.Encode(l.take()) == nil; {
		select {
		case <-l.wake:
		case <-l.open.Done():
			return
		}
	}
}

package pubsub

import (
	"context"
	"encoding/gob"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/engine/command"
)

// A Cluster is a node's way to the brokers of the others.
type Cluster interface {
	// Peers returns the IDs of the other members.
	Peers() []string
	// DialBroker opens a connection that the peer gives to its broker's Serve.
	DialBroker(ctx context.Context, id string) (net.Conn, error)
}

func (a *audience) count() subscriberCount { return subscriberCount{a.topic, len(a.local)} }

// A relay keeps a connection to each peer, which it opens when there is first something to send. It
// numbers its messages and keeps them until they are confirmed, so a connection that breaks neither
// loses nor repeats one.
type relay struct {
	cluster Cluster
	// id is random, so a node that restarts counts as another sender.
	id      uint64
	started time.Time

	mutex      sync.Mutex
	conns      map[string]*peerConn
	lastNumber uint64

	// received has the number of the last message from each sender. receiving guards it, and is held
	// while messages are delivered, since a sender's old connection may overlap with its new one.
	receiving sync.Mutex
	received  map[uint64]uint64
}

func (r *relay) uptime() time.Duration { return time.Since(r.started) }

// connectPeers gives each other node a connection that has not failed. The broker's mutex must be held,
// so that counts leave in the order in which they changed, and the relay's too.
func (b *Broker) connectPeers() {
	r := &b.relay
	peers := r.cluster.Peers()
	maps.DeleteFunc(r.conns, func(id string, _ *peerConn) bool { return !slices.Contains(peers, id) })
	for _, id := range peers {
		if c := r.conns[id]; c == nil || c.hasFailed() {
			// The peer forgets a connection's counts when it ends, so a new one starts with all of them.
			r.conns[id] = r.dial(id, c, b.localCounts())
		}
	}
}

// relayCount tells every other node of a changed count. The broker's mutex must be held.
func (b *Broker) relayCount(count subscriberCount) {
	r := &b.relay
	if r.cluster == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	b.connectPeers()
	for _, c := range r.conns {
		c.queueCount(count)
	}
}

// relayMessages sends messages to every other node. The broker's mutex must be held.
func (b *Broker) relayMessages(messages []*command.Message) {
	r := &b.relay
	if r.cluster == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	relayed, now := make([]relayedMessage, len(messages)), r.uptime()
	for i, message := range messages {
		r.lastNumber++
		relayed[i] = relayedMessage{r.lastNumber, message.Channel, message.Payload, now}
	}
	b.connectPeers()
	for _, c := range r.conns {
		c.backlog.add(relayed)
		c.wake.Send()
	}
}

func (b *Broker) localCounts() (counts []subscriberCount) {
	for a := range b.allAudiences {
		if len(a.local) > 0 {
			counts = append(counts, a.count())
		}
	}
	return counts
}

// Upkeep is to be called a few times a second on a cluster's node. It replaces connections that have
// failed, if the peers have yet to get messages or to hear of this node's subscribers.
func (b *Broker) Upkeep() {
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	r := &b.relay
	r.mutex.Lock()
	defer r.mutex.Unlock()
	isNeeded := len(b.channels)+len(b.patterns) > 0
	for _, c := range r.conns {
		if c.backlog.expire(r.uptime()) {
			isNeeded = true
		}
	}
	if isNeeded {
		b.connectPeers()
	}
}

// Serve takes in what another node's broker sends, until the connection ends.
func (b *Broker) Serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	counts := make(map[command.Topic]int)
	setCount := func(topic command.Topic, count int) {
		b.editAudience(topic, func(a *audience) { a.remote += count - counts[topic] })
		counts[topic] = count
		if count == 0 {
			delete(counts, topic)
		}
	}
	for decoder, encoder := gob.NewDecoder(conn), gob.NewEncoder(conn); ; {
		var next update
		if decoder.Decode(&next) != nil {
			break
		}
		for _, count := range next.Counts {
			setCount(count.Topic, count.Subscribers)
		}
		if len(next.Messages) > 0 && encoder.Encode(b.receive(next)) != nil {
			break
		}
	}
	for topic := range counts {
		setCount(topic, 0)
	}
}

// receive delivers the messages of an update that are new, and returns the number to confirm.
func (b *Broker) receive(next update) (last uint64) {
	r := &b.relay
	r.receiving.Lock()
	defer r.receiving.Unlock()
	last = r.received[next.Sender]
	arrived := time.Now()
	for _, message := range next.Messages {
		if message.Number > last {
			// A client that has subscribed since may already have got the message, from another node or
			// from this one before a restart.
			age := next.Sent - message.Published
			b.publishHereAsOf(message.Channel, message.Payload, arrived.Add(-age))
		}
		last = max(last, message.Number)
	}
	r.received[next.Sender] = last
	return last
}

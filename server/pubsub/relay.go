package pubsub

import (
	"context"
	"encoding/gob"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/sluicedb/sluice/engine/command"
)

// A Cluster is a node's way to the brokers of the others.
type Cluster interface {
	// Peers returns the IDs of the other members.
	Peers() []string
	// DialBroker opens a connection that the peer gives to its broker's Serve.
	DialBroker(ctx context.Context, id string) (net.Conn, error)
}

// An update is what one broker tells another: a message on the topic's channel,
// or else how many subscribers the topic now has on the sending node.
type update struct {
	Topic       command.Topic
	IsMessage   bool
	Payload     string
	Subscribers int
}

func (a *audience) count() update { return update{Topic: a.topic, Subscribers: len(a.local)} }

// A relay keeps a connection to each peer, which it opens when there is first something to send.
type relay struct {
	cluster Cluster
	mutex   sync.Mutex
	conns   map[string]*peerConn
}

// sendToPeers queues updates for every other node. The broker's mutex must be held, so that counts
// leave in the order in which they changed.
func (b *Broker) sendToPeers(updates ...update) {
	r := &b.relay
	if r.cluster == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	peers := r.cluster.Peers()
	maps.DeleteFunc(r.conns, func(id string, _ *peerConn) bool { return !slices.Contains(peers, id) })
	for _, id := range peers {
		if c := r.conns[id]; c == nil || c.hasFailed() {
			// The peer forgets a connection's counts when it ends, so a new one starts with all of them.
			r.conns[id] = dialPeer(r.cluster, id, c != nil, b.localCounts())
		}
		r.conns[id].enqueue(updates)
	}
}

func (b *Broker) localCounts() (counts []update) {
	for a := range b.allAudiences {
		if len(a.local) > 0 {
			counts = append(counts, a.count())
		}
	}
	return counts
}

// Upkeep is to be called a few times a second. It tells the peers that have
// joined or restarted of this node's subscribers.
func (b *Broker) Upkeep() {
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	if len(b.channels)+len(b.patterns) > 0 {
		b.sendToPeers()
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
	for decoder := gob.NewDecoder(conn); ; {
		var updates []update
		if decoder.Decode(&updates) != nil {
			break
		}
		for _, u := range updates {
			if u.IsMessage {
				b.PublishHere(u.Topic.Name, u.Payload)
			} else {
				setCount(u.Topic, u.Subscribers)
			}
		}
	}
	for topic := range counts {
		setCount(topic, 0)
	}
}

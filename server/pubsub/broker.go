// Package pubsub takes published messages to their subscribers.
//
// Each node has one Broker. A message is published on the node that ran its call,
// which hands it to its own subscribers and relays it to every other node. Nodes
// also tell each other how many subscribers they have. Those counts serve only
// the replies of PUBLISH and PUBSUB, so a count that is late loses no message.
//
// A message is kept only until the other nodes have confirmed it. As in Redis, it arrives at most once,
// and only at those who were subscribed when it was published.
package pubsub

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/glob"
)

// A Broker is a command.Broker.
type Broker struct {
	relay    relay
	sequence atomic.Uint64

	mutex              sync.RWMutex
	channels, patterns map[string]*audience
}

// An audience is the subscribers of one topic.
type audience struct {
	topic command.Topic
	// pattern is nil for a channel.
	pattern *glob.Pattern
	// local has the subscribers on this node.
	local map[command.Subscriber]subscription
	// remote counts the subscribers on other nodes.
	remote int
}

// A subscription says which messages are too old for its subscriber.
type subscription struct {
	// lastSequence is that of the last message that this node had numbered when the subscription began.
	lastSequence uint64
	// began is for messages from other nodes, which get their sequence numbers only as they arrive.
	began time.Time
}

func (a *audience) size() int { return len(a.local) + a.remote }

// NewBroker returns a broker with no subscribers. cluster is nil on a lone node.
func NewBroker(cluster Cluster) *Broker {
	return &Broker{
		relay: relay{
			cluster: cluster, id: rand.Uint64(), started: time.Now(),
			conns: make(map[string]*peerConn), received: make(map[uint64]uint64),
		},
		channels: make(map[string]*audience), patterns: make(map[string]*audience),
	}
}

func (b *Broker) audiencesOfKind(topic command.Topic) map[string]*audience {
	if topic.IsPattern {
		return b.patterns
	}
	return b.channels
}

// editAudience edits the audience of a topic, which is kept only while it has subscribers.
func (b *Broker) editAudience(topic command.Topic, edit func(*audience)) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	audiences := b.audiencesOfKind(topic)
	a := audiences[topic.Name]
	if a == nil {
		a = &audience{topic: topic, local: make(map[command.Subscriber]subscription)}
		audiences[topic.Name] = a
		if topic.IsPattern {
			a.pattern, _ = glob.Compile([]byte(topic.Name)) // PSUBSCRIBE has checked its length
		}
	}
	edit(a)
	if a.size() == 0 {
		delete(audiences, topic.Name)
	}
}

// Subscribe is part of command.Broker.
func (b *Broker) Subscribe(subscriber command.Subscriber, topic command.Topic) {
	b.editAudience(topic, func(a *audience) {
		a.local[subscriber] = subscription{b.sequence.Load(), time.Now()}
		b.relayCount(a.count())
	})
}

// Unsubscribe is part of command.Broker.
func (b *Broker) Unsubscribe(subscriber command.Subscriber, topic command.Topic) {
	b.editAudience(topic, func(a *audience) {
		delete(a.local, subscriber)
		b.relayCount(a.count())
	})
}

// forEachAudience calls do for each audience that wants the messages of a channel. It returns an
// estimate of the work that matching the patterns took. The mutex must be held.
func (b *Broker) forEachAudience(channel string, do func(*audience)) (work int) {
	if a := b.channels[channel]; a != nil {
		do(a)
	}
	const patternWork = 128
	name := []byte(channel)
	for _, a := range b.patterns {
		work += patternWork + len(name)*a.pattern.Passes()
		if a.pattern.Match(name) {
			do(a)
		}
	}
	return work
}

// NewMessage is part of command.Broker.
func (b *Broker) NewMessage(channel, payload string) (message *command.Message, receivers, work int) {
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	work = b.forEachAudience(channel, func(a *audience) { receivers += a.size() })
	return &command.Message{Channel: channel, Payload: payload, Sequence: b.sequence.Add(1)}, receivers, work
}

// Publish is part of command.Broker.
func (b *Broker) Publish(messages []*command.Message) {
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	now := time.Now()
	for _, message := range messages {
		b.deliver(message, now)
	}
	b.relayMessages(messages)
}

// PublishHere sends a message at once, and only to the subscribers of this node.
func (b *Broker) PublishHere(channel, payload string) {
	b.publishHereAsOf(channel, payload, time.Now())
}

// publishHereAsOf is PublishHere for a message that was published at an earlier time.
func (b *Broker) publishHereAsOf(channel, payload string, published time.Time) {
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	b.deliver(&command.Message{Channel: channel, Payload: payload, Sequence: b.sequence.Add(1)}, published)
}

func (b *Broker) deliver(message *command.Message, published time.Time) {
	b.forEachAudience(message.Channel, func(a *audience) {
		for subscriber, subscribed := range a.local {
			if message.Sequence > subscribed.lastSequence && !published.Before(subscribed.began) {
				subscriber.Receive(command.Delivery{Message: message, Topic: a.topic})
			}
		}
	})
}

// allAudiences yields every audience. The mutex must be held.
func (b *Broker) allAudiences(yield func(*audience) bool) {
	for _, audiences := range [...]map[string]*audience{b.channels, b.patterns} {
		for _, a := range audiences {
			if !yield(a) {
				return
			}
		}
	}
}

// Topics is part of command.Broker.
func (b *Broker) Topics() (topics []command.Topic) {
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	for a := range b.allAudiences {
		topics = append(topics, a.topic)
	}
	return topics
}

// Subscribers is part of command.Broker.
func (b *Broker) Subscribers(topic command.Topic) int {
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	if a := b.audiencesOfKind(topic)[topic.Name]; a != nil {
		return a.size()
	}
	return 0
}

// LocalTopics counts the channels and the patterns that have subscribers on this node.
func (b *Broker) LocalTopics() (channels, patterns int) {
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	for a := range b.allAudiences {
		switch {
		case len(a.local) == 0:
		case a.topic.IsPattern:
			patterns++
		default:
			channels++
		}
	}
	return channels, patterns
}

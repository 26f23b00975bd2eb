package command

import (
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/protocol"
)

// subscriptions are the topics of one session.
type subscriptions struct {
	topics map[Topic]struct{}
	// size is their memory, here and in the Broker.
	size int
}

var errSubscriptionSize = fmt.Errorf("ERR a connection's subscriptions may take at most %d MiB", MaxSessionBytes>>20)

func (t Topic) size() int {
	// A compiled pattern has a set of bytes for each of its own.
	const fixed, perPatternByte = 512, 34
	if t.IsPattern {
		return fixed + perPatternByte*len(t.Name)
	}
	return fixed + len(t.Name)
}

// AwaitsOnlyMessages reports whether the session is a subscriber that speaks RESP2. Such a client
// cannot tell replies from messages, so it may send only a few commands.
func (s *Session) AwaitsOnlyMessages() bool { return s.Subscribed && !s.RESP3 }

// checkPubSub is for a call that names channels, or that comes from a subscriber.
func (s *Session) checkPubSub(spec *Spec, args [][]byte) error {
	if s.AwaitsOnlyMessages() && spec.Flags&WhileSubscribed == 0 {
		return fmt.Errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", spec.Name)
	}
	return spec.checkChannels(args)
}

// CheckNewTopics returns an error if the session cannot subscribe to all of these channels or patterns.
func (s *Session) CheckNewTopics(names [][]byte, isPattern bool) error {
	if s.Subscriber == nil {
		return errors.New("ERR only a RESP connection can subscribe")
	}
	size := s.subscriptions.size
	for _, name := range names {
		if topic := (Topic{string(name), isPattern}); !s.subscribesTo(topic) {
			size += topic.size()
		}
		if size > MaxSessionBytes {
			return errSubscriptionSize
		}
	}
	return nil
}

// Subscribe adds a topic that CheckNewTopics has accepted, unless the session has it already.
func (s *Session) Subscribe(broker Broker, topic Topic) {
	if s.subscribesTo(topic) {
		return
	}
	if !s.Subscribed {
		s.subscriptions.topics = make(map[Topic]struct{})
		s.Subscribed = true
		s.PublishProfile()
	}
	s.subscriptions.topics[topic] = struct{}{}
	s.subscriptions.size += topic.size()
	broker.Subscribe(s.Subscriber, topic)
}

// SubscriptionCount returns the number of the session's channels and patterns.
func (s *Session) SubscriptionCount() int { return len(s.subscriptions.topics) }

func (s *Session) subscribesTo(topic Topic) bool {
	_, subscribes := s.subscriptions.topics[topic]
	return subscribes
}

// TopicNames returns the session's channels, or its patterns.
func (s *Session) TopicNames(isPattern bool) (names []string) {
	for topic := range s.subscriptions.topics {
		if topic.IsPattern == isPattern {
			names = append(names, topic.Name)
		}
	}
	return names
}

// Unsubscribe ends the subscription to a topic, if the session has one.
func (s *Session) Unsubscribe(broker Broker, topic Topic) {
	if !s.subscribesTo(topic) {
		return
	}
	broker.Unsubscribe(s.Subscriber, topic)
	delete(s.subscriptions.topics, topic)
	s.subscriptions.size -= topic.size()
	if len(s.subscriptions.topics) == 0 {
		s.subscriptions.topics, s.Subscribed = nil, false
		s.PublishProfile()
	}
}

// UnsubscribeAll ends the session's subscriptions, and tells the client nothing.
func (s *Session) UnsubscribeAll(broker Broker) {
	for topic := range s.subscriptions.topics {
		s.Unsubscribe(broker, topic)
	}
}

// AppendMessages appends deliveries as the client should see them. It leaves out
// those whose subscriptions have ended, which the client would take for replies,
// and those of channels that its user may not hear.
func (s *Session) AppendMessages(buffer []byte, deliveries []Delivery) []byte {
	w := protocol.Writer{Buffer: buffer, RESP3: s.RESP3}
	for _, delivery := range deliveries {
		switch {
		case !s.subscribesTo(delivery.Topic), !s.mayHear(delivery.Channel):
			continue
		case delivery.Topic.IsPattern:
			w.Push(4)
			w.String("pmessage")
			w.String(delivery.Topic.Name)
		default:
			w.Push(3)
			w.String("message")
		}
		w.String(delivery.Channel)
		w.String(delivery.Payload)
	}
	return w.Buffer
}

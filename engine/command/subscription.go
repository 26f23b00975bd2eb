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

// awaitsOnlyMessages reports whether the client reads all that comes as messages.
// RESP2 has nothing to tell them from replies, so it allows few commands then.
func (s *Session) awaitsOnlyMessages() bool { return s.Subscribed && !s.RESP3 }

// checkPubSub is for a call that names channels, or that comes from a subscriber.
func (s *Session) checkPubSub(spec *Spec, args [][]byte) error {
	if s.awaitsOnlyMessages() && spec.Flags&whileSubscribed == 0 {
		return fmt.Errorf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", spec.Name)
	}
	return spec.checkChannels(args)
}

func subscribe(isPattern bool) func(*Context) error {
	return func(c *Context) error {
		s := c.Session
		if err := s.checkNewTopics(c.args[1:], isPattern); err != nil {
			return err
		}
		if !s.Subscribed {
			s.subscriptions.topics, s.Subscribed = make(map[Topic]struct{}), true
			s.publish()
		}
		for _, name := range c.args[1:] {
			topic := Topic{string(name), isPattern}
			if !s.subscribesTo(topic) {
				s.subscriptions.topics[topic] = struct{}{}
				s.subscriptions.size += topic.size()
				c.Host.Broker().Subscribe(s.Subscriber, topic)
			}
			c.confirm("subscribe", isPattern, &topic.Name)
		}
		return nil
	}
}

func (s *Session) checkNewTopics(names [][]byte, isPattern bool) error {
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

func (s *Session) subscribesTo(topic Topic) bool {
	_, subscribes := s.subscriptions.topics[topic]
	return subscribes
}

func unsubscribe(isPattern bool) func(*Context) error {
	return func(c *Context) error {
		var names []string
		for _, name := range c.args[1:] {
			names = append(names, string(name))
		}
		if len(names) == 0 {
			names = c.Session.topicNames(isPattern)
		}
		if len(names) == 0 {
			c.confirm("unsubscribe", isPattern, nil)
		}
		for _, name := range names {
			c.Session.unsubscribe(c.Host.Broker(), Topic{name, isPattern})
			c.confirm("unsubscribe", isPattern, &name)
		}
		return nil
	}
}

func (s *Session) topicNames(isPattern bool) (names []string) {
	for topic := range s.subscriptions.topics {
		if topic.IsPattern == isPattern {
			names = append(names, topic.Name)
		}
	}
	return names
}

func (s *Session) unsubscribe(broker Broker, topic Topic) {
	if !s.subscribesTo(topic) {
		return
	}
	broker.Unsubscribe(s.Subscriber, topic)
	delete(s.subscriptions.topics, topic)
	if s.subscriptions.size -= topic.size(); len(s.subscriptions.topics) == 0 {
		s.subscriptions.topics, s.Subscribed = nil, false
		s.publish()
	}
}

// UnsubscribeAll ends the session's subscriptions, and tells the client nothing.
func (s *Session) UnsubscribeAll(broker Broker) {
	for topic := range s.subscriptions.topics {
		s.unsubscribe(broker, topic)
	}
}

// confirm answers for one topic of a call. name is nil if there was none to unsubscribe from.
func (c *Context) confirm(action string, isPattern bool, name *string) {
	if isPattern {
		action = "p" + action
	}
	c.Reply.Push(3)
	if c.Reply.String(action); name == nil {
		c.Reply.Null()
	} else {
		c.Reply.String(*name)
	}
	c.Reply.Int(int64(len(c.Session.subscriptions.topics)))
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

package command

import "fmt"

// A Topic is what a connection subscribes to: a channel, or a pattern of channels.
type Topic struct {
	Name      string
	IsPattern bool
}

// A Message is what PUBLISH sends.
type Message struct {
	Channel, Payload string
	// Sequence orders the message among the node's subscriptions, so that it never
	// reaches one that was made while the message waited for its commit.
	Sequence uint64
}

// A Delivery is a message on its way to one subscription.
type Delivery struct {
	*Message
	Topic Topic
}

// A Subscriber is a connection that can be sent messages.
type Subscriber interface {
	// Receive may be called by any goroutine, and must not block.
	Receive(Delivery)
}

// A Broker knows the subscriptions of a node, and of the rest of its cluster. It is safe for concurrent use.
type Broker interface {
	// Subscribe needs a pattern to be short enough for glob.Compile.
	Subscribe(Subscriber, Topic)
	Unsubscribe(Subscriber, Topic)
	// NewMessage returns a message that has yet to be published. It also counts the
	// subscriptions that want it, and the work of finding them, in bytes compared.
	NewMessage(channel, payload string) (message *Message, receivers, work int)
	Publish([]*Message)
	// Topics returns those that have subscribers.
	Topics() []Topic
	Subscribers(Topic) int
}

const (
	// maxChannelSize bounds a name, since a message's channel is compared with every pattern.
	maxChannelSize = 16 << 10
	// maxPublishedBytes bounds the messages of one script or transaction.
	maxPublishedBytes = 64 << 20
	// messageCost is the memory of a message beyond its channel and its payload.
	messageCost = 64
)

var (
	errChannelSize   = fmt.Errorf("ERR a channel's name may have at most %d bytes", maxChannelSize)
	errPublishedSize = fmt.Errorf("ERR a script or transaction may publish at most %d MiB", maxPublishedBytes>>20)
)

// Size returns about how much memory the message takes.
func (m *Message) Size() int { return messageCost + len(m.Channel) + len(m.Payload) }

// Published holds the messages of the call at hand. Whoever runs the call takes
// them, and gives them to the Broker once the call's commit has succeeded.
type Published struct {
	Messages []*Message
	size     int
}

// checkChannels refuses a call with a channel or a pattern that cannot be used.
func (s *Spec) checkChannels(args [][]byte) error {
	for name := range s.ChannelsOf(args) {
		switch {
		case s.Flags&ChannelPatterns != 0:
			if _, err := ParsePattern(name); err != nil {
				return err
			}
		case len(name) > maxChannelSize:
			return errChannelSize
		case s.Flags&Publishes != 0 && isSentinelChannel(name):
			return fmt.Errorf("ERR only Sluice itself publishes on '%s', which Sentinel clients follow", name)
		}
	}
	return nil
}

// Publish adds a message to those that leave with the call's commit, and counts the subscriptions that want it.
func (c *Context) Publish(channel, payload []byte) (receivers int, err error) {
	if c.Published.size+len(channel)+len(payload) > maxPublishedBytes {
		return 0, errPublishedSize
	}
	message, receivers, work := c.Host.Broker().NewMessage(string(channel), string(payload))
	c.Published = Published{append(c.Published.Messages, message), c.Published.size + message.Size()}
	c.script.searchWork = work + message.Size()
	return receivers, nil
}

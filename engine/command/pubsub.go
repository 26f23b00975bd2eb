package command

import (
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/glob"
)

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

const subscribing = NoScript | notInTransaction | whileSubscribed

var (
	oneChannel  = KeyRange{First: 1, Last: 1, Step: 1}
	allChannels = KeyRange{First: 1, Last: -1, Step: 1}
)

var pubSubCommands = []*Spec{{
	Name: "publish", Syntax: "channel message", Arity: 3, Channels: oneChannel, Flags: Publishes, run: publish, spread: spreadPublish,
	Summary: "Sends a message to a channel's subscribers, once the writes before it are safe.",
}, {
	Name: "subscribe", Syntax: "channel...", Arity: -2, Channels: allChannels, Flags: subscribing, run: subscribe(false),
	Summary: "Starts to receive the messages of channels.",
}, {
	Name: "psubscribe", Syntax: "pattern...", Arity: -2, Channels: allChannels, Flags: subscribing | ChannelPatterns, run: subscribe(true),
	Summary: "Starts to receive the messages of all channels that match.",
}, {
	Name: "unsubscribe", Syntax: "[channel...]", Arity: -1, Flags: subscribing, openTo: anyone, run: unsubscribe(false),
	Summary: "Ends the subscriptions to these channels, or to all.",
}, {
	Name: "punsubscribe", Syntax: "[pattern...]", Arity: -1, Flags: subscribing, openTo: anyone, run: unsubscribe(true),
	Summary: "Ends the subscriptions to these patterns, or to all.",
}, {
	Name: "pubsub", Arity: -2, Summary: "Describes the subscriptions.", subcommands: []*Spec{
		{Name: "pubsub|channels", Syntax: "[pattern]", Arity: -2, Flags: NoScript, openTo: tenants, run: listChannels, Summary: "Returns the channels that have subscribers."},
		{
			Name: "pubsub|numsub", Syntax: "[channel...]", Arity: -2, Channels: KeyRange{First: 2, Last: -1, Step: 1}, run: countSubscribers,
			Summary: "Counts the subscribers of each channel.",
		},
		{Name: "pubsub|numpat", Arity: 2, Flags: NoScript, openTo: tenants, run: countPatterns, Summary: "Counts the patterns that have subscribers."},
	},
}}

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
			if _, err := parsePattern(name); err != nil {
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

func publish(c *Context) error {
	channel, payload := c.args[1], c.args[2]
	if c.Published.size+len(channel)+len(payload) > maxPublishedBytes {
		return errPublishedSize
	}
	message, receivers, work := c.Host.Broker().NewMessage(string(channel), string(payload))
	c.Published = Published{append(c.Published.Messages, message), c.Published.size + message.Size()}
	c.walked = work + message.Size()
	c.Reply.Int(int64(receivers))
	return nil
}

// spreadPublish is for a cluster of several groups. A spread call waits for all
// that its connection sent before, whichever groups that went to. The message then
// leaves from the group of the channel's slot, which keeps a channel's messages in order.
func spreadPublish(c *Context) error {
	layout, part := c.Cluster.Layout(), c.newPart(c.spreading.Call)
	part.Part = layout.Groups[layout.OfKey(c.args[1])].firstShard()
	return c.relay(part)
}

func listChannels(c *Context) (err error) {
	var pattern *glob.Pattern
	switch {
	case len(c.args) > 3:
		return wrongArity("pubsub|channels")
	case len(c.args) == 3:
		if pattern, err = parsePattern(c.args[2]); err != nil {
			return err
		}
	}
	channels := slices.DeleteFunc(c.Host.Broker().Topics(), func(topic Topic) bool {
		return topic.IsPattern || pattern != nil && !pattern.Match([]byte(topic.Name)) || !c.scope().HasKey([]byte(topic.Name))
	})
	c.Reply.Array(len(channels))
	for _, channel := range channels {
		c.Reply.String(channel.Name)
	}
	return nil
}

func countSubscribers(c *Context) error {
	c.Reply.Array(2 * len(c.args[2:]))
	for _, channel := range c.args[2:] {
		c.Reply.Bulk(channel)
		c.Reply.Int(int64(c.Host.Broker().Subscribers(Topic{Name: string(channel)})))
	}
	return nil
}

func countPatterns(c *Context) error {
	patterns := slices.DeleteFunc(c.Host.Broker().Topics(), func(topic Topic) bool { return !topic.IsPattern || !c.scope().HasKey([]byte(topic.Name)) })
	c.Reply.Int(int64(len(patterns)))
	return nil
}

package node

import (
	"slices"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/glob"
)

const subscribing = command.NoScript | command.NotInTransaction | command.WhileSubscribed

var (
	oneChannel  = command.KeyRange{First: 1, Last: 1, Step: 1}
	allChannels = command.KeyRange{First: 1, Last: -1, Step: 1}
)

var pubSubCommands = []*command.Spec{{
	Name: "publish", Syntax: "channel message", Arity: 3, Channels: oneChannel, Flags: command.Publishes, Run: publish, Spread: spreadPublish,
	Summary: "Sends a message to a channel's subscribers, once the writes before it are safe.",
}, {
	Name: "subscribe", Syntax: "channel...", Arity: -2, Channels: allChannels, Flags: subscribing, Run: subscribe(false),
	Summary: "Starts to receive the messages of channels.",
}, {
	Name: "psubscribe", Syntax: "pattern...", Arity: -2, Channels: allChannels, Flags: subscribing | command.ChannelPatterns, Run: subscribe(true),
	Summary: "Starts to receive the messages of all channels that match.",
}, {
	Name: "unsubscribe", Syntax: "[channel...]", Arity: -1, Flags: subscribing, OpenTo: command.Anyone, Run: unsubscribe(false),
	Summary: "Ends the subscriptions to these channels, or to all.",
}, {
	Name: "punsubscribe", Syntax: "[pattern...]", Arity: -1, Flags: subscribing, OpenTo: command.Anyone, Run: unsubscribe(true),
	Summary: "Ends the subscriptions to these patterns, or to all.",
}, {
	Name: "pubsub", Arity: -2, Summary: "Describes the subscriptions.", Subcommands: []*command.Spec{
		{Name: "pubsub|channels", Syntax: "[pattern]", Arity: -2, Flags: command.NoScript, OpenTo: command.Tenants, Run: listChannels, Summary: "Returns the channels that have subscribers."},
		{
			Name: "pubsub|numsub", Syntax: "[channel...]", Arity: -2, Channels: command.KeyRange{First: 2, Last: -1, Step: 1}, Run: countSubscribers,
			Summary: "Counts the subscribers of each channel.",
		},
		{Name: "pubsub|numpat", Arity: 2, Flags: command.NoScript, OpenTo: command.Tenants, Run: countPatterns, Summary: "Counts the patterns that have subscribers."},
	},
}}

func publish(c *command.Context) error {
	receivers, err := c.Publish(c.Args[1], c.Args[2])
	if err == nil {
		c.Reply.Int(int64(receivers))
	}
	return err
}

// spreadPublish is for a cluster of several groups. A spread call waits for all
// that its connection sent before, whichever groups that went to. The message then
// leaves from the group of the channel's slot, which keeps a channel's messages in order.
func spreadPublish(c *command.Context) error {
	layout, part := c.Cluster.Layout(), c.NewPart(c.Spreading.Call)
	part.Part = layout.Groups[layout.OfKey(c.Args[1])].FirstShard()
	return c.Relay(part)
}

func listChannels(c *command.Context) (err error) {
	var pattern *glob.Pattern
	switch {
	case len(c.Args) > 3:
		return command.WrongArity("pubsub|channels")
	case len(c.Args) == 3:
		if pattern, err = command.ParsePattern(c.Args[2]); err != nil {
			return err
		}
	}
	channels := slices.DeleteFunc(c.Host.Broker().Topics(), func(topic command.Topic) bool {
		return topic.IsPattern || pattern != nil && !pattern.Match([]byte(topic.Name)) || !c.Scope().HasKey([]byte(topic.Name))
	})
	c.Reply.Array(len(channels))
	for _, channel := range channels {
		c.Reply.String(channel.Name)
	}
	return nil
}

func countSubscribers(c *command.Context) error {
	c.Reply.Array(2 * len(c.Args[2:]))
	for _, channel := range c.Args[2:] {
		c.Reply.Bulk(channel)
		c.Reply.Int(int64(c.Host.Broker().Subscribers(command.Topic{Name: string(channel)})))
	}
	return nil
}

func countPatterns(c *command.Context) error {
	patterns := slices.DeleteFunc(c.Host.Broker().Topics(), func(topic command.Topic) bool { return !topic.IsPattern || !c.Scope().HasKey([]byte(topic.Name)) })
	c.Reply.Int(int64(len(patterns)))
	return nil
}

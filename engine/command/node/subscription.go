package node

import "github.com/sluicedb/sluice/engine/command"

func subscribe(isPattern bool) func(*command.Context) error {
	return func(c *command.Context) error {
		s := c.Session
		if err := s.CheckNewTopics(c.Args[1:], isPattern); err != nil {
			return err
		}
		for _, name := range c.Args[1:] {
			topic := command.Topic{Name: string(name), IsPattern: isPattern}
			s.Subscribe(c.Host.Broker(), topic)
			confirm(c, "subscribe", isPattern, &topic.Name)
		}
		return nil
	}
}

func unsubscribe(isPattern bool) func(*command.Context) error {
	return func(c *command.Context) error {
		var names []string
		for _, name := range c.Args[1:] {
			names = append(names, string(name))
		}
		if len(names) == 0 {
			names = c.Session.TopicNames(isPattern)
		}
		if len(names) == 0 {
			confirm(c, "unsubscribe", isPattern, nil)
		}
		for _, name := range names {
			c.Session.Unsubscribe(c.Host.Broker(), command.Topic{Name: name, IsPattern: isPattern})
			confirm(c, "unsubscribe", isPattern, &name)
		}
		return nil
	}
}

// confirm answers for one topic of a call. name is nil if there was none to unsubscribe from.
func confirm(c *command.Context, action string, isPattern bool, name *string) {
	if isPattern {
		action = "p" + action
	}
	c.Reply.Push(3)
	c.Reply.String(action)
	if name == nil {
		c.Reply.Null()
	} else {
		c.Reply.String(*name)
	}
	c.Reply.Int(int64(c.Session.SubscriptionCount()))
}

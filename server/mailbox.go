package server

import (
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/command"
)

// A mailbox holds the messages for a subscriber until its driver takes them. The driver does that at
// the start of an exchange, when no earlier reply is outstanding, so a message never overtakes the
// confirmation of its subscription.
//
// All the subscribers of a message share one copy of it, so a mailbox is not charged to the account of
// clients' memory. A message is charged once it has been copied into a connection's backlog.
type mailbox struct {
	// hasMessages lets a driver see that the mailbox is empty without taking the mutex.
	hasMessages atomic.Bool

	mutex      sync.Mutex
	deliveries []command.Delivery
	// size counts all the messages, but those past MaxUnsentBytes are dropped. The connection is closed
	// when its driver finds that.
	size int
}

// Receive is part of command.Subscriber.
func (c *conn) Receive(delivery command.Delivery) {
	if isFirst := c.mailbox.put(delivery); isFirst {
		c.notifyOfMessages()
	}
}

func (m *mailbox) put(delivery command.Delivery) (isFirst bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.size += delivery.Size() + len(delivery.Topic.Name)
	if m.size <= MaxUnsentBytes {
		m.deliveries = append(m.deliveries, delivery)
	}
	return !m.hasMessages.Swap(true)
}

func (m *mailbox) take() (deliveries []command.Delivery, size int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	deliveries, size = m.deliveries, m.size
	m.deliveries, m.size = nil, 0
	m.hasMessages.Store(false)
	return deliveries, size
}

// takeMessages returns what is in a connection's mailbox, as the client should
// see it. Messages count against the same room as replies.
func (w *worker) takeMessages(c *conn) []byte {
	deliveries, size := c.mailbox.take()
	c.Room -= size
	if c.Room < 0 {
		c.Overflowed, c.Ended = true, true
		return nil
	}
	start := len(w.messages)
	w.messages = c.AppendMessages(w.messages, deliveries)
	return w.messages[start:len(w.messages):len(w.messages)]
}

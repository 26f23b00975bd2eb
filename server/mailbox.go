package server

import (
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/command"
)

// A mailbox holds the messages for a subscriber until its driver takes them. The
// driver does that at the start of a turn, when no earlier reply is outstanding,
// so a message never overtakes the confirmation of its subscription.
type mailbox struct {
	// hasMail spares the turns of other connections the mutex.
	hasMail atomic.Bool

	mutex      sync.Mutex
	deliveries []command.Delivery
	// size goes on counting past MaxUnsentBytes, but no more is kept then.
	size int
}

// Receive is part of command.Subscriber.
func (c *conn) Receive(delivery command.Delivery) {
	if isFirst := c.mailbox.put(delivery); isFirst {
		c.alert()
	}
}

func (m *mailbox) put(delivery command.Delivery) (isFirst bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.size += delivery.Size() + len(delivery.Topic.Name); m.size <= MaxUnsentBytes {
		m.deliveries = append(m.deliveries, delivery)
	}
	return !m.hasMail.Swap(true)
}

func (m *mailbox) take() (deliveries []command.Delivery, size int) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	deliveries, size, m.deliveries, m.size = m.deliveries, m.size, nil, 0
	m.hasMail.Store(false)
	return deliveries, size
}

// takeMessages returns what is in a connection's mailbox, as the client should
// see it. Messages count against the same room as replies.
func (w *worker) takeMessages(c *conn) []byte {
	deliveries, size := c.mailbox.take()
	if c.Room -= size; c.Room < 0 {
		c.Overflowed, c.Ended = true, true
		return nil
	}
	start := len(w.messages)
	w.messages = c.AppendMessages(w.messages, deliveries)
	return w.messages[start:len(w.messages):len(w.messages)]
}

package pubsub

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// backlogTime is how long a message waits for a peer that cannot be reached.
	backlogTime = 15 * time.Second
	// maxBacklogBytes bounds what waits for one peer. A peer that falls further behind misses the oldest messages.
	maxBacklogBytes = 128 << 20
	// itemCost is the memory of a waiting message or count, beyond its texts.
	itemCost = 64
)

// A relayedMessage is a published message on its way to the other nodes.
type relayedMessage struct {
	// Number counts the messages that the sender has relayed, from 1.
	Number           uint64
	Channel, Payload string
	// Published is when that happened, as the time since the sender started.
	Published time.Duration
}

func (m *relayedMessage) cost() int { return itemCost + len(m.Channel) + len(m.Payload) }

// A backlog holds the messages that a peer has yet to confirm. It outlives a connection, so that the
// next one can send them again.
type backlog struct {
	mutex    sync.Mutex
	messages []relayedMessage
	bytes    int
}

func (b *backlog) add(messages []relayedMessage) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for i := range messages {
		b.bytes += messages[i].cost()
	}
	b.messages = append(b.messages, messages...)
	b.dropWhile(func(*relayedMessage) bool { return b.bytes > maxBacklogBytes })
}

// confirm drops the messages up to a number.
func (b *backlog) confirm(number uint64) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.dropWhile(func(m *relayedMessage) bool { return m.Number <= number })
}

// expire drops the messages that have waited for backlogTime, and reports whether any are left.
func (b *backlog) expire(now time.Duration) (anyLeft bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.dropWhile(func(m *relayedMessage) bool { return now-m.Published > backlogTime })
	return len(b.messages) > 0
}

// dropWhile drops the oldest messages. The mutex must be held.
func (b *backlog) dropWhile(isDropped func(*relayedMessage) bool) {
	for len(b.messages) > 0 && isDropped(&b.messages[0]) {
		b.bytes -= b.messages[0].cost()
		b.messages[0], b.messages = relayedMessage{}, b.messages[1:]
	}
	if len(b.messages) == 0 {
		b.messages = nil
	}
}

// after returns a copy of the messages that follow the one with a number.
func (b *backlog) after(number uint64) []relayedMessage {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	first, _ := slices.BinarySearchFunc(b.messages, number+1, func(m relayedMessage, number uint64) int { return cmp.Compare(m.Number, number) })
	return slices.Clone(b.messages[first:])
}

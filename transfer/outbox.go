package transfer

import (
	"errors"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/protocol"
)

const (
	// The queue is sent once it reaches either of these.
	maxQueuedCommands = 4096
	maxQueuedBytes    = 4 << 20

	// pieceSize is what one command carries, unless a single item is larger.
	// The node's other clients wait while it runs.
	pieceSize = 256 << 10
)

// maxPayload leaves room in a request for the command's name and framing.
var maxPayload = protocol.DefaultLimits.RequestBytes - 128

// An outbox queues writes to a node, and sends one queue while the next fills.
type outbox struct {
	to link
	// send sends a queue, and sending yields the outcome of the one under way, if any.
	send    func([]rueidis.Completed) error
	sending chan error

	queued      []rueidis.Completed
	queuedBytes int
	// records come after the queued commands, and will make one more.
	records []byte
}

// sendWhile sends all that write queues, and returns when the node has answered.
func (o *outbox) sendWhile(to link, write func() error, send func([]rueidis.Completed) error) error {
	o.to, o.send = to, send
	err := write()
	if err == nil {
		err = o.flush()
	}
	return errors.Join(err, o.await())
}

func (o *outbox) queue(args ...string) {
	o.queueLoad()
	o.queued = append(o.queued, o.to.command(args...))
	for _, arg := range args {
		o.queuedBytes += len(arg)
	}
}

func (o *outbox) queueRecord(r *record.Record) {
	if o.records = r.AppendTo(o.records); len(o.records) >= pieceSize {
		o.queueLoad()
	}
}

func (o *outbox) queueLoad() {
	if records := string(o.records); records != "" {
		o.records = o.records[:0]
		o.queue("SLUICE.LOAD", records)
	}
}

// queueString takes a value that one request may be too small for.
func (o *outbox) queueString(key, value string, expiresAt int64) {
	head := value[:min(len(value), pieceSize)]
	if expiresAt == keyspace.Never {
		o.queue("SET", key, head)
	} else {
		o.queue("SET", key, head, "PXAT", decimal(expiresAt))
	}
	if len(head) < len(value) {
		o.queue("APPEND", key, value[len(head):])
		o.queueExpiry(key, expiresAt)
	}
}

func fitsAsString(key string, size int) bool {
	return size <= protocol.DefaultLimits.RequestBytes && len(key)+max(min(size, pieceSize), size-pieceSize) <= maxPayload
}

// queueExpiry must follow each piece of a key, which makes the key anew if it
// has expired since the last.
func (o *outbox) queueExpiry(key string, expiresAt int64) {
	if expiresAt != keyspace.Never {
		o.queue("PEXPIREAT", key, decimal(expiresAt))
	}
}

func (o *outbox) flushIfFull() error {
	if len(o.queued) < maxQueuedCommands && o.queuedBytes < maxQueuedBytes {
		return nil
	}
	return o.flush()
}

func (o *outbox) flush() error {
	if err := o.await(); err != nil {
		return err
	}
	o.queueLoad()
	commands, outcome := o.queued, make(chan error, 1)
	o.queued, o.queuedBytes, o.sending = nil, 0, outcome
	go func() { outcome <- o.send(commands) }()
	return nil
}

func (o *outbox) await() (err error) {
	if o.sending != nil {
		err, o.sending = <-o.sending, nil
	}
	return err
}

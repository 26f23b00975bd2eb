package transfer

import (
	"errors"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/protocol"
)

const (
	// The queue is sent once it reaches either of these sizes.
	maxQueuedCommands = 4096
	maxQueuedBytes    = 4 << 20

	// pieceSize is the most that one command carries, unless a single item is larger. It is small
	// because the node's other clients wait while the command runs.
	pieceSize = 256 << 10
)

// maxPayload leaves room in a request for the command's name and framing.
var maxPayload = protocol.DefaultLimits.RequestBytes - 128

// A writeQueue collects commands for a node, and sends one batch of them while the next fills.
type writeQueue struct {
	conn connection
	// send sends a batch. sending receives the outcome of the batch that is under way, if there is
	// one.
	send    func([]rueidis.Completed) error
	sending chan error

	queued      []rueidis.Completed
	queuedBytes int
	// records will become one SLUICE.LOAD, which follows the commands that are already queued.
	records []byte
}

// sendWhile runs write, sends all that it queues, and returns when the node has answered.
func (q *writeQueue) sendWhile(conn connection, write func() error, send func([]rueidis.Completed) error) error {
	q.conn, q.send = conn, send
	err := write()
	if err == nil {
		err = q.flush()
	}
	return errors.Join(err, q.await())
}

func (q *writeQueue) queue(args ...string) {
	q.queueLoad()
	q.queued = append(q.queued, q.conn.command(args...))
	for _, arg := range args {
		q.queuedBytes += len(arg)
	}
}

func (q *writeQueue) queueRecord(r *record.Record) {
	q.records = r.AppendTo(q.records)
	if len(q.records) >= pieceSize {
		q.queueLoad()
	}
}

// queueLoad turns the waiting records into a command.
func (q *writeQueue) queueLoad() {
	if records := string(q.records); records != "" {
		q.records = q.records[:0]
		q.queue("SLUICE.LOAD", records)
	}
}

// queueString queues a string in up to two commands, because one request may be too small for it.
func (q *writeQueue) queueString(key, value string, expiresAt int64) {
	head := value[:min(len(value), pieceSize)]
	if expiresAt == keyspace.Never {
		q.queue("SET", key, head)
	} else {
		q.queue("SET", key, head, "PXAT", decimal(expiresAt))
	}
	if len(head) < len(value) {
		q.queue("APPEND", key, value[len(head):])
		q.queueExpiry(key, expiresAt)
	}
}

// fitsAsString reports whether a node can store a string of this size, and both of queueString's
// commands fit in a request.
func fitsAsString(key string, size int) bool {
	return size <= protocol.DefaultLimits.RequestBytes && len(key)+max(min(size, pieceSize), size-pieceSize) <= maxPayload
}

// queueExpiry must follow each piece of a key. If the key has expired since the previous piece,
// this piece creates it again without a TTL.
func (q *writeQueue) queueExpiry(key string, expiresAt int64) {
	if expiresAt != keyspace.Never {
		q.queue("PEXPIREAT", key, decimal(expiresAt))
	}
}

func (q *writeQueue) flushIfFull() error {
	if len(q.queued) < maxQueuedCommands && q.queuedBytes < maxQueuedBytes {
		return nil
	}
	return q.flush()
}

// flush waits for the batch that is under way, and starts to send the next.
func (q *writeQueue) flush() error {
	if err := q.await(); err != nil {
		return err
	}
	q.queueLoad()
	commands := q.queued
	q.queued, q.queuedBytes = nil, 0
	outcome := make(chan error, 1)
	q.sending = outcome
	go func() { outcome <- q.send(commands) }()
	return nil
}

func (q *writeQueue) await() (err error) {
	if q.sending != nil {
		err, q.sending = <-q.sending, nil
	}
	return err
}

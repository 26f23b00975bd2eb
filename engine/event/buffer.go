package event

// A Buffer takes no more events past maxBufferSize, and lets go of its memory past maxKeptSize.
const maxBufferSize, maxKeptSize = 4 << 20, 256 << 10

// A Buffer holds the events of calls that wait for one commit.
type Buffer struct {
	Records []byte
	// Dropped counts the events that had no room.
	Dropped int64
	// lastSize is that of the last record, or 0 if the next may not be added to it.
	lastSize int
}

// Add copies an event. A pipeline of denials on one key takes only one record.
func (b *Buffer) Add(e *Event) {
	start := len(b.Records)
	if start >= maxBufferSize {
		b.Dropped++
		return
	}
	b.Records = appendRecord(b.Records, e)
	if added := b.Records[start:]; len(added) == b.lastSize && Record(b.Records[start-b.lastSize:start]).Absorb(added) {
		b.Records = b.Records[:start]
	} else {
		b.lastSize = len(added)
	}
}

// Mark returns what Rewind needs. The buffer may be nil.
func (b *Buffer) Mark() int {
	if b == nil {
		return 0
	}
	b.lastSize = 0
	return len(b.Records)
}

// Rewind forgets the events that were added after a Mark. The buffer may be nil.
func (b *Buffer) Rewind(mark int) {
	if b != nil {
		b.Records, b.lastSize = b.Records[:mark], 0
	}
}

// Reset empties the buffer.
func (b *Buffer) Reset() {
	if cap(b.Records) > maxKeptSize {
		b.Records = nil
	}
	*b = Buffer{Records: b.Records[:0]}
}

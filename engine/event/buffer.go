package event

// A Buffer takes no more events past maxBufferSize, and lets go of its memory past maxKeptSize.
const maxBufferSize, maxKeptSize = 4 << 20, 256 << 10

// A Buffer holds the events of calls that wait for one commit.
type Buffer struct {
	Records []byte
	// Dropped counts the events that had no room.
	Dropped int64
	// ShedsDenials is set while the log has no room for denials, which are then only counted.
	ShedsDenials bool
	// lastSize is that of the last record, or 0 if the next may not be added to it.
	lastSize int
}

// ShedDenial counts a denial as dropped and reports true, if the log has no room for it. A caller on a
// hot path asks this first, and so need not make the event.
func (b *Buffer) ShedDenial() bool {
	if b.ShedsDenials {
		b.Dropped++
	}
	return b.ShedsDenials
}

// Add copies an event. A pipeline of denials on one key takes only one record.
func (b *Buffer) Add(e *Event) {
	if e.Kind.IsDenial() && b.ShedDenial() {
		return
	}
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

// A Mark is what a buffer held at some moment.
type Mark struct {
	size    int
	dropped int64
}

// Mark returns what Rewind needs. The buffer may be nil.
func (b *Buffer) Mark() Mark {
	if b == nil {
		return Mark{}
	}
	b.lastSize = 0
	return Mark{len(b.Records), b.Dropped}
}

// Rewind forgets the events that were added or dropped after a Mark. The buffer may be nil.
func (b *Buffer) Rewind(mark Mark) {
	if b != nil {
		b.Records, b.Dropped, b.lastSize = b.Records[:mark.size], mark.dropped, 0
	}
}

// Reset empties the buffer.
func (b *Buffer) Reset() {
	if cap(b.Records) > maxKeptSize {
		b.Records = nil
	}
	*b = Buffer{Records: b.Records[:0]}
}

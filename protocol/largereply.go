package protocol

const (
	// A buffer of largeBufferBytes or more asks Writer.MayGrow before it takes a string.
	largeBufferBytes = 1 << 20
	// SmallReplyBytes is how much a caller's replies may take even when the node has no memory to
	// spare, so that a small reply does not fail because of another client's large one.
	SmallReplyBytes = 64 << 10
)

// enlarge prepares a large buffer to reach a length. If the memory is refused, it lowers the limit.
func (w *Writer) enlarge(length int) {
	switch {
	case length > w.Limit:
	case !w.MayGrow(length):
		w.Limit = min(w.Limit, len(w.Buffer)+SmallReplyBytes)
	case length > cap(w.Buffer):
		// append grows a large buffer in small steps, which would leave four times its size as garbage.
		w.Buffer = append(make([]byte, 0, min(max(length, 2*len(w.Buffer)), w.Limit)+SmallReplyBytes), w.Buffer...)
	}
}

package protocol

import "github.com/tidwall/redcon"

// A Writer appends replies to a buffer, in the shapes of RESP2 or RESP3.
type Writer struct {
	Buffer []byte
	RESP3  bool
	// Typed selects the form that CutValue reads, instead of RESP.
	Typed bool
	// Limit, unless it is 0, bounds the buffer's length. A small request can ask for the same large
	// value many times, so a string that would pass the limit is left out. The buffer must not be
	// sent after that: see Overflowed.
	Limit int
	// MayGrow, if set, is asked before a large buffer grows to a length. A refusal lowers Limit.
	MayGrow func(length int) bool
}

// Overflowed reports whether the replies have passed the limit.
func (w *Writer) Overflowed() bool { return w.Limit != 0 && len(w.Buffer) > w.Limit }

func (w *Writer) hasRoom(size int) bool {
	if length := len(w.Buffer) + size; length >= largeBufferBytes && w.MayGrow != nil {
		w.enlarge(length)
	}
	if w.Limit != 0 && len(w.Buffer)+size > w.Limit {
		w.Limit = -1
		return false
	}
	return true
}

// OK writes the status OK.
func (w *Writer) OK() {
	if w.Typed {
		typedText(w, '+', "OK")
	} else {
		w.Buffer = redcon.AppendOK(w.Buffer)
	}
}

// Queued writes the status of a call inside a transaction. It has no typed form, because scripts
// cannot use transactions.
func (w *Writer) Queued() { w.Buffer = append(w.Buffer, "+QUEUED\r\n"...) }

// Status writes a simple string. Line breaks become spaces.
func (w *Writer) Status(text string) {
	if w.Typed {
		typedText(w, '+', OneLine(text))
	} else {
		w.Buffer = redcon.AppendString(w.Buffer, text)
	}
}

// Error writes an error, whose text starts with its code. Line breaks become
// spaces, so a client's text inside it cannot forge another reply.
func (w *Writer) Error(text string) {
	if w.Typed {
		typedText(w, '-', OneLine(text))
	} else {
		w.Buffer = redcon.AppendError(w.Buffer, text)
	}
}

// Int writes an integer.
func (w *Writer) Int(value int64) {
	if w.Typed {
		w.typed(':', value)
	} else {
		w.Buffer = append(AppendInt(append(w.Buffer, ':'), value), "\r\n"...)
	}
}

// Flag writes the integer 1 or 0.
func (w *Writer) Flag(set bool) {
	if set {
		w.Int(1)
	} else {
		w.Int(0)
	}
}

// Bulk writes a binary string.
func (w *Writer) Bulk(value []byte) {
	switch {
	case !w.hasRoom(len(value)):
	case w.Typed:
		typedText(w, '$', value)
	default:
		w.Buffer = redcon.AppendBulk(w.Buffer, value)
	}
}

// String writes a binary string.
func (w *Writer) String(value string) {
	switch {
	case !w.hasRoom(len(value)):
	case w.Typed:
		typedText(w, '$', value)
	default:
		w.Buffer = redcon.AppendBulkString(w.Buffer, value)
	}
}

// Text writes text that a terminal should show as it is.
func (w *Writer) Text(text string) {
	if w.RESP3 {
		text = "txt:" + text
	}
	start := len(w.Buffer)
	w.String(text)
	w.retype(start, '=')
}

// Double writes a floating-point number.
func (w *Writer) Double(value float64) {
	var text [maxDoubleSize]byte
	w.Decimal(AppendDouble(text[:0], value))
}

// Decimal writes a floating-point number that is already text.
func (w *Writer) Decimal(text []byte) {
	switch {
	case !w.RESP3:
		w.Bulk(text)
	case w.Typed:
		typedText(w, ',', text)
	default:
		w.Buffer = append(append(append(w.Buffer, ','), text...), "\r\n"...)
	}
}

// Null writes the absence of a value.
func (w *Writer) Null() { w.null('$') }

// NullArray writes the absence of an array.
func (w *Writer) NullArray() { w.null('*') }

// null writes a null. marker is the type of the absent value, which only RESP2 shows.
func (w *Writer) null(marker byte) {
	switch {
	case w.Typed && w.RESP3:
		w.typed('_', 0)
	case w.Typed:
		w.typed(marker, -1)
	case w.RESP3:
		w.Buffer = append(w.Buffer, "_\r\n"...)
	default:
		w.Buffer = append(w.Buffer, marker, '-', '1', '\r', '\n')
	}
}

// Array starts an array. The caller writes its items.
func (w *Writer) Array(items int) {
	if w.Typed {
		w.typed('*', int64(items))
	} else {
		w.Buffer = redcon.AppendArray(w.Buffer, items)
	}
}

// Set starts a set. The caller writes its members.
func (w *Writer) Set(members int) {
	start := len(w.Buffer)
	w.Array(members)
	w.retype(start, '~')
}

// Push starts a message that the client has not asked for, or a reply that RESP3 sends as one. The
// caller writes its items.
func (w *Writer) Push(items int) {
	start := len(w.Buffer)
	w.Array(items)
	w.retype(start, '>')
}

// Map starts a map. The caller writes each key and its value.
func (w *Writer) Map(pairs int) {
	if !w.RESP3 {
		pairs *= 2
	}
	start := len(w.Buffer)
	w.Array(pairs)
	w.retype(start, '%')
}

// retype turns the reply at start into a RESP3 type with the same framing. It is needed because
// redcon writes only RESP2.
func (w *Writer) retype(start int, marker byte) {
	if w.RESP3 && start < len(w.Buffer) {
		w.Buffer[start] = marker
	}
}

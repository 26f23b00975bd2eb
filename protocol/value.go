package protocol

import (
	"encoding/binary"
	"strings"
)

// A Value is one item of a typed reply, which is for a reader in this process. It
// has the shapes of RESP, but no number is turned into text and parsed again.
//
// In a buffer, a value is its marker, its number in eight bytes, and its text.
type Value struct {
	// Marker is RESP's first byte for the type.
	Marker byte
	// Number is an integer, the length of the text, or the count of an array, set
	// or map, whose items follow. It is -1 for the nulls of RESP2.
	Number int64
	Text   []byte
}

const valueHeaderSize = 1 + 8

func (w *Writer) typed(marker byte, number int64) {
	w.Buffer = binary.LittleEndian.AppendUint64(append(w.Buffer, marker), uint64(number))
}

func typedText[Text string | []byte](w *Writer, marker byte, text Text) {
	w.typed(marker, int64(len(text)))
	w.Buffer = append(w.Buffer, text...)
}

var lineBreaksToSpaces = strings.NewReplacer("\r", " ", "\n", " ")

// OneLine turns line breaks into spaces.
func OneLine(text string) string { return lineBreaksToSpaces.Replace(text) }

// CutValue returns the first value of what a typed Writer wrote, and the rest.
func CutValue(replies []byte) (value Value, rest []byte) {
	value = Value{Marker: replies[0], Number: int64(binary.LittleEndian.Uint64(replies[1:]))}
	rest = replies[valueHeaderSize:]
	switch value.Marker {
	case '$', '+', '-', ',', '=':
		size := max(value.Number, 0)
		value.Text, rest = rest[:size], rest[size:]
	}
	return value, rest
}

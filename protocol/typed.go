package protocol

import (
	"encoding/binary"
	"strings"
)

// A typed reply is for a reader in this process, such as a script. It has the shapes of RESP, but
// its numbers are not turned into text and parsed again. Each value is RESP's first byte for its
// type, a number in eight bytes, and then its text if it has any.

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

// CutValue reads the header of the first value that a typed Writer wrote. For an integer, number is
// its value. For a string it is the length of the text, and for an array the count of the items,
// which rest starts with. For the nulls of RESP2 it is -1.
func CutValue(replies []byte) (marker byte, number int64, rest []byte) {
	return replies[0], int64(binary.LittleEndian.Uint64(replies[1:])), replies[1+8:]
}

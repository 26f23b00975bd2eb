package load

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// An Admission describes the reply to an admitted call, closely enough to tell
// it from a denial or an error without parsing it.
type Admission struct {
	Prefix string
	Lines  int
	Suffix string
}

// Scan counts up to most whole replies at the start of received, and returns
// what follows them. Any reply other than an admission is an error.
func (a Admission) Scan(most int, received []byte) (replies int, rest []byte, err error) {
	for len(received) > 0 && replies < most {
		// The prefix is checked first because an error has fewer lines than an
		// admission, so waiting for the rest of it would never end.
		known := min(len(a.Prefix), len(received))
		if string(received[:known]) != a.Prefix[:known] {
			return replies, nil, notAdmitted(received)
		}
		end, whole := endOfLines(received, a.Lines)
		if !whole {
			break
		}
		if string(received[max(0, end-len(a.Suffix)):end]) != a.Suffix {
			return replies, nil, notAdmitted(received)
		}
		replies++
		received = received[end:]
	}
	return replies, received, nil
}

func notAdmitted(received []byte) error {
	return fmt.Errorf("a call was not admitted: the server replied %.160q", received)
}

// endOfLines returns the length of the first lines of text, if all are there.
// The lines are only a few bytes long, so a call of bytes.IndexByte for each would be slow.
// Instead it counts the newlines in eight bytes at a time.
func endOfLines(text []byte, lines int) (end int, whole bool) {
	for ; end+8 <= len(text); end += 8 {
		found := countNewlines(binary.LittleEndian.Uint64(text[end:]))
		if found >= lines {
			break
		}
		lines -= found
	}
	for ; end < len(text); end++ {
		if text[end] == '\n' {
			lines--
			if lines == 0 {
				return end + 1, true
			}
		}
	}
	return 0, false
}

func countNewlines(word uint64) int {
	const (
		eachByte = 0x0101010101010101
		lowBits  = 0x7f * eachByte
	)
	word ^= '\n' * eachByte
	// Only a zero byte is left with its top bit clear.
	return bits.OnesCount64(^((word&lowBits + lowBits) | word | lowBits))
}

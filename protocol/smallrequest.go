package protocol

import "encoding/binary"

// The first lines of arrays and bulk strings with a length of 0, as little-endian words.
const (
	lineEnd       = '\r' | '\n'<<8
	arrayLine     = '*' | '0'<<8 | lineEnd<<16
	oneDigitLine  = '$' | '0'<<8 | lineEnd<<16
	twoDigitsLine = '$' | '0'<<8 | '0'<<16 | lineEnd<<24
)

// parseSmall is the fast path for a complete request of fewer than ten arguments, each shorter than
// 100 bytes. It puts the arguments into room. It compares each length line as one word and calls no
// function, so that its state stays in registers. For any other input, valid or not, it returns a
// size of 0.
func parseSmall(input []byte, room [][]byte) (count, size int) {
	if len(input) < 4 {
		return 0, 0
	}
	// The XOR leaves the value of the digit, and zeros wherever the other bytes are as expected.
	digit := binary.LittleEndian.Uint32(input) ^ arrayLine
	count = int(digit >> 8)
	if digit&^0x0f00 != 0 || count > min(9, len(room)) {
		return 0, 0
	}
	at := 4
	for i := range room[:count] {
		if at+5 > len(input) {
			return 0, 0
		}
		line := uint64(binary.LittleEndian.Uint32(input[at:at+4])) | uint64(input[at+4])<<32
		var start, end int
		if digit := uint32(line) ^ oneDigitLine; (digit|(digit+0x0600))&^0x0f00 == 0 {
			start, end = at+4, at+4+int(digit>>8)
		} else if digits := line ^ twoDigitsLine; (digits|(digits+0x060600))&^0x0f0f00 == 0 {
			start, end = at+5, at+5+int(uint8(digits>>8))*10+int(digits>>16)
		} else {
			return 0, 0
		}
		at = end + 2
		if at > len(input) || binary.LittleEndian.Uint16(input[end:at]) != lineEnd {
			return 0, 0
		}
		room[i] = input[start:end:end]
	}
	return count, at
}

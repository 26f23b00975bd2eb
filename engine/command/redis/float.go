package redis

import (
	"bytes"
	"errors"
	"math"

	"github.com/sluicedb/sluice/protocol"
)

var errNotFloat = errors.New("ERR value is not a valid float")

// scanFloat is protocol.ParseDouble, except that it refuses NaN.
func scanFloat(text []byte) (value float64, ok bool) {
	if whole, ok := protocol.ParseInt(text); ok {
		return float64(whole), true
	}
	value, ok = protocol.ParseDouble(string(text))
	return value, ok && !math.IsNaN(value)
}

func isHex(number []byte) bool {
	return bytes.IndexByte(number, 'x') >= 0 || bytes.IndexByte(number, 'X') >= 0
}

// isFiniteNonzero reports whether the text of a well-formed number stands for neither zero nor
// infinity, before any rounding.
func isFiniteNonzero(number []byte) bool {
	if len(number) > 0 && number[0] >= '1' && number[0] <= '9' {
		return true
	}
	digits, exponentMarks := "123456789", "eE"
	if isHex(number) {
		digits, exponentMarks = "123456789abcdefABCDEF", "pP"
	}
	if mark := bytes.IndexAny(number, exponentMarks); mark >= 0 {
		number = number[:mark]
	}
	return bytes.ContainsAny(number, digits)
}

func parseScore(arg []byte) (float64, error) {
	score, ok := scanFloat(arg)
	if !ok || (score == 0 || math.IsInf(score, 0)) && isFiniteNonzero(arg) {
		return 0, errNotFloat
	}
	return score, nil
}

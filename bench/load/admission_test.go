package load

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	verdictFirst = Admission{Prefix: "*5\r\n:1\r\n", Lines: 6}
	verdictLast  = Admission{Prefix: "*2\r\n", Lines: 3, Suffix: "\n:1\r\n"}
)

const admitted = "*5\r\n:1\r\n:1000000\r\n:999999\r\n:0\r\n:-1\r\n"

func scanInReads(admission Admission, stream string, readSize int) (total int, partial []byte, err error) {
	for read := range slices.Chunk([]byte(stream), readSize) {
		var replies int
		replies, partial, err = admission.Scan(math.MaxInt, slices.Concat(partial, read))
		if total += replies; err != nil {
			break
		}
	}
	return total, partial, err
}

func TestScanIsTheSameHoweverReadsAreSplit(t *testing.T) {
	for name, test := range map[string]struct {
		admission Admission
		stream    string
		replies   int
		partial   string
		fails     bool
	}{
		"admissions":         {admission: verdictFirst, stream: strings.Repeat(admitted, 5), replies: 5},
		"unfinished reply":   {admission: verdictFirst, stream: admitted + admitted[:20], replies: 1, partial: admitted[:20]},
		"denial":             {admission: verdictFirst, stream: admitted + "*5\r\n:0\r\n:1\r\n:0\r\n:1\r\n:1\r\n", replies: 1, fails: true},
		"error":              {admission: verdictFirst, stream: admitted + "-OOM\r\n", replies: 1, fails: true},
		"verdict at the end": {admission: verdictLast, stream: "*2\r\n:1\r\n:1\r\n*2\r\n:12345\r\n:1\r\n", replies: 2},
		"denial at the end":  {admission: verdictLast, stream: "*2\r\n:1\r\n:0\r\n", fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			for readSize := 1; readSize <= len(test.stream); readSize++ {
				replies, partial, err := scanInReads(test.admission, test.stream, readSize)
				require.Equal(t, test.fails, err != nil, "reads of %d: %v", readSize, err)
				require.Equal(t, test.replies, replies, "reads of %d", readSize)
				require.Equal(t, test.partial, string(partial), "reads of %d", readSize)
			}
		})
	}
}

func TestScanQuotesTheServersError(t *testing.T) {
	_, _, err := verdictFirst.Scan(math.MaxInt, []byte("-ERR bad rule\r\n"))
	assert.ErrorContains(t, err, "ERR bad rule")
}

func TestOnlyNewlinesAreCounted(t *testing.T) {
	for value := range uint64(256) {
		want := 4
		if value == '\n' {
			want = 8
		}
		assert.Equal(t, want, countNewlines(value*0x0100010001000100|0x000a000a000a000a), "byte %#x", value)
	}
}

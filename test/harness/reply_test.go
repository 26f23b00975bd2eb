package harness

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(wire string) (Reply, error) { return ReadReply(bufio.NewReader(strings.NewReader(wire))) }

func TestRepliesThatDifferOnTheWireAreShownDifferently(t *testing.T) {
	for wire, want := range map[string]string{
		"+7\r\n": "+7", ":7\r\n": "7", "$1\r\n7\r\n": `"7"`, ",7\r\n": ",7",
		"$-1\r\n": "nil", "*-1\r\n": "*nil", "_\r\n": "_",
		"*2\r\n:1\r\n:2\r\n": "[1 2]", "%1\r\n:1\r\n:2\r\n": "%[1 2]",
	} {
		reply, err := read(wire)
		require.NoError(t, err, wire)
		assert.Equal(t, want, reply.String())
	}
}

func TestAReplyThatIsCutShortIsNoCleanEnd(t *testing.T) {
	const whole = "*2\r\n$2\r\nab\r\n:1\r\n"
	for size := range len(whole) {
		_, err := read(whole[:size])
		require.Error(t, err, size)
		assert.Equal(t, size == 0, errors.Is(err, io.EOF), "cut at byte %d", size)
	}
}

func TestAStartDoesNotSplitANumber(t *testing.T) {
	for want, starts := range map[string]bool{"[1 100 9]": true, "[1 100": true, "[1 ": true, "[1 10": false, "[0": false} {
		assert.Equal(t, starts, StartsAs("[1 100 9]", want), want)
	}
}

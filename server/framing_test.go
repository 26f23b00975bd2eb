package server

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestPipelinedRepliesKeepTheirOrder(t *testing.T) {
	const clients, calls, keys = 8, 2000, 50
	onEachDriver(t, func(t *testing.T, n *node) {
		n.start()
		crowd, want := harness.NewCrowd(t, n.address, clients), make([][]string, clients)
		for number, c := range crowd {
			random, counts := rand.New(rand.NewPCG(1, uint64(number))), map[string]int{}
			var requests strings.Builder
			for i := range calls {
				key := fmt.Sprint(number, ":", random.IntN(keys))
				var request, reply string
				switch random.IntN(20) {
				case 0: // runs without a shard
					request, reply = fmt.Sprint("ECHO ", i), fmt.Sprintf(`"%d"`, i)
				case 1: // holds several shards
					request, reply = "DEL missing absent "+key, strconv.Itoa(min(1, counts[key]))
					delete(counts, key)
				case 2: // is refused
					request, reply = "GET", "-ERR wrong number of arguments for 'get' command"
				default:
					counts[key] += i + 1
					request, reply = fmt.Sprint("INCRBY ", key, " ", i+1), strconv.Itoa(counts[key])
				}
				requests.WriteString(harness.Encode(strings.Fields(request)...))
				want[number] = append(want[number], reply)
			}
			c.Write(requests.String())
		}
		for number, c := range crowd {
			for i, reply := range want[number] {
				require.Equal(t, reply, c.Receive().String(), "client %d, call %d", number, i)
			}
		}
	})
}

func TestSessionChangesApplyFromTheirPlaceInAPipeline(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		c := n.start()
		c.Write("GET a\nHELLO 3\nGET a\nSET a 0\nSELECT 1\nGET a\nRESET\nGET a\nGET b\nQUIT\nSET late 1\n")
		replies := c.ReceiveAll()
		require.Len(t, replies, 10)
		assert.Equal(t, "nil", replies[0].String())
		assert.Equal(t, harness.Map, replies[1].Kind)
		assert.Equal(t, `[_ +OK +OK _ +RESET "0" nil +OK]`, fmt.Sprint(replies[2:]))
		expect(t, n.dial(), "0", "EXISTS", "late")
	})
}

// mixedInput has arrays, inline commands, and requests that are empty.
const (
	mixedInput = "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$12\r\n*1\r\n$4\r\nPING\r\n" + "\r\n" + "get  k\n" + "*0\r\n" +
		"ECHO \"a\\x21 b\"\r\n" + "*2\r\n$4\r\nECHO\r\n$0\r\n\r\n" + "RL.PEEK 'my key' 10/s\r\n"
	mixedReplies = `[+OK "*1\r\n$4\r\nPING" "a! b" "" [1 10 10 0 0]]`
)

func TestRequestsMayBeSplitAtAnyByte(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		c := n.start()
		for split := range len(mixedInput) {
			// The two go out together, so the reply shows that the first part has been read.
			c.Write("PING\r\n" + mixedInput[:split])
			require.Equal(t, "+PONG", c.Receive().String())
			c.Write(mixedInput[split:])
			replies := []harness.Reply{c.Receive(), c.Receive(), c.Receive(), c.Receive(), c.Receive()}
			require.Equal(t, mixedReplies, fmt.Sprint(replies), "split at %d", split)
		}
	})
}

func TestLargeAndSmallRequestsShareReads(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		random := rand.New(rand.NewPCG(2, 0))
		commands := make([][]string, 300)
		for i := range commands {
			commands[i] = []string{"ECHO", strings.Repeat(strconv.Itoa(i), random.IntN(1<<random.IntN(17)))}
		}
		for i, reply := range n.start().Pipeline(commands...) {
			require.True(t, reply.Text == commands[i][1], "reply %d differs", i)
		}
	})
}

func TestAHugePipelineIsSentBeforeAnyRead(t *testing.T) {
	const size = 256
	const calls = moreThanSocketsHold * mebibyte / size
	padding := strings.Repeat("x", size)
	commands := make([][]string, calls)
	for i := range commands {
		commands[i] = []string{"ECHO", strconv.Itoa(i) + padding}
	}
	onEachDriver(t, func(t *testing.T, n *node) {
		c := n.start()
		for i, reply := range c.Pipeline(commands...) {
			if reply.Text != commands[i][1] {
				t.Fatalf("reply %d is %s", i, reply)
			}
		}
		awaitInfo(t, c, "mem_clients_normal", 0)
	})
}

func TestMalformedInputEndsOnlyItsConnection(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		bystander := n.start()
		for input, want := range map[string]string{
			"*x\r\n":                           "invalid multibulk length",
			"*99999999999999999999\r\n":        "invalid multibulk length",
			"*1\r\n:1\r\n":                     "expected '$', got ':'",
			"*1\r\n$-1\r\n":                    "invalid bulk length",
			"*1\r\n$9223372036854775807\r\n":   "invalid bulk length",
			"*1\r\n$2\r\nPING\r\n":             "longer than its stated length",
			"ECHO \"open\r\n":                  "unbalanced quotes",
			"*2\r\n$4\r\nECHO\r\n\x00\xff\r\n": "expected '$'",
		} {
			c := n.dial()
			c.Write("ECHO before\r\n" + input + "SET after 1\r\n")
			assert.Equal(t, "before", c.Receive().Text)
			expectErrorAndClose(t, c, want)
			expect(t, bystander, "0", "EXISTS", "after")
		}
		awaitInfo(t, bystander, "connected_clients", 1)
	})
}

func TestHTTPIsDroppedBeforeAnythingRuns(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		bystander := n.start()
		expect(t, bystander, "+OK", "SET", "kept", "1")
		for _, line := range []string{"POST / HTTP/1.1", "GET /kept HTTP/1.0", "OPTIONS * HTTP/1.1", "PRI * HTTP/2.0"} {
			c := n.dial()
			c.Write(line + "\r\nDEL kept\r\nHost: localhost\r\n\r\nFLUSHALL\r\n")
			assert.Empty(t, c.ReceiveAll(), line)
			expect(t, bystander, "1", "EXISTS", "kept")
			c.Close()
		}
		assert.Contains(t, n.log.String(), "sent HTTP")
	})
}

// Package commandtest runs commands on shards in memory, for the tests of engine/command and its subpackages.
package commandtest

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/protocol"
	"github.com/sluicedb/sluice/shard"
)

// AmpleMemory is a memory cap that no test reaches.
const AmpleMemory = 1 << 30

// DefaultStart is the time at which a Node's clock starts, in Unix milliseconds.
var DefaultStart = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// A Node is a set of shards with one caller, and a clock that the test sets.
type Node struct {
	T      testing.TB
	Now    int64
	Budget *memory.Budget
	Shards *shard.Set
	Batch  *shard.Batch
	Caller shard.Caller
}

// An emptyHost is a command.Host that has nothing.
type emptyHost struct{}

func (emptyHost) Info() []command.InfoSection { return nil }

func (emptyHost) Settings() []command.Field { return nil }

func (emptyHost) EnvoyFiles() []command.Field { return nil }

func (emptyHost) Broker() command.Broker { return nil }

func (emptyHost) SentinelName() string { return "" }

func (emptyHost) Users() *access.Users { return new(access.Users) }

func (emptyHost) Clients() []command.Client { return nil }

func (emptyHost) Kill(int64) {}

func (emptyHost) RequestSnapshot() error { return nil }

func (emptyHost) Policies() *policy.Set { return nil }

func (emptyHost) Regions() command.Regions { return nil }

// NewNode returns a node whose caller is an admin. When the test ends, it checks that no memory is still charged.
func NewNode(t testing.TB, shards int, maxMemory int64) *Node {
	n := &Node{T: t, Now: DefaultStart, Budget: memory.NewBudget(maxMemory)}
	n.Shards = shard.NewSet(shards, n.Budget, func() time.Duration { return time.Duration(n.Now) * time.Millisecond })
	n.Batch = n.Shards.NewBatch(emptyHost{}, nil)
	n.Caller.Start(&access.User{Name: "default", Role: access.Admin})
	t.Cleanup(func() {
		n.Shards.End(&n.Caller)
		n.Shards.Close()
		require.Zero(t, n.Budget.Used(), "memory is still charged after all keys are gone")
	})
	return n
}

// Do runs an inline command, and returns its reply as the text tables show it.
func (n *Node) Do(format string, values ...any) string {
	n.T.Helper()
	line := fmt.Sprintf(format, values...)
	parser := protocol.Parser{Limits: protocol.DefaultLimits}
	args, _, err := parser.Next([]byte(line+"\n"), nil)
	require.NoError(n.T, err, line)
	return n.Call(args...)
}

// Call is Do for a command that is given as separate arguments.
func (n *Node) Call(args ...[]byte) string {
	n.T.Helper()
	defer n.Batch.Reset()
	n.Caller.Room = math.MaxInt32
	n.Batch.Add(&n.Caller, args)
	n.Batch.Run()
	shown, rest := showReply(string(n.Batch.Replies(0, 1)))
	require.Empty(n.T, rest, "%q has more than one reply", args)
	return shown
}

func showReply(reply string) (shown, rest string) {
	line, rest, found := strings.Cut(reply, "\r\n")
	if !found {
		return "(no reply)", ""
	}
	size, _ := strconv.Atoi(line[1:])
	switch kind := line[0]; {
	case kind == ':':
		return line[1:], rest
	case kind == '_' || line == "$-1" || line == "*-1":
		return "nil", rest
	case kind == '$' || kind == '=':
		return strconv.Quote(rest[:size]), rest[size+2:]
	case kind == '*':
		return showItems("[%s]", size, rest)
	case kind == '~':
		return showItems("~[%s]", size, rest)
	case kind == '%':
		return showItems("{%s}", 2*size, rest)
	}
	return line, rest
}

func showItems(brackets string, count int, replies string) (shown, rest string) {
	items := make([]string, count)
	for i := range items {
		items[i], replies = showReply(replies)
	}
	return fmt.Sprintf(brackets, strings.Join(items, " ")), replies
}

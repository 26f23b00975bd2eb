package command_test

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

const ampleMemory = 1 << 30

var defaultStart = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// A node is a set of shards with one caller, and a clock that the test sets.
type node struct {
	t      testing.TB
	now    int64
	budget *memory.Budget
	shards *shard.Set
	batch  *shard.Batch
	caller shard.Caller
}

type emptyHost struct{}

func (emptyHost) Info() []command.InfoSection { return nil }
func (emptyHost) Settings() []command.Field   { return nil }
func (emptyHost) EnvoyFiles() []command.Field { return nil }
func (emptyHost) Broker() command.Broker      { return nil }
func (emptyHost) SentinelName() string        { return "" }
func (emptyHost) Users() *access.Users        { return new(access.Users) }
func (emptyHost) Clients() []command.Client   { return nil }
func (emptyHost) Kill(int64)                  {}
func (emptyHost) RequestSnapshot() error      { return nil }

func newNode(t testing.TB, shards int, maxMemory int64) *node {
	n := &node{t: t, now: defaultStart, budget: memory.NewBudget(maxMemory)}
	n.shards = shard.NewSet(shards, n.budget, func() time.Duration { return time.Duration(n.now) * time.Millisecond })
	n.batch = n.shards.NewBatch(emptyHost{}, nil)
	n.caller.Start(&access.User{Name: "default", Role: access.Admin})
	t.Cleanup(func() {
		n.shards.End(&n.caller)
		n.shards.Close()
		require.Zero(t, n.budget.Used(), "memory is still charged after all keys are gone")
	})
	return n
}

// do runs an inline command, and returns its reply as the text tables show it.
func (n *node) do(format string, values ...any) string {
	n.t.Helper()
	line := fmt.Sprintf(format, values...)
	parser := protocol.Parser{Limits: protocol.DefaultLimits}
	args, _, err := parser.Next([]byte(line+"\n"), nil)
	require.NoError(n.t, err, line)
	return n.call(args...)
}

func (n *node) call(args ...[]byte) string {
	n.t.Helper()
	defer n.batch.Reset()
	n.caller.Room = math.MaxInt32
	n.batch.Add(&n.caller, args)
	n.batch.Run()
	shown, rest := showReply(string(n.batch.Replies(0, 1)))
	require.Empty(n.t, rest, "%q has more than one reply", args)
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

func (emptyHost) Policies() *policy.Set    { return nil }
func (emptyHost) Regions() command.Regions { return nil }

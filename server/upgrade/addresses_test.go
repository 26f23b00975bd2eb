package upgrade

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
)

const oldKey = "policy:p:1m:{ip:2001:db8::1}"

// A scriptedNode has one blocked key, and gives its blockReplies in turn.
type scriptedNode struct {
	blockReplies []string
	changes      []string
}

func (n *scriptedNode) Call(replies []byte, _ *access.User, calls ...[][]byte) []byte {
	replies = redcon.AppendOK(replies)
	command := string(bytes.Join(calls[1], []byte(" ")))
	switch name, _, _ := strings.Cut(command, " "); {
	case name == "SCAN" && string(calls[0][1]) == "0":
		return redcon.AppendAny(replies, []any{"0", []string{"policy:p:1m:{ip:192.0.2.1}", oldKey}})
	case name == "SCAN":
		return redcon.AppendAny(replies, []any{"0", []string{}})
	case name == "RL.INSPECT":
		return redcon.AppendAny(replies, []any{"blocked_ms", redcon.SimpleInt(-1)})
	case name == "DEL":
		n.changes = append(n.changes, command)
		return redcon.AppendInt(replies, 1)
	}
	n.changes = append(n.changes, command)
	replies, n.blockReplies = append(replies, n.blockReplies[0]+"\r\n"...), n.blockReplies[1:]
	return replies
}

func changesAfter(t *testing.T, blockReplies ...string) []string {
	node := &scriptedNode{blockReplies: blockReplies}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		loaded := make(chan struct{}, 1)
		loaded <- struct{}{}
		MoveBlocks(ctx, node, loaded, slog.New(slog.DiscardHandler))
	})
	return node.changes
}

func TestTheOldKeyIsDeletedOnlyOnceItsBlockHasMoved(t *testing.T) {
	const block = "RL.POLICY BLOCK ip:2001:db8::1 p -1"
	assert.Equal(t, []string{block, block, block, "DEL " + oldKey}, changesAfter(t, "-TRYAGAIN", "-UNKNOWN", "+OK"))
	assert.Equal(t, []string{block}, changesAfter(t, "-ERR unknown policy"))
}

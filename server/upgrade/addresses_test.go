package upgrade

import (
	"bytes"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
)

const oldKey = "policy:p:1m:{ip:2001:db8::1}"

// A scriptedNode has one old key, and gives its adoptReplies in turn.
type scriptedNode struct {
	adoptReplies []string
	changes      []string
}

func (n *scriptedNode) Call(replies []byte, _ *access.User, calls ...[][]byte) []byte {
	replies = redcon.AppendOK(replies)
	name := string(calls[1][0])
	if name == "SLUICE.EXPORT" {
		return redcon.AppendAny(replies, []string{"state", oldKey})
	}
	if n.changes = append(n.changes, string(bytes.Join(calls[1], []byte(" ")))); name == "DEL" {
		return redcon.AppendInt(replies, 1)
	}
	replies, n.adoptReplies = append(replies, n.adoptReplies[0]+"\r\n"...), n.adoptReplies[1:]
	return replies
}

func TestTheOldKeyIsDeletedOnlyOnceItsStateHasMoved(t *testing.T) {
	node := &scriptedNode{adoptReplies: []string{"-TRYAGAIN", "-UNKNOWN", "+OK"}}
	loaded := []keyspace.LegacyAddress{{Policy: "p", Subject: "ip:2001:db8::1"}}
	file := "policies: {other: {limits: [1/m]}}"
	mover := Mover{
		Node: node, Log: slog.New(slog.DiscardHandler),
		Loaded: func() (taken []keyspace.LegacyAddress) {
			taken, loaded = loaded, nil
			return taken
		},
		Policies: func() *policy.Set {
			set, err := policy.Parse([]byte(file))
			require.NoError(t, err)
			return set
		},
	}
	mover.MoveLoaded(t.Context())
	assert.Empty(t, node.changes, "the address waits for its policy")

	file = "policies: {p: {limits: [1/m]}}"
	for range 5 {
		mover.MoveLoaded(t.Context())
	}
	const adopt = "SLUICE.ADOPT ip:2001:db8::/64 p ip:2001:db8::1 state"
	assert.Equal(t, []string{adopt, adopt, adopt, "DEL " + oldKey}, node.changes)
}

func TestTheMoverSleepsUntilAnAddressIsLoaded(t *testing.T) {
	set, err := policy.Parse([]byte("policies: {p: {limits: [1/m]}}"))
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		var passes atomic.Int64
		wake := make(chan struct{})
		mover := Mover{
			Node: &scriptedNode{adoptReplies: []string{"-TRYAGAIN", "+OK"}}, Wake: wake, Log: slog.New(slog.DiscardHandler),
			Policies: func() *policy.Set { return set },
			Loaded: func() []keyspace.LegacyAddress {
				if passes.Add(1) > 1 {
					return nil
				}
				return []keyspace.LegacyAddress{{Policy: "p", Subject: "ip:2001:db8::1"}}
			},
		}
		go mover.Run(t.Context())
		time.Sleep(time.Hour)
		assert.Zero(t, passes.Load())

		wake <- struct{}{}
		time.Sleep(time.Hour)
		assert.EqualValues(t, 2, passes.Load(), "one pass fails, and the next one moves the address")
	})
}

// Package upgrade moves the state of the first release that cannot be converted
// in place, because it now belongs to another shard.
//
// That release took each spelling of an address for a subject of its own. Now
// "ip:2001:db8::1" is the subject "ip:2001:db8::/64", so no call would find the usage
// or the block that is stored under the old name. Each step of a move is safe to repeat,
// so all the nodes of a cluster may move at once, and a node may be killed at any point.
package upgrade

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tidwall/redcon"
	"golang.org/x/sync/errgroup"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
)

// A Node runs commands on whichever shards they belong to, and appends their replies in RESP2.
type Node interface {
	Call(replies []byte, user *access.User, calls ...[][]byte) []byte
}

var user = &access.User{Name: "upgrade", Role: access.Admin}

const (
	// A pause before each pass lets addresses gather, and spaces the retries of those that must wait.
	pause = 100 * time.Millisecond
	// Moves that run together share their commits.
	concurrentMoves = 64
)

// A Mover moves addresses to their new names.
type Mover struct {
	Node Node
	// Loaded returns the addresses that the node has loaded since it was last called.
	Loaded func() []keyspace.LegacyAddress
	// Wake receives a value when Loaded may have more.
	Wake     <-chan struct{}
	Policies func() *policy.Set
	Log      *slog.Logger

	waiting []keyspace.LegacyAddress
}

// Run moves the addresses that come with a cluster's log or a restored backup, until ctx is done.
// It sleeps while there are none.
func (m *Mover) Run(ctx context.Context) {
	for {
		if len(m.waiting) == 0 {
			select {
			case <-ctx.Done():
				return
			case <-m.Wake:
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
			m.MoveLoaded(ctx)
		}
	}
}

// MoveLoaded moves all addresses that have been loaded. One whose policy is
// missing from the file, or whose group is down, waits for the next call.
func (m *Mover) MoveLoaded(ctx context.Context) {
	addresses, policies := slices.Concat(m.waiting, m.Loaded()), m.Policies()
	m.waiting = nil
	var mutex sync.Mutex
	postpone := func(address keyspace.LegacyAddress) {
		mutex.Lock()
		defer mutex.Unlock()
		m.waiting = append(m.waiting, address)
	}
	var moves errgroup.Group
	moves.SetLimit(concurrentMoves)
	for _, address := range addresses {
		if ctx.Err() != nil || policies.Find([]byte(address.Policy)) == nil {
			postpone(address)
			continue
		}
		moves.Go(func() error {
			err := m.move(address)
			if err != nil {
				postpone(address)
			}
			return err
		})
	}
	if err := moves.Wait(); err != nil {
		m.Log.Debug("cannot yet move the first release's state of an address", "error", err)
	}
	if moved := len(addresses) - len(m.waiting); moved > 0 {
		m.Log.Info("moved the first release's state of addresses to their new names", "addresses", moved)
	}
}

func (m *Mover) move(old keyspace.LegacyAddress) error {
	address, name := []byte(old.Subject), []byte(old.Policy)
	exported, err := m.call(old.DB, []byte("SLUICE.EXPORT"), address, name)
	if err != nil {
		return err
	}
	var items [][]byte
	for item := range exported.ForEach {
		items = append(items, item.Data)
	}
	state, keys := items[0], items[1:]
	if len(keys) == 0 {
		return nil
	}
	if _, err = m.call(old.DB, []byte("SLUICE.ADOPT"), policy.Canonical(address), name, address, state); err == nil {
		_, err = m.call(old.DB, append([][]byte{[]byte("DEL")}, keys...)...)
	}
	return err
}

// call runs one command in a database.
func (m *Mover) call(db int, args ...[]byte) (redcon.RESP, error) {
	replies := m.Node.Call(nil, user, [][]byte{[]byte("SELECT"), []byte(strconv.Itoa(db))}, args)
	size, _ := redcon.ReadNextRESP(replies)
	_, reply := redcon.ReadNextRESP(replies[size:])
	if reply.Type == redcon.Error {
		return reply, fmt.Errorf("%s: %s", args[0], reply.Data)
	}
	return reply, nil
}

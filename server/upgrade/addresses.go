// Package upgrade moves the state of the first release that cannot be converted
// in place, because it now belongs to another shard.
//
// That release took each spelling of an address for a subject of its own. Now
// "ip:2001:db8::1" is the subject "ip:2001:db8::/64", so no call would find a block
// that is stored under the old name. Usage stays behind and expires, since the sum
// of many addresses' usage could deny a caller who had passed no limit.
package upgrade

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/redcon"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
)

// A Node runs commands on whichever shards they belong to, and appends their replies in RESP2.
type Node interface {
	Call(replies []byte, user *access.User, calls ...[][]byte) []byte
}

// user is the name that the decision log gives for these changes.
var user = &access.User{Name: "upgrade"}

// pause keeps a long restore or an outage from causing one scan after another.
const pause = time.Second

// MoveBlocks moves the blocks of renamed subjects each time that loaded signals such
// a subject, until ctx is done. Each step is safe to repeat, so all the nodes of a
// cluster may do this at once, and a node may be killed at any point.
func MoveBlocks(ctx context.Context, node Node, loaded <-chan struct{}, log *slog.Logger) {
	for pending := false; ; {
		if !pending {
			select {
			case <-ctx.Done():
				return
			case <-loaded:
			}
		}
		pending = false
		for number := 0; number < keyspace.Databases && !pending; number++ {
			if err := (database{node, strconv.Itoa(number), log}).moveBlocks(ctx); err != nil {
				log.Debug("cannot yet move the first release's blocks of addresses", "error", err)
				pending = true
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

type database struct {
	node   Node
	number string
	log    *slog.Logger
}

func (d database) moveBlocks(ctx context.Context) error {
	for cursor := "0"; ctx.Err() == nil; {
		page, err := d.call("SCAN", cursor, "COUNT", "1024", "TYPE", "limiter", "MATCH", policy.KeyPrefix+"*"+policy.AddressPrefix+"*")
		if err != nil {
			return err
		}
		size, next := redcon.ReadNextRESP(page.Data)
		_, keys := redcon.ReadNextRESP(page.Data[size:])
		for key := range keys.ForEach {
			if err := d.moveBlock(key.String()); err != nil {
				return err
			}
		}
		if cursor = next.String(); cursor == "0" {
			return nil
		}
	}
	return ctx.Err()
}

func (d database) moveBlock(key string) error {
	name, part, subject, ok := policy.ParseKey([]byte(key))
	if !ok || len(part) == 0 || policy.IsCanonical(subject) {
		return nil
	}
	limiter, err := d.call("RL.INSPECT", key)
	if err != nil {
		return err
	}
	blocked := limiter.MapGet("blocked_ms")
	if blocked.Int() == 0 {
		return nil
	}
	reply, err := d.call("RL.POLICY", "BLOCK", string(subject), string(name), blocked.String())
	if err != nil && strings.HasPrefix(reply.String(), "ERR") {
		// Asking again would not help. The key stays, so the next start tries once more.
		d.log.Warn("cannot move a block of the first release", "key", key, "error", err)
		return nil
	}
	if err != nil {
		return err
	}
	d.log.Info("moved a block of the first release", "policy", string(name), "from", string(subject), "to", string(policy.Canonical(subject)))
	_, err = d.call("DEL", key)
	return err
}

// call runs one command in the database.
func (d database) call(words ...string) (redcon.RESP, error) {
	var args [][]byte
	for _, word := range words {
		args = append(args, []byte(word))
	}
	replies := d.node.Call(nil, user, [][]byte{[]byte("SELECT"), []byte(d.number)}, args)
	size, _ := redcon.ReadNextRESP(replies)
	_, reply := redcon.ReadNextRESP(replies[size:])
	if reply.Type == redcon.Error {
		return reply, fmt.Errorf("%s: %s", words[0], reply.Data)
	}
	return reply, nil
}

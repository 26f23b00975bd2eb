package ratelimit

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/engine/rule"
	"github.com/sluicedb/sluice/engine/subject"
)

func takeAll(c *Context) error {
	claims, err := c.parseClaims(c.Args[1:])
	if err != nil {
		return err
	}
	allowed, err := c.takeTogether(claims)
	if err != nil {
		return err
	}
	var wait int64
	for i := range claims {
		claim := &claims[i]
		wait = max(wait, claim.decision.Wait)
		if allowed && claim.repeated && !c.Shards.Whole() {
			c.Open(claim.key).StoreReceipt(reliedOn(claim.id), claim.receipt)
		}
	}
	c.Decisions.Count(allowed)
	c.startTakeAllReply(allowed, subject.Millis(wait), len(claims))
	for i := range claims {
		c.replyDecision(claims[i].capacity, claims[i].decision)
	}
	return nil
}

// startTakeAllReply writes the part of RL.TAKEALL's reply that comes before the decisions. A typed
// session does not get it, since it can be worked out from them.
func (c *Context) startTakeAllReply(allowed bool, wait int64, decisions int) {
	if !c.Session.Typed {
		c.Reply.Array(3)
		c.Reply.Flag(allowed)
		c.Reply.Int(wait)
		c.Reply.Array(decisions)
	}
}

// claimArgs is the number of arguments for each limit: a key, a rule and a cost.
const claimArgs = 3

// maxClaims bounds the limits of one RL.TAKEALL.
const maxClaims = 1024

func (c *Context) parseClaims(args [][]byte) ([]claim, error) {
	var options claim
	count := len(args) / claimArgs
	if len(args)%claimArgs == 1 || options.parseOptions(args[count*claimArgs:], idOption) != nil {
		return nil, fmt.Errorf("%w: give a key, a rule and a cost for each limit, then optionally ID and 1 to %d bytes", command.ErrSyntax, maxIDSize)
	}
	if count > maxClaims {
		return nil, fmt.Errorf("ERR at most %d limits can be taken together", maxClaims)
	}
	c.claims = c.claims[:0]
	for triple := range slices.Chunk(args[:count*claimArgs], claimArgs) {
		cost, err := command.ParseBounded("cost", triple[2], 0, rule.MaxAmount)
		if err != nil {
			return nil, err
		}
		c.claims = append(c.claims, claim{key: triple[0], rule: triple[1], cost: cost, id: options.id})
	}
	return c.claims, checkDistinct(c.claims)
}

var keySeed = maphash.MakeSeed()

// checkDistinct refuses a key that is given twice. It puts the claims in a hash table, because
// comparing all pairs of long keys would stall the shards.
func checkDistinct(claims []claim) error {
	if len(claims) < 2 {
		return nil
	}
	// A cell holds the index of a claim plus 1, or 0 if it is empty. At least half stay empty.
	cells := make([]uint16, 2<<bits.Len(uint(len(claims)-1)))
	mask := uint64(len(cells) - 1)
	for i := range claims {
		key := claims[i].key
		at := maphash.Bytes(keySeed, key) & mask
		for ; cells[at] != 0; at = (at + 1) & mask {
			if bytes.Equal(claims[cells[at]-1].key, key) {
				return fmt.Errorf("ERR the key '%s' is given twice", command.Excerpt(key))
			}
		}
		cells[at] = uint16(i + 1)
	}
	return nil
}

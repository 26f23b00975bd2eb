package command

import (
	"errors"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/sluicedb/sluice/engine/glob"
	"github.com/sluicedb/sluice/engine/keyspace"
)

// keyWork is what a search pays for each record that it looks at, in bytes compared.
const keyWork = 128

// CountKeys counts the keys of a database, and those of them that have an expiry time. It spends a
// bounded effort on leaving out expired keys, so the count of a small database is exact. It must not
// reclaim them, because in a cluster only the logged time may do that.
func (c *Context) CountKeys(number int) (keys, expiring int) {
	const effort = 2048
	for _, shard := range c.Shards.Own() {
		db := shard.DB(number)
		expired := db.Expired(c.Now, effort/len(c.Shards.All))
		keys, expiring = keys+db.Len()-expired, expiring+db.Expiring()-expired
	}
	return keys, expiring
}

// A ScanCursor is where a scan goes on.
type ScanCursor struct {
	Shard  int
	Within uint32
	// Process identifies the process that made the cursor, since each has its keys in another order. After
	// a restart or a failover, a lone node's scan starts again, and a cluster's starts its current shard
	// again. That repeats keys but misses none.
	Process uint16
}

// thisProcess has only 13 bits, which keeps a cursor's number below 2^53, so that JavaScript can hold
// it.
var thisProcess = uint16(1 + rand.N(1<<13-1))

// ParseCursor reads a ScanCursor's number.
func ParseCursor(text []byte) (ScanCursor, error) {
	number, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil {
		return ScanCursor{}, errors.New("ERR invalid cursor")
	}
	return ScanCursor{int(uint8(number >> 32)), uint32(number), uint16(number >> 40)}, nil
}

// Number returns the cursor as clients see it.
func (c ScanCursor) Number() uint64 {
	return uint64(c.Process)<<40 | uint64(c.Shard)<<32 | uint64(c.Within)
}

// ShardOfCursor sends a walk through the keys to the group that it has got to.
func ShardOfCursor(args [][]byte) int {
	cursor, _ := ParseCursor(args[1]) // the first group reports one that is invalid
	return cursor.Shard
}

// A KeyFilter says which keys a walk through the keyspace returns.
type KeyFilter struct {
	Pattern *glob.Pattern
	Kind    []byte
}

func (f KeyFilter) admits(name []byte, kind keyspace.Kind) bool {
	return (f.Kind == nil || IsWord(f.Kind, kind.String())) && (f.Pattern == nil || f.Pattern.Match(name))
}

// WalkKeys visits about count keys, one shard after the other, and returns those that the
// filter admits and the call's user may see. The next cursor is zero at the end.
func (c *Context) WalkKeys(cursor ScanCursor, count int64, filter KeyFilter) (names [][]byte, next ScanCursor) {
	if cursor.Process != thisProcess {
		cursor.Within = 0
		if !c.Shards.BySlot {
			cursor.Shard = 0
		}
	}
	c.script.searchWork = 0
	passes := filter.Pattern.Passes()
	visit := func(name []byte, kind keyspace.Kind) {
		count--
		c.script.searchWork += keyWork + len(name)*passes
		if filter.admits(name, kind) && OwnsKey(c.Session.User, name) {
			names = append(names, name)
		}
	}
	// Expired keys are not visited, and must not make one call endless.
	steps := min(count, math.MaxInt64/2) + int64(len(c.Shards.All))
	for shard, within := max(cursor.Shard, c.Shards.First), cursor.Within; shard < c.Shards.End; steps-- {
		db := c.Shards.All[shard].DB(c.Session.DB)
		if db.Len() > 0 && (count <= 0 || steps <= 0) {
			return names, ScanCursor{shard, within, thisProcess}
		}
		within = db.Scan(within, c.Now, visit)
		if within == 0 {
			shard++
		}
	}
	if c.Shards.End < len(c.Shards.All) {
		next = ScanCursor{Shard: c.Shards.End, Process: thisProcess}
	}
	return names, next
}

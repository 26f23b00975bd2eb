package command

import (
	"errors"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/sluicedb/sluice/engine/glob"
	"github.com/sluicedb/sluice/engine/keyspace"
)

var scanCommands = []*Spec{{
	Name: "scan", Syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]", Arity: -2, Flags: Reads | Everywhere, openTo: tenants, run: scan,
	shardOf: shardOfScan, spread: spreadScan, Summary: "Returns some keys, and the cursor for the next ones.",
}, {
	Name: "keys", Syntax: "pattern", Arity: 2, Flags: Reads | Everywhere, openTo: tenants, run: matchingKeys, spread: onAllGroups(joinArrays),
	Summary: "Returns all keys that match. Every shard waits meanwhile.",
}}

// A scanCursor is where a scan goes on.
type scanCursor struct {
	shard  int
	within uint32
	// Each process has its keys in another order. After a restart or a failover a
	// lone node, or a cluster's shard, is begun again. That repeats keys but misses none.
	process uint16
}

// The number of a scanCursor is below 2^53, which JavaScript can hold.
var thisProcess = uint16(1 + rand.N(1<<13-1))

// parseCursor reads a scanCursor's number.
func parseCursor(text []byte) (scanCursor, error) {
	number, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil {
		return scanCursor{}, errors.New("ERR invalid cursor")
	}
	return scanCursor{int(uint8(number >> 32)), uint32(number), uint16(number >> 40)}, nil
}

// number returns the cursor as clients see it.
func (c scanCursor) number() uint64 {
	return uint64(c.process)<<40 | uint64(c.shard)<<32 | uint64(c.within)
}

// shardOfCursor sends a walk through the keys to the group that it has got to.
func shardOfCursor(args [][]byte) int {
	cursor, _ := parseCursor(args[1]) // the first group reports one that is invalid
	return cursor.shard
}

// shardOfScan is shardOfCursor, but leaves the start of a scan to spreadScan, which also reports an invalid cursor.
func shardOfScan(args [][]byte) int {
	if cursor, _ := parseCursor(args[1]); cursor.process == 0 {
		return Spread
	}
	return shardOfCursor(args)
}

// A keyFilter says which keys a walk through the keyspace returns.
type keyFilter struct {
	pattern *glob.Pattern
	kind    []byte
}

func (f keyFilter) admits(name []byte, kind keyspace.Kind) bool {
	return (f.kind == nil || is(f.kind, kind.String())) && (f.pattern == nil || f.pattern.Match(name))
}

func parsePattern(arg []byte) (*glob.Pattern, error) {
	pattern, err := glob.Compile(arg)
	if err != nil {
		return nil, errors.New("ERR " + err.Error())
	}
	return pattern, nil
}

func parseScan(args [][]byte) (cursor scanCursor, count int64, filter keyFilter, err error) {
	cursor, err = parseCursor(args[1])
	count = 10
	for args = args[2:]; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) == 1:
			return cursor, count, filter, errSyntax
		case is(args[0], "match"):
			filter.pattern, err = parsePattern(args[1])
		case is(args[0], "type"):
			filter.kind = args[1]
		case is(args[0], "count"):
			if count, err = parseInt(args[1]); err == nil && count < 1 {
				err = errSyntax
			}
		default:
			err = errSyntax
		}
	}
	return cursor, count, filter, err
}

func scan(c *Context) error {
	cursor, count, filter, err := parseScan(c.args)
	if err == nil {
		names, next := c.walk(cursor, count, filter)
		c.replyPage(next, names)
	}
	return err
}

func (c *Context) replyPage(next scanCursor, names [][]byte) {
	c.Reply.Array(2)
	c.Reply.String(strconv.FormatUint(next.number(), 10))
	c.replyAll(names)
}

func matchingKeys(c *Context) error {
	pattern, err := parsePattern(c.args[1])
	if err != nil {
		return err
	}
	names, _ := c.walk(scanCursor{}, math.MaxInt64, keyFilter{pattern: pattern})
	c.replyAll(names)
	return nil
}

// walk looks at about count keys, one shard after the other. It returns only keys of the call's user.
func (c *Context) walk(cursor scanCursor, count int64, filter keyFilter) (names [][]byte, next scanCursor) {
	if cursor.process != thisProcess {
		if cursor.within = 0; !c.Shards.BySlot {
			cursor.shard = 0
		}
	}
	const keyWork = 128
	c.walked = 0
	passes := filter.pattern.Passes()
	visit := func(name []byte, kind keyspace.Kind) {
		count--
		c.walked += keyWork + len(name)*passes
		if filter.admits(name, kind) && ownsKey(c.Session.User, name) {
			names = append(names, name)
		}
	}
	// Expired keys are not visited, and must not make one call endless.
	steps := min(count, math.MaxInt64/2) + int64(len(c.Shards.All))
	for shard, within := max(cursor.shard, c.Shards.First), cursor.within; shard < c.Shards.End; steps-- {
		db := c.Shards.All[shard].DB(c.Session.DB)
		if db.Len() > 0 && (count <= 0 || steps <= 0) {
			return names, scanCursor{shard, within, thisProcess}
		}
		if within = db.Scan(within, c.Now, visit); within == 0 {
			shard++
		}
	}
	if c.Shards.End < len(c.Shards.All) {
		next = scanCursor{shard: c.Shards.End, process: thisProcess}
	}
	return names, next
}

func (c *Context) replyAll(items [][]byte) {
	c.Reply.Array(len(items))
	for _, item := range items {
		c.Reply.Bulk(item)
	}
}

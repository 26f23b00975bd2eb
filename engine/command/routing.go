package command

import (
	"math/bits"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// MaxShards bounds the shards of a node.
const MaxShards = 256

// AppendShards appends the numbers of the shards that the session's call
// needs, in ascending order.
func (c *Context) AppendShards(numbers []int, spec *Spec, args [][]byte) []int {
	var needed shardSet
	c.addShards(&needed, spec, args)
	if t := c.Session.transaction; t != nil && spec.Flags&runsQueue != 0 {
		for _, call := range t.calls {
			c.addShards(&needed, call.Spec, call.Args)
		}
	}
	return needed.appendTo(numbers)
}

func (c *Context) addShards(needed *shardSet, spec *Spec, args [][]byte) {
	if spec.Flags&Everywhere != 0 {
		for number := range c.Shards {
			needed.add(number)
		}
		return
	}
	for key := range spec.KeysOf(args) {
		needed.add(c.shardOf(key))
		if spec.Flags&onDigest != 0 {
			needed.add(c.shardOf(c.digestOf(key)))
		}
	}
	if spec.Flags&endsWatches != 0 {
		c.Session.addWatchedShards(needed)
	}
}

func (c *Context) shardOf(key []byte) int {
	if len(c.Shards) == 1 {
		return 0
	}
	number, _ := keyspace.Locate(key, len(c.Shards))
	return number
}

type shardSet [MaxShards / 64]uint64

func (s *shardSet) add(number int) { s[number/64] |= 1 << (number % 64) }

func (s *shardSet) appendTo(numbers []int) []int {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			numbers = append(numbers, 64*i+bits.TrailingZeros64(word))
		}
	}
	return numbers
}

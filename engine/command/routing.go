package command

import "math/bits"

// MaxShards bounds the shards of a node.
const MaxShards = 256

// AppendShards appends the numbers of the shards that a call needs, in
// ascending order. c.Shards must be those of the group that it runs in.
func (c *Context) AppendShards(numbers []int, r *Request) []int {
	var needed shardSet
	c.addShards(&needed, r.Call)
	for _, call := range r.Queue {
		c.addShards(&needed, call)
	}
	if r.Spec.Flags&runsQueue != 0 {
		for _, watch := range r.Watches {
			needed.add(watch.Shard)
		}
	}
	return needed.appendTo(numbers)
}

func (c *Context) addShards(needed *shardSet, call Call) {
	if call.Spec.Flags&Everywhere != 0 {
		for number := c.Shards.First; number < c.Shards.End; number++ {
			needed.add(number)
		}
		return
	}
	for key := range call.Spec.KeysOf(call.Args) {
		needed.add(c.shardOf(key))
		if call.Spec.Flags&onDigest != 0 {
			needed.add(c.shardOf(c.digestOf(key)))
		}
	}
}

func (c *Context) shardOf(key []byte) int {
	if len(c.Shards.All) == 1 {
		return 0
	}
	number, _ := c.Shards.Locate(key)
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

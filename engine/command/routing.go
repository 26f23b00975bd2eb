package command

import (
	"iter"
	"math/bits"
	"slices"
)

// MaxShards bounds the shards of a node.
const MaxShards = 256

// AppendShards appends the numbers of the shards that a call needs, in ascending
// order. c.Shards must be those of the group that it runs in. If the call may
// turn out to need more of them, it has to run through Attempt.
func (c *Context) AppendShards(numbers []int, r *Request) (_ []int, mayNeedMore bool) {
	if c.Shards.End-c.Shards.First == 1 && r.needsShards() {
		return append(numbers, c.Shards.First), false
	}
	var needed shardSet
	c.addShards(&needed, r.Call)
	for _, call := range r.Queue {
		c.addShards(&needed, call)
	}
	if r.Spec.Flags&RunsQueue != 0 {
		for _, watch := range r.Watches {
			needed.add(watch.Shard)
		}
	}
	mayNeedMore = r.RunsScript()
	if mayNeedMore && (needed == shardSet{} || !r.isUndoable()) {
		c.addOwnShards(&needed)
	}
	start := len(numbers)
	for number := range needed.all() {
		numbers = append(numbers, number)
	}
	return numbers, mayNeedMore && len(numbers)-start < c.Shards.End-c.Shards.First
}

// RunsScript reports whether the request is a script, or a transaction with one.
func (r *Request) RunsScript() bool {
	return r.Spec.Flags&RunsScript != 0 || slices.ContainsFunc(r.Queue, func(call Call) bool { return call.Spec.Flags&RunsScript != 0 })
}

// isUndoable reports whether a transaction can be undone and run again. One with watches cannot,
// because the writes of its first run would count as changes to the watched keys.
func (r *Request) isUndoable() bool {
	return len(r.Watches) == 0 && !slices.ContainsFunc(r.Queue, func(call Call) bool {
		return !call.Spec.isUndoable() || call.Spec.Flags&ChangesProfile != 0
	})
}

func (c *Context) addShards(needed *shardSet, call Call) {
	if call.Spec.Flags&(Everywhere|RunsScript) == Everywhere {
		c.addOwnShards(needed)
		return
	}
	if call.Spec.Flags&Publishes != 0 {
		// Any shard will do to make the call a part of its group's commit.
		needed.add(c.Shards.First)
	}
	needsDigests := call.Spec.Flags&OnDigest != 0 || c.NamesSecret(call.Spec, call.Args)
	for key := range call.Spec.KeysOf(call.Args) {
		needed.add(c.ShardOf(key))
		if needsDigests {
			needed.add(c.ShardOf(c.DigestOf(key)))
		}
	}
}

func (c *Context) addOwnShards(needed *shardSet) {
	for number := c.Shards.First; number < c.Shards.End; number++ {
		needed.add(number)
	}
}

// ShardOf returns the number of a key's shard.
func (c *Context) ShardOf(key []byte) int {
	if len(c.Shards.All) == 1 {
		return 0
	}
	number, _ := c.locate(key)
	return number
}

type shardSet [MaxShards / 64]uint64

func (s *shardSet) add(number int) { s[number/64] |= 1 << (number % 64) }

func (s *shardSet) has(number int) bool { return s[number/64]&(1<<(number%64)) != 0 }

func (s *shardSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

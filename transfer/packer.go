package transfer

import (
	"math"
	"slices"
	"strconv"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/memory"
)

// A packer encodes a small collection as a node stores it, by building it in a scratch keyspace.
type packer struct{ scratch *keyspace.Keyspace }

func newPacker() packer { return packer{keyspace.New(memory.NewBudget(math.MaxInt64))} }

func (p packer) close() { p.scratch.Clear() }

// pack takes the arguments of the type's add command. It reports false if the collection is empty,
// or too large to be stored as one value. The value is valid until the next call.
func (p packer) pack(k *redisType, items []string) (value []byte, fits bool) {
	var key keyspace.Key
	name := []byte("collection")
	key.Open(p.scratch.DB(0), name, keyspace.ProbeFor(name), 0)
	key.Delete()
	for item := range slices.Chunk(items, k.width) {
		switch k {
		case hashType:
			collection.OpenHash(&key).Set([]byte(item[0]), []byte(item[1]))
		case listType:
			collection.OpenList(&key).Push(collection.Tail, []byte(item[0]))
		case setType:
			collection.OpenSet(&key).Add([]byte(item[0]))
		case sortedSetType:
			score, err := strconv.ParseFloat(item[0], 64)
			if err != nil {
				return nil, false
			}
			collection.OpenSortedSet(&key, k.stored).Set([]byte(item[1]), score)
		}
		if key.Object() != nil {
			return nil, false
		}
	}
	return key.Value(), key.Exists()
}

package transfer

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
)

// queuedRecords decodes the records that wait in a node's queue.
func queuedRecords(t *testing.T, n *node) (records []record.Record) {
	t.Helper()
	for rest := n.records; len(rest) > 0; {
		var r record.Record
		var err error
		rest, err = r.Decode(rest)
		require.NoError(t, err)
		records = append(records, r)
	}
	return records
}

func TestSmallCollectionsBecomeOneRecord(t *testing.T) {
	for name, test := range map[string]struct {
		items []string
		want  keyspace.Kind
	}{
		"hash": {[]string{"colour", "green", "shape", "round"}, keyspace.Hash},
		"list": {[]string{"first", "second"}, keyspace.List},
		"set":  {[]string{"apple", "quince"}, keyspace.Set},
		"zset": {[]string{"1.5", "apple", "-inf", "quince"}, keyspace.SortedSet},
	} {
		t.Run(name, func(t *testing.T) {
			c := copier{db: database{number: 3}, node: new(node), packer: newPacker()}
			defer c.packer.close()
			_, fits := c.packer.pack(setType, []string{"from an earlier key"})
			require.True(t, fits)

			key := sourceKey{name: "k", kind: redisTypes[name], expiresAt: 5000}
			value, fits := c.packer.pack(key.kind, test.items)
			require.True(t, fits)
			assert.Contains(t, string(value), test.items[1])
			assert.Contains(t, string(value), test.items[len(test.items)-1])
			assert.NotContains(t, string(value), "from an earlier key")

			require.True(t, c.queueWhole(key, value))
			want := record.Record{Op: record.Put, DB: 3, Kind: uint8(test.want), ExpiresAt: 5000, Key: []byte("k"), Value: value}
			assert.Equal(t, []record.Record{want}, queuedRecords(t, c.node))
		})
	}
}

func TestWhatIsNotPackedIntoOneRecord(t *testing.T) {
	c := copier{node: new(node), packer: newPacker()}
	defer c.packer.close()
	var many []string
	for i := range 10_000 {
		many = append(many, strconv.Itoa(i))
	}
	for name, items := range map[string][]string{"no items": nil, "many items": many, "a bad score": {"high", "apple"}} {
		_, fits := c.packer.pack(sortedSetType, items)
		assert.False(t, fits, name)
	}
	assert.False(t, c.queueWhole(sourceKey{name: "k", kind: stringType}, make([]byte, pageBytes)))
	assert.Empty(t, c.node.records)
}

func TestItemsThatFitInNoRequestAreSkipped(t *testing.T) {
	half := strings.Repeat("x", maxPayload/2)
	items := []string{half, half}
	assert.NoError(t, checkItemSizes(sourceKey{name: "k", kind: listType}, items), "two items")
	err := checkItemSizes(sourceKey{name: "k", kind: hashType}, items)
	assert.Equal(t, errTooLarge, reasonToSkip(err), "one item of a field and its value")

	assert.True(t, fitsAsString("k", maxPayload+1), "a string is sent in two commands")
	assert.False(t, fitsAsString("k", math.MaxInt32))
	assert.False(t, fitsAsString(half+half, 1))
}

package transfer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
)

func TestRecordsAreCutIntoPieces(t *testing.T) {
	var records []byte
	for _, size := range []int{pieceSize / 3, pieceSize / 3, pieceSize / 2, 2 * pieceSize, 1, 1} {
		records = record.AppendPut(records, 0, uint8(keyspace.String), keyspace.Never, []byte("k"), make([]byte, size))
	}
	_, err := firstPiece(records[:100])
	require.Error(t, err, "a record that is cut short")

	var keysPerPiece []int
	for len(records) > 0 {
		p, err := firstPiece(records)
		require.NoError(t, err)
		assert.True(t, p.isString())
		keysPerPiece = append(keysPerPiece, p.keys)
		records = records[len(p.records):]
	}
	assert.Equal(t, []int{2, 1, 1, 2}, keysPerPiece)
}

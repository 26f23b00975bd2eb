package transfer

import (
	"context"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/shard"
)

// A piece is a run of records that a node can load in one command. It has more than pieceSize bytes
// only if it holds a single item.
type piece struct {
	records []byte
	keys    int
	last    record.Record
}

func (p *piece) isString() bool {
	return p.last.Op == record.Put && keyspace.Kind(p.last.Kind) == keyspace.String
}

func eachPiece(ctx context.Context, state *shard.Set, use func(piece) error) error {
	return state.Lone().Scan(ctx, func(records []byte, _ int64) error {
		for len(records) > 0 {
			p, err := firstPiece(records)
			if err == nil {
				err = use(p)
			}
			if err != nil {
				return err
			}
			records = records[len(p.records):]
		}
		return nil
	})
}

func firstPiece(records []byte) (p piece, err error) {
	for rest := records; len(rest) > 0; {
		var r record.Record
		rest, err = r.Decode(rest)
		startsKey := r.Op == record.Put || r.Op == record.NewObject
		if err == nil && r.Op == record.NewObject {
			rest, err = r.Decode(rest) // a collection comes with its first member
		}
		end := len(records) - len(rest)
		if err != nil || end > pieceSize && len(p.records) > 0 {
			break
		}
		p.records, p.last = records[:end], r
		if startsKey {
			p.keys++
		}
	}
	return p, err
}

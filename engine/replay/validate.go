package replay

import (
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/engine/subject"
)

// Validate checks records that come from a client, since Apply trusts its input. They must look
// like the dump of a keyspace that is not changing, so that the state is sound for commands after
// each piece of a restore.
func Validate(records []byte, now int64) error {
	var r record.Record
	// emptyObject is a NewObject record whose first member must come next.
	var emptyObject *record.Record
	for len(records) > 0 {
		var err error
		if records, err = decode(&r, records); err != nil {
			return err
		}
		if emptyObject != nil && (r.Op != record.PutMember || r.DB != emptyObject.DB || r.Kind != emptyObject.Kind || string(r.Key) != string(emptyObject.Key)) {
			return errEmptyObject
		}
		emptyObject = nil
		switch r.Op {
		case record.Put:
			if !isValidValue(&r, now) {
				return fmt.Errorf("the value of the key %.64q is not valid, or was charged later than this node's time", r.Key)
			}
		case record.NewObject:
			emptyObject = new(r)
		case record.PutMember, record.Receipt, record.Script:
		default:
			return fmt.Errorf("a record of operation %d cannot be loaded", r.Op)
		}
	}
	if emptyObject != nil {
		return errEmptyObject
	}
	return nil
}

var errEmptyObject = errors.New("a collection has no members")

func isValidValue(r *record.Record, now int64) bool {
	switch kind := keyspace.Kind(r.Kind); kind {
	case keyspace.String:
		return true
	case keyspace.Limiter:
		return limiter.Valid(r.Value, r.ExpiresAt, now)
	case keyspace.Subject:
		return subject.Valid(r.Value, now)
	default:
		return collection.ValidPacked(kind, r.Value)
	}
}

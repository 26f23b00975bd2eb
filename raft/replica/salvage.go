package replica

import (
	"context"
	"errors"
	"time"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard/frame"
)

// Salvage loads the replica of a group that has lost its majority. It applies the
// whole log, since any entry in it may have been acknowledged. The replica must not be started.
func Salvage(config Config, log *store.Log) (*Replica, error) {
	state := log.State()
	r, err := Open(config, log, command.Extent{Group: log.Group(), First: state.First, End: state.End})
	if err != nil {
		return nil, err
	}
	if err = r.machine.reload(log.LastEntry().Index); err == nil && r.machine.Version < entryVersion {
		scripts, _ := config.FormerScripts()
		err = r.shards.Replay(scripts, 0)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Scan gives sink the records of a salvaged replica's state.
func (r *Replica) Scan(ctx context.Context, sink frame.Sink) error { return r.shards.Scan(ctx, sink) }

// LastChange returns the time of the last change that a salvaged replica has, or zero if it has none.
func (r *Replica) LastChange() time.Time {
	if at := r.shards.Replayed(); at > 0 {
		return time.Unix(0, int64(at))
	}
	return time.Time{}
}

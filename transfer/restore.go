package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/record"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/frame"
)

// maxClockWait is the longest that a restore waits for a node's clock to reach a backup's.
const maxClockWait = 10 * time.Second

// Restore loads a backup into a node.
//
// A backup mixes a scan with the changes made during it, so only its end is a
// state that commands may see. It is therefore replayed here first, which also
// finds any damage before the node is touched.
func Restore(ctx context.Context, client rueidis.Client, path string, existing Existing, log io.Writer) error {
	progress := newProgress(log)
	node, err := openNode(ctx, client)
	if err != nil {
		return err
	}
	defer node.close()
	state := shard.NewSet(1, memory.NewBudget(math.MaxInt64), node.now)
	defer state.Close()
	header, err := readBackup(ctx, path, state, progress)
	if err != nil {
		return fmt.Errorf("read the backup %s: %w", path, err)
	}
	if err := node.reconcileTime(ctx, state.Lone(), time.Duration(header.Number)*time.Millisecond, progress); err != nil {
		return err
	}
	total, err := node.checkRoom(ctx, state)
	if err != nil {
		return err
	}

	progress.say("restoring %s", countOfKeys(total))
	sent := 0
	err = node.fill(ctx, existing, func() error {
		return eachPiece(ctx, state, func(p piece) error {
			node.queuePiece(p)
			sent += p.keys
			progress.update("restored %s of %s", countOfKeys(sent), countOfKeys(total))
			return node.flushIfFull()
		})
	})
	if err == nil {
		progress.say("restored %s in %s", countOfKeys(sent), progress.elapsed())
	}
	return err
}

func readBackup(ctx context.Context, path string, state *shard.Set, progress *progress) (header frame.Header, err error) {
	file, err := os.Open(path)
	if err != nil {
		return header, err
	}
	defer func() { _ = file.Close() }()
	about, err := file.Stat()
	if err != nil {
		return header, err
	}
	if !about.Mode().IsRegular() {
		return header, errors.New("not a regular file")
	}
	read := 0
	return frame.ReadImage(file, about.Size(), frame.Backup, func(records []byte, at int64) error {
		read += len(records)
		progress.update("checked %s of %s", sizeOf(read), sizeOf(int(about.Size())))
		if err := ctx.Err(); err != nil {
			return err
		}
		return state.Lone().Replay(records, at)
	})
}

// reconcileTime moves a backup from a wrong clock to the node's time, and waits out a small
// difference, since a node refuses a limiter that was charged in its future. lag is how far
// the backup's node was behind the machine that saved it. Where the clocks disagree about
// a backup's age, the least counts, so that no usage is lost.
func (n *node) reconcileTime(ctx context.Context, state *shard.Group, lag time.Duration, progress *progress) error {
	taken := state.Replayed()
	var by time.Duration
	switch age := n.time - taken; {
	case age < -maxClockWait:
		by = age
	case lag > maxClockWait && lag < age+maxClockWait:
		by = min(lag, age)
	default:
		return n.awaitTime(ctx, taken, progress)
	}
	progress.say("the backup comes from a clock that was off; moving its times by %s", by.Round(time.Second))
	if err := state.Replay(shard.NewStep(taken, by)); err != nil {
		return err
	}
	// A cluster's other groups may be a little behind the one that tells the time.
	return n.awaitTime(ctx, taken+by+shard.MostSlewed, progress)
}

func (n *node) awaitTime(ctx context.Context, taken time.Duration, progress *progress) error {
	for n.time < taken {
		behind := taken - n.time
		if behind > maxClockWait {
			return errors.New("the node's clock was set back during the restore; run it again")
		}
		progress.say("waiting %s for the node's clock to reach the time of the backup", behind.Round(time.Millisecond))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(behind):
		}
		if err := n.inspect(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkRoom counts the live keys of a state, and refuses one that cannot fit.
func (n *node) checkRoom(ctx context.Context, state *shard.Set) (keys int, err error) {
	size := 0
	err = eachPiece(ctx, state, func(p piece) error {
		keys, size = keys+p.keys, size+len(p.records)
		if len(p.records) > maxPayload && (!p.isString() || !fitsAsString(string(p.last.Key), len(p.last.Value))) {
			return fmt.Errorf("an item of the key %.64q is too large for one request", p.last.Key)
		}
		return nil
	})
	if limit, _ := strconv.Atoi(n.facts["maxmemory"]); err == nil && size > limit {
		err = fmt.Errorf("the backup needs more than %s, and the node's --max-memory is %s", sizeOf(size), sizeOf(limit))
	}
	return keys, err
}

func (n *node) queuePiece(p piece) {
	if len(p.records) <= maxPayload {
		n.queue("SLUICE.LOAD", string(p.records))
		return
	}
	n.queue("SELECT", decimal(p.last.DB))
	n.queueString(string(p.last.Key), string(p.last.Value), p.last.ExpiresAt)
}

// A piece is a run of records that a node can load by itself. One of more than
// pieceSize bytes holds a single item.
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
		if p.records, p.last = records[:end], r; startsKey {
			p.keys++
		}
	}
	return p, err
}

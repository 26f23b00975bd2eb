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

	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/frame"
)

// maxClockWait is the longest that a restore waits for a node's clock to reach a backup's.
const maxClockWait = 10 * time.Second

// Restore loads a backup into a node.
//
// A backup mixes a scan of the keys with the changes that were made during the scan, so it is
// consistent only once all of it is applied. It is therefore replayed in this process first, which
// also finds any damage before the node is touched.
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

	progress.printf("restoring %s", countOfKeys(total))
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
		progress.printf("restored %s in %s", countOfKeys(sent), progress.elapsed())
	}
	return err
}

func readBackup(ctx context.Context, path string, state *shard.Set, progress *progress) (header frame.Header, err error) {
	file, err := os.Open(path)
	if err != nil {
		return header, err
	}
	defer func() { _ = file.Close() }()
	stat, err := file.Stat()
	if err != nil {
		return header, err
	}
	if !stat.Mode().IsRegular() {
		return header, errors.New("not a regular file")
	}
	read := 0
	return frame.ReadImage(file, stat.Size(), frame.Backup, func(records []byte, at int64) error {
		read += len(records)
		progress.update("checked %s of %s", sizeOf(read), sizeOf(int(stat.Size())))
		if err := ctx.Err(); err != nil {
			return err
		}
		return state.Lone().Replay(records, at)
	})
}

// reconcileTime makes sure that the backup's times are not in the node's future, since a node
// refuses a limiter that was charged then. It waits out a small difference between the clocks, and
// shifts the times of a backup whose clock was wrong.
//
// lag is how far the backup's node was behind the machine that saved the file. Where the clocks
// disagree about the backup's age, the smaller age counts, so that no usage is lost.
func (n *node) reconcileTime(ctx context.Context, state *shard.Group, lag time.Duration, progress *progress) error {
	taken := state.Replayed()
	var shift time.Duration
	switch age := n.time - taken; {
	// The backup's clock was far ahead of this node's.
	case age < -maxClockWait:
		shift = age
	// The backup's clock was far behind, so the backup looks older than it is.
	case lag > maxClockWait && lag < age+maxClockWait:
		shift = min(lag, age)
	default:
		return n.awaitTime(ctx, taken, progress)
	}
	progress.printf("the backup comes from a clock that was off; moving its times by %s", shift.Round(time.Second))
	if err := state.Replay(shard.NewStep(taken, shift)); err != nil {
		return err
	}
	// A cluster's other groups may be a little behind the one that tells the time.
	return n.awaitTime(ctx, taken+shift+shard.MostSlewed, progress)
}

// awaitTime returns when the node's clock has reached the time taken.
func (n *node) awaitTime(ctx context.Context, taken time.Duration, progress *progress) error {
	for n.time < taken {
		behind := taken - n.time
		if behind > maxClockWait {
			return errors.New("the node's clock was set back during the restore; run it again")
		}
		progress.printf("waiting %s for the node's clock to reach the time of the backup", behind.Round(time.Millisecond))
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
		keys += p.keys
		size += len(p.records)
		if len(p.records) > maxPayload && (!p.isString() || !fitsAsString(string(p.last.Key), len(p.last.Value))) {
			return fmt.Errorf("an item of the key %.64q is too large for one request", p.last.Key)
		}
		return nil
	})
	if limit, _ := strconv.Atoi(n.info["maxmemory"]); err == nil && size > limit {
		err = fmt.Errorf("the backup needs more than %s, and the node's --max-memory is %s", sizeOf(size), sizeOf(limit))
	}
	return keys, err
}

// queuePiece queues a piece as records if it fits in a request. checkRoom has made sure that any
// other piece is one large string.
func (n *node) queuePiece(p piece) {
	if len(p.records) <= maxPayload {
		n.queue("SLUICE.LOAD", string(p.records))
		return
	}
	n.queue("SELECT", decimal(p.last.DB))
	n.queueString(string(p.last.Key), string(p.last.Value), p.last.ExpiresAt)
}

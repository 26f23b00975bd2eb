package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/redis/rueidis"

	"github.com/sluicedb/sluice/shard/frame"
)

// Backup saves a node's state at one instant. The file appears, in place of any
// other, only once it is whole and on disk.
func Backup(ctx context.Context, client rueidis.Client, path string, log io.Writer) error {
	progress := newProgress(log)
	node, err := openNode(ctx, client)
	if err != nil {
		return err
	}
	defer node.close()
	// The header records how far the node's clock is behind this machine's, in milliseconds.
	// Restore uses that to correct a backup from a wrong clock.
	lag := time.Now().UnixMilli() - node.now().Milliseconds()
	image, err := frame.CreateImage(path, frame.Header{Type: frame.Backup, Number: lag})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer image.Close()

	progress.printf("saving about %s", countOfKeys(node.info.keys()))
	size := 0
	for {
		part, err := node.nextPart(ctx)
		if err != nil {
			return fmt.Errorf("read from the node: %w", err)
		}
		err = image.Write(part.records, part.time)
		if err == nil && part.last {
			err = image.Publish(part.time)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
		size += len(part.records)
		if part.last {
			progress.printf("saved %s to %s in %s", sizeOf(size), path, progress.elapsed())
			return nil
		}
		progress.update("saved %s so far", sizeOf(size))
	}
}

// A dumpPart is one reply of SLUICE.DUMP.
type dumpPart struct {
	last    bool
	time    int64
	records []byte
}

func (n *node) nextPart(ctx context.Context) (p dumpPart, err error) {
	fields, err := n.do(ctx, "SLUICE.DUMP").ToArray()
	if err != nil {
		return p, err
	}
	if len(fields) != 3 {
		return p, errors.New("SLUICE.DUMP has an unknown reply; use the node's version of sluice")
	}
	var failures [3]error
	p.last, failures[0] = fields[0].AsBool()
	p.time, failures[1] = fields[1].AsInt64()
	p.records, failures[2] = fields[2].AsBytes()
	return p, errors.Join(failures[:]...)
}

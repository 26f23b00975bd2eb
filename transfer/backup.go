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
	// The header's number says how far the node's clock is behind this machine's, in milliseconds.
	lag := time.Now().UnixMilli() - node.now().Milliseconds()
	image, err := frame.CreateImage(path, frame.Header{Type: frame.Backup, Number: lag})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer image.Close()

	progress.say("saving about %s", countOfKeys(node.facts.keys()))
	size := 0
	for {
		part, err := node.nextPart(ctx)
		if err != nil {
			return fmt.Errorf("read from the node: %w", err)
		}
		if err = image.Write(part.records, part.time); err == nil && part.last {
			err = image.Publish(part.time)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
		if size += len(part.records); part.last {
			progress.say("saved %s to %s in %s", sizeOf(size), path, progress.elapsed())
			return nil
		}
		progress.update("saved %s so far", sizeOf(size))
	}
}

type part struct {
	last    bool
	time    int64
	records []byte
}

func (n *node) nextPart(ctx context.Context) (p part, err error) {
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

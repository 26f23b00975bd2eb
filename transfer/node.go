package transfer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/rueidis"
)

// Existing says what becomes of the keys that a node already has.
type Existing int

const (
	// Refuse leaves a node that has keys alone.
	Refuse Existing = iota
	// Replace deletes all of them first.
	Replace
	// Merge overwrites those of the same name, and keeps the rest.
	Merge
)

// A node is the Sluice that is read or written.
type node struct {
	connection
	info serverInfo
	// time is what the node's clock showed at the instant timeRead.
	time     time.Duration
	timeRead time.Time

	writeQueue
}

// openNode returns a node that the caller closes.
func openNode(ctx context.Context, client rueidis.Client) (*node, error) {
	n := &node{connection: newConnection(client)}
	if err := n.inspect(ctx); err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

// inspect reads the node's INFO and its clock.
func (n *node) inspect(ctx context.Context) (err error) {
	if n.info, err = n.readInfo(ctx); err != nil {
		return err
	}
	if !n.info.isSluice() {
		return errors.New("the server at --address is not Sluice")
	}
	parts, err := n.do(ctx, "TIME").AsIntSlice()
	if err != nil || len(parts) != 2 {
		return errors.Join(errors.New("the node does not tell its time"), err)
	}
	n.time = time.Duration(parts[0])*time.Second + time.Duration(parts[1])*time.Microsecond
	n.timeRead = time.Now()
	return nil
}

// now returns the time on the node's clock.
func (n *node) now() time.Duration { return n.time + time.Since(n.timeRead) }

// fill runs write, which queues the new keys. Under Replace, the node is emptied
// just before the first of them are sent, so that an early failure loses nothing.
func (n *node) fill(ctx context.Context, existing Existing, write func() error) error {
	if keys := n.info.keys(); existing == Refuse && keys > 0 {
		return fmt.Errorf("the node already has %s: use --replace to delete them first, or --merge to overwrite only those of the same name", countOfKeys(keys))
	}
	touched := false
	err := n.sendWhile(n.connection, write, func(commands []rueidis.Completed) error {
		first := !touched
		touched = true
		if first && existing == Replace {
			if err := n.do(ctx, "FLUSHALL").Error(); err != nil {
				return fmt.Errorf("empty the node: %w", err)
			}
		}
		return n.runAll(ctx, commands)
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	switch {
	case err == nil:
		return nil
	case touched:
		return fmt.Errorf("%w; the node may now hold only some of the keys", err)
	}
	return fmt.Errorf("%w; the node is unchanged", err)
}

func (n *node) runAll(ctx context.Context, commands []rueidis.Completed) error {
	for _, result := range n.client.DoMulti(ctx, commands...) {
		if err := result.Error(); err != nil {
			return fmt.Errorf("write to the node: %w", err)
		}
	}
	return nil
}

package shard

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/sluicedb/sluice/engine/command"
)

// Counts are a node's running totals. A batch adds to them once, at its end.
type Counts struct {
	Commands, Allowed, Denied atomic.Int64
	// Undecided counts the calls of this node's clients that got TRYAGAIN, UNKNOWN or MISCONF.
	Undecided atomic.Int64
}

func (c *Counts) add(commands int, decisions command.Decisions) {
	c.Commands.Add(int64(commands))
	if decisions.Allowed > 0 {
		c.Allowed.Add(int64(decisions.Allowed))
	}
	if decisions.Denied > 0 {
		c.Denied.Add(int64(decisions.Denied))
	}
}

// addFailed counts a forwarded call as undecided if it failed because its group had no leader.
func (c *Counts) addFailed(r *command.Request) {
	if err := cmp.Or(r.Err, command.ErrorIn(r.Reply)); errors.Is(err, command.ErrNotRun) || errors.Is(err, command.ErrUnknown) {
		c.Undecided.Add(1)
	}
}

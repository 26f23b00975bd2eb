package command

import (
	"errors"

	"github.com/sluicedb/sluice/engine/keyspace"
)

// A script runs speculatively. It starts with the shards of the keys that it declares,
// and takes others as it comes to them. It never waits for one, because two scripts
// could then deadlock. If a shard is busy, the script's changes are undone before
// anyone has seen them, and it runs again with all its group's shards.

// A ShardHolder has the shards of a call.
type ShardHolder interface {
	// TryHold takes one more of the group's shards, unless it is busy or a call
	// has run there at a later time than this one's.
	TryHold(number int) bool
}

// A speculation is the run of a call that may yet have to be undone.
type speculation struct {
	// holder is nil unless one is under way.
	holder ShardHolder
	held   shardSet
	undo   keyspace.Undo
}

// errShardBusy is the value of the panic that ends a speculation. No client sees it.
var errShardBusy = errors.New("a shard that the script needs is busy")

// Attempt is Run for a call that may need more shards than are held, which it runs speculatively. If
// it reports false, the call has changed nothing and written no reply, and must be run again with all
// its group's shards.
func (c *Context) Attempt(spec *Spec, args [][]byte, held []int, holder ShardHolder) (done bool) {
	a, s := &c.script.speculation, c.Session
	if a.undo.OnLimit == nil {
		a.undo.OnLimit = c.holdAll
	}
	a.holder, a.held = holder, shardSet{}
	for _, number := range held {
		c.addHeld(number)
	}
	replied, decisions, transaction, size := len(c.Reply.Buffer), c.Decisions, s.transaction, s.size
	events := c.Events.Mark()
	defer func() {
		c.endSpeculation()
		if !done {
			mustBeShardBusy(recover())
			a.undo.Restore()
			c.Published = Published{}
			c.Events.Rewind(events)
			c.Reply.Buffer, c.Decisions, s.transaction, s.size = c.Reply.Buffer[:replied], decisions, transaction, size
		}
		a.undo.Reset()
	}()
	c.Run(spec, args)
	return true
}

func mustBeShardBusy(cause any) {
	if cause != errShardBusy { //nolint:errorlint // it is never wrapped
		panic(cause)
	}
}

func (c *Context) addHeld(number int) {
	c.script.speculation.held.add(number)
	c.Shards.All[number].SetUndo(&c.script.speculation.undo)
}

// hold takes a shard that a speculation is about to use, and panics with errShardBusy if it cannot.
func (c *Context) hold(number int) {
	if c.script.speculation.held.has(number) || !c.Shards.Has(number) {
		return
	}
	if !c.script.speculation.holder.TryHold(number) {
		panic(errShardBusy)
	}
	c.addHeld(number)
}

// holdAll takes all the group's shards and ends the speculation. It is called before a change that
// cannot be undone, since after it the call can no longer fail for lack of a shard.
func (c *Context) holdAll() {
	for number := c.Shards.First; number < c.Shards.End; number++ {
		c.hold(number)
	}
	c.endSpeculation()
}

func (c *Context) endSpeculation() {
	if c.script.speculation.holder == nil {
		return
	}
	for number := range c.script.speculation.held.all() {
		c.Shards.All[number].SetUndo(nil)
	}
	c.script.speculation.holder = nil
}

// isUndoable reports whether a speculation can undo the command. That is so if all that it changes is
// keys, which are saved as it opens them, or messages, which wait for the commit.
func (s *Spec) isUndoable() bool {
	if s.Flags&Everywhere != 0 {
		return s.Flags&RunsScript != 0
	}
	return s.Keys != KeyRange{} || s.Flags&(Local|Repeatable|Publishes) != 0
}

// runNestedSpeculatively is runNested during a speculation. It turns the panic for a busy shard into
// an error that ends the script, because the panic must not pass through the interpreter.
func (c *Context) runNestedSpeculatively(args [][]byte, resp3, readOnly bool) (reply []byte, abort error) {
	defer func() {
		if reply == nil {
			mustBeShardBusy(recover())
			abort = errShardBusy
		}
	}()
	return c.runNested(args, resp3, readOnly), nil
}

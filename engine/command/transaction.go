package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/engine/script"
)

var transactionCommands = []*Spec{
	{Name: "multi", Arity: 1, Flags: Local | NoScript | NotQueued | StartsQueue, OpenTo: Anyone, Run: multi, Summary: "Starts to queue commands for EXEC."},
	{Name: "exec", Arity: 1, Flags: NoScript | NotQueued | RunsQueue, OpenTo: Anyone, Run: exec, Summary: "Runs the queued commands as one."},
	{Name: "discard", Arity: 1, Flags: NoScript | NotQueued, OpenTo: Anyone, Run: discard, Summary: "Drops the queued commands."},
	{Name: "watch", Syntax: "key...", Arity: -2, Keys: AllKeys, Flags: NoScript | NotQueued | AddsWatches, Run: watchKeys, Summary: "Makes EXEC fail if one of these keys changes first."},
	{Name: "unwatch", Arity: 1, Flags: NoScript, OpenTo: Anyone, Run: unwatch, Summary: "Forgets the watched keys."},
}

// MaxSessionBytes bounds a connection's queued commands and watched keys.
const MaxSessionBytes = 64 << 20

// What a session is charged beyond the bytes of the arguments themselves.
const (
	argumentCost = 32
	callCost     = 64
	watchCost    = 192
)

var errSessionSize = fmt.Errorf("ERR a transaction and its watched keys may hold at most %d MiB", MaxSessionBytes>>20)

type transaction struct {
	calls []Call
	// aborted is set once a call could not be queued.
	aborted bool
}

// A Call is a command and its arguments.
type Call struct {
	Spec *Spec
	Args [][]byte
}

// queued is the command that Admit returns for a call that it has put into a transaction.
var queued = &Spec{Flags: Local, Run: func(c *Context) error {
	c.Reply.Queued()
	return nil
}}

func (s *Session) admitInTransaction(spec *Spec, args [][]byte, refusal error) (*Spec, error) {
	if refusal == nil && spec.Flags&NotQueued != 0 {
		return spec, nil
	}
	if refusal == nil && spec.Flags&NotInTransaction != 0 {
		refusal = errors.New("ERR Command not allowed inside a transaction")
	}
	t, size := s.transaction, 0
	for _, arg := range args {
		size += len(arg)
	}
	cost := callCost + argumentCost*len(args) + size
	if refusal == nil && s.size+cost > MaxSessionBytes {
		refusal = errSessionSize
	}
	if refusal != nil {
		t.aborted = true
		return nil, refusal
	}
	if !t.aborted {
		t.calls = append(t.calls, Call{spec, cloneArgs(args, size)})
		s.size += cost
	}
	return queued, nil
}

func cloneArgs(args [][]byte, size int) [][]byte {
	clones, bytes := make([][]byte, len(args)), make([]byte, 0, size)
	for i, arg := range args {
		bytes = append(bytes, arg...)
		clones[i] = slices.Clip(bytes[len(bytes)-len(arg):])
	}
	return clones
}

// StartsPlainTransaction reports whether an admitted call is a MULTI whose EXEC
// will simply run the queued calls, provided that those are plain.
func (c *Context) StartsPlainTransaction(s *Session, spec *Spec) bool {
	return spec.Flags&StartsQueue != 0 && s.transaction == nil && len(s.watches) == 0 &&
		!s.IsRestricted() && !s.RefusedCaching && c.Unwritable == nil
}

// IsPlain reports whether a call does nothing but read or write the key in its first argument.
func (s *Spec) IsPlain(args [][]byte) bool {
	_, only := s.OnlyKey(args)
	return only && s.Keys.First == 1 && s.Flags&^(Reads|Writes) == 0
}

// InTransaction reports whether the session has sent MULTI, and no EXEC or DISCARD since.
func (s *Session) InTransaction() bool { return s.transaction != nil }

// IsExec reports whether the command is EXEC.
func (s *Spec) IsExec() bool { return s.Flags&RunsQueue != 0 }

func multi(c *Context) error {
	s := c.Session
	if s.transaction != nil {
		return errors.New("ERR MULTI calls can not be nested")
	}
	s.transaction, s.RefusedCaching = &transaction{aborted: s.RefusedCaching}, false
	c.Reply.OK()
	return nil
}

func exec(c *Context) error {
	t := c.Session.transaction
	if t == nil {
		return errors.New("ERR EXEC without MULTI")
	}
	broken := !t.aborted && slices.ContainsFunc(c.Session.watches, func(w Watch) bool { return !c.Shards.All[w.Shard].Unchanged(w.Token, c.Now) })
	c.EndTransaction()
	switch {
	case t.aborted:
		return errors.New("EXECABORT Transaction discarded because of previous errors.")
	case broken:
		c.Reply.NullArray()
		return nil
	case c.Unwritable != nil && slices.ContainsFunc(t.calls, func(call Call) bool { return call.Spec.MayWrite() }):
		return c.Unwritable
	}
	c.Reply.Array(len(t.calls))
	c.script.steps = 0
	for _, call := range t.calls {
		if err := c.checkQueued(call); err != nil {
			c.Reply.Error(err.Error())
		} else {
			c.Run(call.Spec, call.Args)
		}
	}
	return nil
}

var errTransactionSteps = fmt.Errorf("ERR script not run: the earlier scripts of this transaction used up their budget of %d steps", script.MaxSteps)

// checkQueued returns an error if a transaction's call may not run now that its turn has come.
func (c *Context) checkQueued(call Call) error {
	// Nothing else can use the shards until the transaction ends, so its scripts share one
	// budget. A script that has started is never cut short for what the others have taken.
	if call.Spec.Flags&RunsScript != 0 && c.script.steps >= script.MaxSteps {
		return errTransactionSteps
	}
	// An AUTH in the queue, or a new users file, may have changed the user.
	return c.Session.permit(call.Spec, call.Args)
}

func discard(c *Context) error {
	if c.Session.transaction == nil {
		return errors.New("ERR DISCARD without MULTI")
	}
	c.EndTransaction()
	c.Reply.OK()
	return nil
}

// EndTransaction drops the session's queued calls and releases its watches.
func (c *Context) EndTransaction() { c.Released = c.Session.End(c.Released) }

// End drops the session's transaction, and appends its watches to those that are to be freed.
func (s *Session) End(released []Watch) []Watch {
	released = append(released, s.watches...)
	s.transaction, s.watches, s.size = nil, nil, 0
	return released
}

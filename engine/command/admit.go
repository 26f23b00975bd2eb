package command

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sluicedb/sluice/protocol"
)

var errNotInScripts = errors.New("ERR This Redis command is not allowed from script")

// Admit looks a call up and checks that the session may make it. It returns the command to run. Inside
// MULTI it queues the call, and returns a command that only replies QUEUED.
func (c *Context) Admit(session *Session, args [][]byte) (*Spec, error) {
	spec, err := c.Lookup(args)
	if err == nil {
		spec.NameSubjects(args)
	}
	if err == nil && session.needsPermit(spec) {
		err = session.permit(spec, args)
	}
	if err == nil && (session.Subscribed || spec.Channels.First != 0) {
		err = session.checkPubSub(spec, args)
	}
	if err == nil && c.Unwritable != nil && spec.Flags&Writes != 0 {
		err = c.Unwritable
	}
	// The command after a refused CLIENT CACHING must fail too. If that is MULTI, the whole transaction
	// fails instead, because a failed MULTI would let its commands run one by one.
	if session.RefusedCaching && (err != nil || spec.Flags&NotQueued == 0) {
		session.RefusedCaching, err = false, cmp.Or(err, ErrNoCaching)
	}
	if session.transaction == nil {
		return spec, err
	}
	return session.admitInTransaction(spec, args, err)
}

// runNested runs a script's call, and returns its typed reply, which is valid
// until the next one.
func (c *Context) runNested(args [][]byte, resp3, readOnly bool) []byte {
	outerArgs, outerReply := c.Args, c.Reply
	c.Reply = protocol.Writer{Buffer: c.script.nestedReply[:0], RESP3: resp3, Typed: true, Limit: maxNestedReply}
	if err := c.admitAndRunNested(args, readOnly); err != nil {
		c.Reply.Error(err.Error())
	}
	if c.Reply.Overflowed() {
		c.Reply.Buffer = c.Reply.Buffer[:0]
		c.Reply.Error(fmt.Sprintf("ERR a reply inside a script may have at most %d bytes", maxNestedReply))
	}
	reply := c.Reply.Buffer
	if cap(reply) <= maxKeptNestedReply {
		c.script.nestedReply = reply
	}
	c.Args, c.Reply = outerArgs, outerReply
	return reply
}

const (
	maxNestedReply     = 64 << 20
	maxKeptNestedReply = 256 << 10
)

func (c *Context) admitAndRunNested(args [][]byte, readOnly bool) error {
	spec, err := c.Lookup(args)
	switch {
	case err != nil && c.Table.Find(args[0]) == nil:
		return fmt.Errorf("ERR Unknown Redis command called from script: '%s'", Excerpt(args[0]))
	case err != nil && c.Table.Find(args[0]).showsUsage():
		return err
	case err != nil:
		return errors.New("ERR Wrong number of args calling Redis command from script")
	case spec.Flags&NoScript != 0:
		return errNotInScripts
	case readOnly && spec.MayWrite():
		return errors.New("ERR Write commands are not allowed from read-only scripts.")
	}
	spec.NameSubjects(args)
	if err := c.Session.permit(spec, args); err != nil {
		return err
	}
	if err := spec.checkChannels(args); err != nil {
		return err
	}
	if err := c.checkWithinGroup(spec, args); err != nil {
		return err
	}
	if c.script.speculation.holder != nil && !spec.isUndoable() {
		c.holdAll()
	}
	c.Args = args
	return spec.explain(spec.Run(c))
}

// checkWithinGroup refuses a script's call that needs another group's keys.
func (c *Context) checkWithinGroup(spec *Spec, args [][]byte) error {
	if c.Shards.Whole() {
		return nil
	}
	if spec.needsAllKeys() {
		return needsAllGroups(spec, "script")
	}
	for key := range spec.KeysOf(args) {
		if !c.Shards.Has(c.ShardOf(key)) {
			return fmt.Errorf("CROSSSLOT the script's key '%s' is in another group than its declared keys. Give them one hash tag; %s", Excerpt(key), groupAdvice)
		}
	}
	return nil
}

// ErrNoCaching refuses client-side caching.
var ErrNoCaching = errors.New("ERR Sluice sends no invalidations, so client-side caching is not supported")

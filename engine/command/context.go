package command

import (
	"time"

	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/protocol"
)

// Decisions counts calls by their outcome.
type Decisions struct{ Allowed, Denied int }

// Count adds one decision.
func (d *Decisions) Count(allowed bool) {
	if allowed {
		d.Allowed++
	} else {
		d.Denied++
	}
}

// An Environment is the node and the group that calls run in. Whoever runs the calls fills it in.
type Environment struct {
	Table *Table
	Host  Host
	// Policies are the host's as they were when the calls began. A reload must not come between choosing
	// a call's shards and running it, because the policy decides whether it needs the shard of a digest.
	Policies *policy.Set
	// Cluster is nil on a lone node.
	Cluster Cluster
	// Shards, Scripts and Backups are those of the group that the call runs in.
	Shards  keyspace.Shards
	Scripts Scripts
	Backups Backups
	// Recorder logs the changes that are not to keys, such as a loaded script. It may be nil.
	Recorder *keyspace.Recorder
	// Unwritable, if set, is the reply to any command that may write.
	Unwritable error
	// SubjectsProbed is set while the probes that RunAt gets for OnSubject calls are from SubjectProbe.
	SubjectsProbed bool
}

// Effects are what calls leave behind apart from their replies and their changes
// to keys. Whoever runs the calls deals with them afterwards.
type Effects struct {
	// Released has the watches that calls have ended, which must be freed in their shards.
	Released  []Watch
	Published Published
	// Decisions counts what the limiter's commands have decided.
	Decisions Decisions
	// Events takes the lines of the decision log. While it is nil, calls make none.
	Events *event.Buffer
}

// Limiters is the state that the limiter's commands keep in a Context. The package ratelimit implements it.
type Limiters interface {
	// SubjectProbe returns the probe of the record that an OnSubject call will open, or the zero probe.
	SubjectProbe(args [][]byte) keyspace.Probe
}

// A Context is all that a handler can reach. One goroutine reuses it for call after
// call, so that handlers need not allocate. The package catalog prepares it for use.
type Context struct {
	Environment
	Effects

	Session *Session
	// Args are the call's arguments, starting with the command's name.
	Args  [][]byte
	Reply protocol.Writer
	// Now is the time in milliseconds since the Unix epoch. NowMicros is the same
	// time in microseconds, because scripts tell their calls apart by TIME.
	Now, NowMicros int64
	// Key is the key that was opened last.
	Key keyspace.Key
	// Home and Probe are the shard and the hash of a call's only key. Home is nil if they are not known yet.
	Home  *keyspace.Keyspace
	Probe keyspace.Probe
	// Spreading is the request that RunSpread is running.
	Spreading *Request
	Limiters  Limiters

	recent lastLookup
	script scriptState
	// digits and digest hold the results of FormatInt and DigestOf.
	digits [maxIntegerSize]byte
	digest []byte
}

// SetTime sets the time since the Unix epoch.
func (c *Context) SetTime(now time.Duration) {
	c.Now, c.NowMicros = now.Milliseconds(), now.Microseconds()
}

// Run runs a call that Admit accepted, and writes its reply.
func (c *Context) Run(spec *Spec, args [][]byte) { c.RunAt(nil, keyspace.Probe{}, spec, args) }

// RunAt is Run for a call whose only key has this probe and lives in home.
func (c *Context) RunAt(home *keyspace.Keyspace, probe keyspace.Probe, spec *Spec, args [][]byte) {
	c.Args, c.Home, c.Probe, c.Reply.RESP3 = args, home, probe, c.Session.RESP3
	if err := spec.Run(c); err != nil {
		c.Reply.Error(spec.explain(err).Error())
	}
}

// Open opens one of the call's keys as c.Key, which replaces the key that was open before.
func (c *Context) Open(name []byte) *keyspace.Key {
	home, probe := c.Home, c.Probe
	if home == nil {
		var number int
		number, probe = c.locate(name)
		home = c.Shards.All[number]
	}
	c.Key.Open(home.DB(c.Session.DB), name, probe, c.Now)
	return &c.Key
}

// locate finds a key's shard. If a script does not hold that shard yet, locate takes it.
func (c *Context) locate(name []byte) (number int, probe keyspace.Probe) {
	number, probe = c.Shards.Locate(name)
	if c.script.speculation.holder != nil {
		c.hold(number)
	}
	return number, probe
}

// OpenAs opens a key that must be of this kind if it exists.
func (c *Context) OpenAs(name []byte, kind keyspace.Kind) (*keyspace.Key, error) {
	key := c.Open(name)
	if key.Kind() != kind && key.Exists() {
		return nil, ErrWrongType
	}
	return key, nil
}

// CheckRoom returns an error if memory is full. It must pass before a command stores more under key.
// As in Redis, a script that has written may go on, so that it does not leave its work half done.
func (c *Context) CheckRoom(key *keyspace.Key) error {
	if db := key.DB(); db.Full() && (!c.script.hasWritten || !db.HasRoomToFinish()) {
		return ErrOutOfMemory
	}
	return nil
}

package command

import (
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/engine/event"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/engine/policy"
	"github.com/sluicedb/sluice/engine/tally"
	"github.com/sluicedb/sluice/protocol"
)

// A Host is the running server, as commands see it.
type Host interface {
	// Info returns INFO's sections, but for the keyspace.
	Info() []InfoSection
	// Settings returns what CONFIG GET shows.
	Settings() []Field
	Users() *access.Users
	// Policies and Regions return nil if the node has none.
	Policies() *policy.Set
	Regions() Regions
	// EnvoyFiles returns the path and the content of each file of --envoy-config.
	EnvoyFiles() []Field
	Broker() Broker
	// SentinelName is the name under which Sentinel clients ask for the leader.
	SentinelName() string
	// Clients returns the open connections, oldest first.
	Clients() []Client
	// Kill closes another connection.
	Kill(id int64)
	// RequestSnapshot has a snapshot start soon, or says why there can be none.
	RequestSnapshot() error
}

// Decisions counts calls by their outcome.
type Decisions struct{ Allowed, Denied int }

func (d *Decisions) count(allowed bool) {
	if allowed {
		d.Allowed++
	} else {
		d.Denied++
	}
}

// A Context is a command's whole world. One goroutine reuses it for call after
// call, so that handlers need not allocate.
type Context struct {
	Host Host
	// Cluster is nil on a lone node.
	Cluster Cluster
	// Shards, Scripts and Backups are those of the group that the call runs in.
	Shards  keyspace.Shards
	Scripts Scripts
	Backups Backups
	// Released gathers the watches that calls have ended. Whoever runs the calls frees them in their shards.
	Released  []Watch
	Published Published
	// Decisions counts what the native commands have decided.
	Decisions Decisions
	// Recorder takes the changes that no keyspace knows of. It may be nil.
	Recorder *keyspace.Recorder
	// SubjectsProbed is set while the probes that RunAt gets for OnSubject calls are from SubjectProbe.
	SubjectsProbed bool
	// Unwritable, if set, is the reply to any command that may write.
	Unwritable error
	Session    *Session
	Reply      protocol.Writer
	// Now is the time in milliseconds since the Unix epoch. Scripts tell their
	// calls apart by TIME, so that has the same time in microseconds.
	Now, NowMicros int64

	args [][]byte
	// spreading is the request that RunSpread is running.
	spreading *Request
	// home and probe locate the key of a call that has only one, if they are known.
	home  *keyspace.Keyspace
	probe keyspace.Probe

	// walked is the work of the last walk through the keys, in bytes compared.
	walked int

	attempt attempt
	// events is nil unless the node keeps a decision log.
	events   *event.Buffer
	ruleText []byte

	recent      *Spec
	recentName  []byte
	nestedReply []byte

	key      keyspace.Key
	limiter  limiter.Limiter
	rules    limiter.Rules
	claim    claim
	claims   []claim
	policies policyMemory
	report   tally.Tally
	digits   [maxIntegerSize]byte
}

// SetTime sets the time since the Unix epoch.
func (c *Context) SetTime(now time.Duration) {
	c.Now, c.NowMicros = now.Milliseconds(), now.Microseconds()
}

// Run runs a call that Admit accepted, and writes its reply.
func (c *Context) Run(spec *Spec, args [][]byte) { c.RunAt(nil, keyspace.Probe{}, spec, args) }

// RunAt is Run for a call whose only key has this probe and lives in home.
func (c *Context) RunAt(home *keyspace.Keyspace, probe keyspace.Probe, spec *Spec, args [][]byte) {
	c.args, c.home, c.probe, c.Reply.RESP3 = args, home, probe, c.Session.RESP3
	if err := spec.run(c); err != nil {
		c.Reply.Error(err.Error())
	}
}

// open opens one of the call's keys, in place of the one that was open.
func (c *Context) open(name []byte) *keyspace.Key {
	home, probe := c.home, c.probe
	if home == nil {
		var number int
		number, probe = c.locate(name)
		home = c.Shards.All[number]
	}
	c.key.Open(home.DB(c.Session.DB), name, probe, c.Now)
	return &c.key
}

// locate finds a key's shard, which a script may have yet to take.
func (c *Context) locate(name []byte) (number int, probe keyspace.Probe) {
	if number, probe = c.Shards.Locate(name); c.attempt.holder != nil {
		c.hold(number)
	}
	return number, probe
}

// openAs opens a key that must be of this kind if it exists.
func (c *Context) openAs(name []byte, kind keyspace.Kind) (*keyspace.Key, error) {
	key := c.open(name)
	if key.Kind() != kind && key.Exists() {
		return nil, errWrongType
	}
	return key, nil
}

// checkRoom must pass before a command stores more under key.
func checkRoom(key *keyspace.Key) error {
	if key.DB().Full() {
		return errOutOfMemory
	}
	return nil
}

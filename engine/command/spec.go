// Package command has what all commands share: their description, sessions, access
// checks and routing. It also has the commands that run or describe other commands,
// which are transactions, scripts and COMMAND. The other handlers are in the packages
// ratelimit, redis and node below it, and catalog puts them all into one Table.
//
// A call passes through Admit, which finds its Spec and checks the user's rights.
// Whoever runs it then takes the shards that the Spec names, and calls Run. The handler
// reads its arguments and the time from a Context and writes one reply there, or
// returns an error before it has written or changed anything.
package command

import (
	"iter"

	"github.com/sluicedb/sluice/protocol"
)

// A Spec describes a command.
type Spec struct {
	// Name is in lower case; a subcommand's is "command|subcommand".
	Name string
	// Syntax shows the arguments, in the notation of syntax.go.
	Syntax  string
	Summary string
	// Arity counts the name too. A negative one is a minimum.
	Arity int
	Keys  KeyRange
	// Channels says which arguments name channels, or with ChannelPatterns, patterns of them.
	Channels KeyRange
	Flags    Flags

	// OpenTo says which restricted users may run the command. See permit.go.
	OpenTo UserKinds
	// PolicyAt is the argument that names a policy, for a command that has no subject.
	PolicyAt int

	// Run is the handler. It is nil for a command that only has subcommands.
	Run func(*Context) error
	// In a cluster of several groups, a call normally goes to the group of its keys, which must share a
	// slot. If Spread is set, it runs the call in parts, one for each group that the call needs.
	Spread func(*Context) error
	// ShardOf, if set, picks the shard whose group runs the call, or returns the constant Spread.
	ShardOf func(args [][]byte) int

	Subcommands []*Spec
	family      string
}

// Flags describe what a command does.
type Flags uint32

const (
	// Reads is for a command that reads keys and changes none.
	Reads Flags = 1 << iota
	// Writes is for a command that may change keys.
	Writes
	// Everywhere is for a command that needs all the shards.
	Everywhere
	// Local is for a command that neither sees nor affects any other call.
	Local
	// Admin is for a command that only an admin may run.
	Admin
	// BeforeAuth is for a command that needs no authentication.
	BeforeAuth
	// NoScript is for a command that scripts may not call.
	NoScript
	// OnSubject is for a command whose first arguments are a subject and a policy. See SubjectProbe.
	OnSubject
	// Publishes is for a command that sends a message, which leaves with the commit of its group.
	Publishes
	// ChannelPatterns is for a command whose Channels are patterns.
	ChannelPatterns
	// NotInTransaction is for a command that is refused inside MULTI.
	NotInTransaction
	// WhileSubscribed is for a command that a subscriber may send even in RESP2.
	WhileSubscribed
	// NotQueued is for a command that runs at once inside MULTI.
	NotQueued
	// StartsQueue marks MULTI.
	StartsQueue
	// RunsQueue marks EXEC, which needs the shards of the queued calls and of the watched keys.
	RunsQueue
	// AddsWatches marks WATCH, which must run in order with the session's other calls even if it has only one key.
	AddsWatches
	// ChangesProfile is for a command that changes how the session's later calls run, such as SELECT.
	ChangesProfile
	// OnThisNode is for a command about the connections of the node that runs it, so it cannot be forwarded.
	OnThisNode
	// AlwaysSpread is for a command that uses its Spread handler in any cluster, even one of one group.
	AlwaysSpread
	// RunsScript is for a command that is marked Everywhere, but can start with only the shards of its keys.
	RunsScript
	// Repeatable is for a command that has no keys, and does no harm if its script is undone and run again.
	Repeatable
	// OnDigest is for a command that also needs the shard of its key's digest, which is in the same slot.
	OnDigest
	// NamesSubjects is for a command whose keys are subjects. See Spec.NameSubjects.
	NamesSubjects
	// OnTicket is for a command whose keys are the subjects of the ticket in its first argument.
	OnTicket
)

// A KeyRange says which arguments are keys. A negative Last counts from the end.
type KeyRange struct {
	First, Last, Step int
	// CountAt is set instead of First and Last where an argument counts the keys that follow it.
	CountAt int
}

var (
	// OneKey is for a command whose first argument is its only key.
	OneKey = KeyRange{First: 1, Last: 1, Step: 1}
	// AllKeys is for a command whose arguments are all keys.
	AllKeys = KeyRange{First: 1, Last: -1, Step: 1}
)

// OnlyKey returns the key of a call that touches that one and nothing else.
func (s *Spec) OnlyKey(args [][]byte) (key []byte, only bool) {
	keys := &s.Keys
	if keys.First == 0 || keys.First+keys.Step <= keys.last(args) || s.Flags&(AddsWatches|OnDigest) != 0 {
		return nil, false
	}
	return args[keys.First], true
}

// MayWrite reports whether a call may change or publish something, in which case its reply holds only
// once its commit has succeeded.
func (s *Spec) MayWrite() bool { return s.Flags&(Writes|Publishes|RunsQueue) != 0 }

func (s *Spec) needsShards() bool {
	return s.Keys != KeyRange{} || s.Flags&(Everywhere|Publishes|OnTicket) != 0
}

// needsAllKeys reports whether the command is about the whole keyspace, as KEYS and FLUSHDB are. Such
// a command would give a wrong result if it ran in only one of several groups.
func (s *Spec) needsAllKeys() bool {
	return s.Flags&Everywhere != 0 && s.Flags&(Reads|Writes) != 0 && s.Keys.CountAt == 0
}

// KeysOf yields the keys among args.
func (s *Spec) KeysOf(args [][]byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if s.Flags&OnTicket != 0 {
			yieldSubjects(args[1], yield)
			return
		}
		s.Keys.yieldFrom(args, yield)
	}
}

// ChannelsOf yields the channels, or the patterns of channels, among args.
func (s *Spec) ChannelsOf(args [][]byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) { s.Channels.yieldFrom(args, yield) }
}

func (r *KeyRange) yieldFrom(args [][]byte, yield func([]byte) bool) {
	keys := r.within(args)
	for i := keys.First; i > 0 && i <= keys.Last && yield(args[i]); {
		i += keys.Step
	}
}

// within returns the places of the keys among a call's arguments.
func (r *KeyRange) within(args [][]byte) KeyRange {
	at := r.CountAt
	if at == 0 {
		return KeyRange{First: r.First, Last: r.last(args), Step: r.Step}
	}
	count, _ := protocol.ParseInt(args[at])
	step := max(1, r.Step)
	return KeyRange{First: at + 1, Last: at + step*int(max(0, min(count, int64((len(args)-at-1)/step)))), Step: step}
}

func (r *KeyRange) last(args [][]byte) int {
	if r.Last < 0 {
		return len(args) + r.Last
	}
	return r.Last
}

func (s *Spec) accepts(argCount int) bool {
	return argCount == s.Arity || s.Arity < 0 && argCount >= -s.Arity
}

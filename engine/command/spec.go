// Package command holds the command table and its handlers.
//
// The table drives dispatch, routing and the COMMAND family. A handler reads
// its arguments and the time from a Context and writes one reply there, or
// returns an error before it has written or changed anything. Whoever runs it
// has made sure that no one else is using the shards that its Spec names.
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

	Run func(*Context) error
	// In a cluster of several groups, a call goes to the group of its keys' one slot,
	// unless one of these is set. Spread runs it in parts, and ShardOf says where it runs, or gives Spread.
	Spread  func(*Context) error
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

	NotInTransaction // is refused by MULTI
	WhileSubscribed  // may be sent by a subscriber that speaks RESP2

	NotQueued      // is not queued by MULTI
	StartsQueue    // is MULTI
	RunsQueue      // needs the shards of the queued calls and the watched keys
	AddsWatches    // must run in its turn, though it may have only one key
	ChangesProfile // changes how the session's later calls run
	OnThisNode     // is about the connections of the node that runs it
	AlwaysSpread   // uses its spread handler in any cluster, even one of one group
	RunsScript     // can start with the shards of its keys, although it is marked Everywhere
	Repeatable     // has no keys, and no effect that outlasts a script
	OnDigest       // also needs the shard of its key's digest, which is in the same slot
	NamesSubjects  // has keys that are subjects; see NameSubjects
	OnTicket       // has the subjects of the ticket in its first argument for keys
)

// A KeyRange says which arguments are keys. A negative Last counts from the end.
type KeyRange struct {
	First, Last, Step int
	// CountAt is set instead of First and Last where an argument counts the keys that follow it.
	CountAt int
}

var (
	OneKey  = KeyRange{First: 1, Last: 1, Step: 1}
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

// MayWrite reports whether a call's reply can depend on a change being kept.
func (s *Spec) MayWrite() bool { return s.Flags&(Writes|Publishes|RunsQueue) != 0 }

func (s *Spec) needsShards() bool {
	return s.Keys != KeyRange{} || s.Flags&(Everywhere|Publishes|OnTicket) != 0
}

// needsAllKeys reports whether a call in one of several groups would see or change too little.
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

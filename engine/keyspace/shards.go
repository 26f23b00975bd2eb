package keyspace

import "github.com/sluicedb/sluice/protocol"

// Shards are all of a node's keyspaces, together with the range of them that one group owns.
type Shards struct {
	All []*Keyspace
	// The group owns the shards from First up to, but not including, End.
	First, End int
	// BySlot is set in a cluster, where each shard is a run of slots.
	BySlot bool
}

// Locate returns the number of the shard that holds a key, and the key's Probe.
// The shard may be another group's.
func (s *Shards) Locate(name []byte) (number int, probe Probe) {
	if s.BySlot {
		return protocol.ShardOf(name, len(s.All)), ProbeFor(name)
	}
	return Locate(name, len(s.All))
}

// Own returns the group's keyspaces.
func (s *Shards) Own() []*Keyspace { return s.All[s.First:s.End] }

// Has reports whether a shard is the group's.
func (s *Shards) Has(number int) bool { return s.First <= number && number < s.End }

// Whole reports whether the group has all the keys that there are.
func (s *Shards) Whole() bool { return s.End-s.First == len(s.All) }

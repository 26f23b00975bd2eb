package keyspace

import (
	"github.com/sluicedb/sluice/engine/table"
	"github.com/sluicedb/sluice/protocol"
)

// A Probe speeds a key's lookup. See table.Probe.
type Probe = table.Probe

// ProbeFor returns the Probe for a key's name.
func ProbeFor(name []byte) Probe { return table.ProbeFor(name) }

// Locate returns which of a lone node's keyspaces holds a key, and the key's Probe.
//
// No file and no other node depends on the choice, so it comes from the hash that the lookup needs
// anyway. Computing the key's slot would take a quarter of the time of a decision. Keys with the
// same protocol.ShortTag share a keyspace, as they share a slot in a cluster.
func Locate(name []byte, keyspaces int) (number int, probe Probe) {
	probe = ProbeFor(name)
	if keyspaces == 1 {
		return 0, probe
	}
	if len(name) > protocol.MaxShortTag || !protocol.IsTag(name) {
		return ProbeFor(protocol.ShortTag(name)).Choose(keyspaces), probe
	}
	return probe.Choose(keyspaces), probe
}

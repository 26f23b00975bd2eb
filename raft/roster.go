package raft

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluicedb/sluice/raft/group"
)

// A Member is a node of the cluster.
type Member struct {
	ID, Name, Address string
	// Leaving is set while the member's replicas move away.
	Leaving bool `json:",omitempty"`
}

func (m Member) peer() group.Peer { return group.Peer{ID: m.ID, Address: m.Address} }

func peersOf(members []Member) (peers []group.Peer) {
	for _, member := range members {
		peers = append(peers, member.peer())
	}
	return peers
}

// A roster is what all nodes must agree on, beyond the keys. One that has been
// published never changes.
type roster struct {
	Index   uint64
	Members []Member
	Removed []string
	// Splits are those that have been ordered. The leader of the group that has a split's first shard carries it out.
	Splits []Split `json:",omitempty"`

	formerScripts
}

// A Split begins a new group at a shard.
type Split struct{ Group, First int }

func (r *roster) member(id string) (Member, bool) {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return r.Members[i], true
	}
	return Member{}, false
}

func (r *roster) wasRemoved(id string) bool { return slices.Contains(r.Removed, id) }

// staying returns the members that may hold replicas.
func (r *roster) staying() []Member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return m.Leaving })
}

// firstShards returns where each group begins once all splits are done.
func (r *roster) firstShards(spec clusterSpec) map[int]int {
	first := spec.firstShards()
	for _, split := range r.Splits {
		first[split.Group] = split.First
	}
	return first
}

// splitWithin returns the oldest split that has been ordered for the group with these shards, and is
// still to be made.
func (r *roster) splitWithin(first, end int) (_ Split, pending bool) {
	for _, split := range r.Splits {
		if first < split.First && split.First < end {
			return split, true
		}
	}
	return Split{}, false
}

// A Change is one change to the roster. Making it twice does no harm.
type Change struct {
	// Join also has any other member of the same name leave.
	Join *Member `json:",omitempty"`
	// Leave is a member's name, and Forget the ID of one that has no replicas left.
	Leave  string `json:",omitempty"`
	Forget string `json:",omitempty"`
	Split  *Split `json:",omitempty"`

	formerScriptChange
}

func (r roster) with(change Change, spec clusterSpec) (*roster, error) {
	r.Members = slices.Clone(r.Members)
	markLeaving := func(name string) (found bool) {
		for i := range r.Members {
			if r.Members[i].Name == name {
				r.Members[i].Leaving, found = true, true
			}
		}
		return found
	}
	switch {
	case change.Join != nil:
		if _, known := r.member(change.Join.ID); !known && !r.wasRemoved(change.Join.ID) {
			markLeaving(change.Join.Name)
			r.Members = append(r.Members, *change.Join)
		}
	case change.Leave != "":
		if !markLeaving(change.Leave) {
			return nil, fmt.Errorf("no member is named %q", change.Leave)
		}
		if len(r.staying()) == 0 {
			return nil, errors.New("the last member cannot be removed")
		}
	case change.Forget != "" && !r.wasRemoved(change.Forget):
		r.Members = slices.DeleteFunc(r.Members, func(m Member) bool { return m.ID == change.Forget })
		r.Removed = append(slices.Clip(r.Removed), change.Forget)
	case change.Split != nil && !slices.Contains(r.Splits, *change.Split):
		first := r.firstShards(spec)
		if change.Split.Group != len(first) || slices.Contains(slices.Collect(maps.Values(first)), change.Split.First) {
			return nil, errors.New("another split came first; look at the cluster's status, and try again")
		}
		r.Splits = append(slices.Clip(r.Splits), *change.Split)
	default:
		return &r, r.applyFormer(change.formerScriptChange)
	}
	return &r, nil
}

func (r *roster) encode() []byte {
	encoded, _ := json.Marshal(r) // it has only strings, numbers and booleans
	return encoded
}

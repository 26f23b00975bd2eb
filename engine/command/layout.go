package command

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicedb/sluice/protocol"
)

// An Extent is a group and its shards, from First up to, but not including, End.
type Extent struct{ Group, First, End int }

// FirstShard returns the extent of the group's first shard alone. It is the Part for a call that may
// run anywhere in the group, because no split can cut one shard in two.
func (e Extent) FirstShard() Extent { return Extent{e.Group, e.First, e.First + 1} }

// A Layout says which group has which shards. It never changes: a split makes a new one.
type Layout struct {
	// Groups are in the order of their shards.
	Groups []Extent
	// byShard has each shard's index in Groups.
	byShard []int
}

// NewLayout takes the first shard of each group, by the group's number. A group
// ends where the next begins.
func NewLayout(shards int, firstShards map[int]int) *Layout {
	l := new(Layout)
	for group, first := range firstShards {
		l.Groups = append(l.Groups, Extent{group, first, shards})
	}
	slices.SortFunc(l.Groups, func(a, b Extent) int { return a.First - b.First })
	for i := range l.Groups {
		if i+1 < len(l.Groups) {
			l.Groups[i].End = l.Groups[i+1].First
		}
		l.byShard = append(l.byShard, slices.Repeat([]int{i}, l.Groups[i].End-l.Groups[i].First)...)
	}
	return l
}

// Shards returns the number of shards.
func (l *Layout) Shards() int { return len(l.byShard) }

// OfShard returns the index in Groups of the group that has a shard.
func (l *Layout) OfShard(shard int) int { return l.byShard[shard] }

// OfKey returns the index in Groups of the group that has a key.
func (l *Layout) OfKey(key []byte) int { return l.byShard[protocol.ShardOf(key, l.Shards())] }

// The results of Route that are not groups.
const (
	// NoGroup is for a call that needs no shard, and so runs on the node that received it.
	NoGroup = -1 - iota
	// Spread is for a call that RunSpread runs, in parts or steps that wait for other nodes.
	Spread
)

const groupAdvice = "a cluster of one group has no such rule"

var errCrossSlot = errors.New("CROSSSLOT Keys in request don't hash to the same slot. " +
	"Give them one hash tag, as in {user:42}:a and {user:42}:b; " + groupAdvice)

func needsAllGroups(spec *Spec, within string) error {
	return fmt.Errorf("CROSSSLOT '%s' needs all groups, and a %s runs in one; %s", spec.Name, within, groupAdvice)
}

// Route returns the index in Groups of the group that runs a request, or NoGroup, or Spread.
func (l *Layout) Route(r *Request) (group int, err error) {
	spec := r.Spec
	switch {
	case r.Part != (Extent{}):
		// A split may have cut the part in two since it was made.
		group = l.OfShard(r.Part.First)
		if l.Groups[group].End < r.Part.End {
			return Spread, nil
		}
		return group, nil
	case spec.Flags&AlwaysSpread != 0:
		return Spread, nil
	case !r.needsShards():
		return NoGroup, nil
	case len(l.Groups) == 1:
		return 0, nil
	case spec.ShardOf != nil:
		if shard := spec.ShardOf(r.Args); shard != Spread {
			return l.OfShard(min(shard, l.Shards()-1)), nil
		}
		return Spread, nil
	case spec.Spread != nil:
		return l.routeSpreadable(r), nil
	}
	return l.routeBySlot(r)
}

func (r *Request) needsShards() bool {
	return r.Spec.needsShards() || len(r.Watches) > 0 || slices.ContainsFunc(r.Queue, func(call Call) bool { return call.Spec.needsShards() })
}

// routeSpreadable returns the group of a call's keys if they all happen to be in one, and otherwise
// Spread.
func (l *Layout) routeSpreadable(r *Request) int {
	group := Spread
	for key := range r.Spec.KeysOf(r.Args) {
		if group != Spread && l.OfKey(key) != group {
			return Spread
		}
		group = l.OfKey(key)
	}
	return group
}

// routeBySlot routes a call whose keys must be used atomically. They must share a slot, and not merely
// a group, so that a call which works today still works after any later split.
func (l *Layout) routeBySlot(r *Request) (group int, err error) {
	var slots sameSlot
	for _, watch := range r.Watches {
		slots.add(watch.Slot)
	}
	for key := range r.Spec.KeysOf(r.Args) {
		slots.add(protocol.Slot(key))
	}
	for _, call := range r.Queue {
		if call.Spec.needsAllKeys() {
			return 0, needsAllGroups(call.Spec, "transaction")
		}
		for key := range call.Spec.KeysOf(call.Args) {
			slots.add(protocol.Slot(key))
		}
	}
	if slots.mixed {
		return 0, errCrossSlot
	}
	return l.OfShard(slots.slot * l.Shards() / protocol.Slots), nil
}

// sameSlot tells whether some slots are all one.
type sameSlot struct {
	slot         int
	known, mixed bool
}

func (s *sameSlot) add(slot int) {
	s.mixed = s.mixed || s.known && slot != s.slot
	s.slot, s.known = slot, true
}

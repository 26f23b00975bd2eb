package collection_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/collection"
	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/memory"
)

const now, expiresAt = 1, 1000

// A trial changes one key at random. It mostly grows the key in its first half
// and shrinks it in its second, so that it crosses the packed bounds and empties.
type trial struct {
	*testing.T
	*rand.Rand
	key       keyspace.Key
	growing   bool
	longItems bool
}

// A model is a plain version of a collection. step changes both in the same way,
// and compare checks everything that can be read from the collection.
type model interface {
	step(t *trial)
	compare(t *trial)
	len() int
}

func (t *trial) adds() bool { return t.growing == (t.IntN(5) > 0) }

func (t *trial) text() string {
	if t.longItems && t.IntN(100) == 0 {
		return strings.Repeat("x", 63+t.IntN(4))
	}
	return strconv.Itoa(t.IntN(3000) - 100)
}

// pick returns new text, or one of the names that exist.
func (t *trial) pick(names []string, existing bool) string {
	if existing && len(names) > 0 {
		return names[t.IntN(len(names))]
	}
	return t.text()
}

func (t *trial) span(length int) (start, end int) {
	start = t.IntN(length + 1)
	return start, start + t.IntN(length-start+1)
}

func runTrials(t *testing.T, newModel func() model) {
	const seeds, steps, stepsPerComparison = 6, 3600, 23
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			budget := memory.NewBudget(1 << 30)
			keys := keyspace.New(budget)
			defer keys.Clear()
			trial, model := &trial{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), longItems: seed%2 == 1}, newModel()
			var wasPacked, wasLarge bool
			for step := 0; step < steps || model.len() > 0; step++ {
				trial.growing = step < steps/2
				trial.key.Open(keys.DB(0), []byte("key"), keyspace.ProbeFor([]byte("key")), now)
				existed := trial.key.Exists()
				model.step(trial)

				require.Equal(t, model.len() > 0, trial.key.Exists())
				if !trial.key.Exists() {
					continue
				}
				if !existed {
					trial.key.Expire(expiresAt)
				}
				require.EqualValues(t, expiresAt, trial.key.ExpiresAt())
				wasPacked, wasLarge = wasPacked || trial.key.Object() == nil, wasLarge || trial.key.Object() != nil
				if step%stepsPerComparison == 0 {
					trial.rebuildObject()
					model.compare(trial)
				}
			}
			require.True(t, wasPacked && wasLarge)
			require.Zero(t, budget.Used())
		})
	}
}

// rebuildObject now and then replaces the key's object with one that is given
// the same members in another order, with some of them more than once.
func (t *trial) rebuildObject() {
	old, kind := t.key.Object(), t.key.Kind()
	if old == nil || t.IntN(8) > 0 {
		return
	}
	var members [][2][]byte
	for member, value := range old.Members() {
		members = append(members, [2][]byte{slices.Clone(member), slices.Clone(value)})
	}
	t.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	rebuilt := collection.NewObject(kind)
	for _, pair := range members {
		require.False(t, rebuilt.Remove(pair[0]))
		rebuilt.Put(pair[0], pair[1])
		if t.IntN(2) == 0 {
			rebuilt.Remove(pair[0])
		}
		rebuilt.Put(pair[0], pair[1])
	}
	require.LessOrEqual(t, rebuilt.Size(), old.Size())
	t.key.Delete()
	t.key.StoreObject(kind, expiresAt, rebuilt)
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(names, func(other string) bool { return other == name })
}

type hashModel struct {
	order  []string
	values map[string]string
}

func TestHash(t *testing.T) {
	runTrials(t, func() model { return &hashModel{values: map[string]string{}} })
}

func (m *hashModel) len() int { return len(m.order) }

func (m *hashModel) step(t *trial) {
	hash, adds := collection.OpenHash(&t.key), t.adds()
	name := t.pick(m.order, !adds || t.IntN(4) == 0)
	want, had := m.values[name]
	got, found := hash.Get([]byte(name))
	require.Equal(t, had, found)
	require.Equal(t, want, string(got))
	if !adds {
		require.Equal(t, had, hash.Remove([]byte(name)))
		delete(m.values, name)
		m.order = without(m.order, name)
		return
	}
	m.values[name] = t.text()[t.IntN(2):]
	require.Equal(t, !had, hash.Set([]byte(name), []byte(m.values[name])))
	if !had {
		m.order = append(m.order, name)
	}
}

func (m *hashModel) compare(t *trial) {
	hash, got := collection.OpenHash(&t.key), hashModel{values: map[string]string{}}
	hash.Each(func(name, value []byte) {
		got.order, got.values[string(name)] = append(got.order, string(name)), string(value)
	})
	require.Equal(t, m.len(), hash.Len())
	require.True(t, maps.Equal(m.values, got.values))
	if t.key.Object() == nil {
		require.Equal(t, m.order, got.order)
	}
}

type setModel struct{ members []string }

func TestSet(t *testing.T) { runTrials(t, func() model { return new(setModel) }) }

func (m *setModel) len() int { return len(m.members) }

func (m *setModel) step(t *trial) {
	set, adds := collection.OpenSet(&t.key), t.adds()
	member := t.pick(m.members, !adds && t.IntN(8) > 0)
	had := slices.Contains(m.members, member)
	require.Equal(t, had, set.Has([]byte(member)))
	if m.members = without(m.members, member); adds {
		require.Equal(t, !had, set.Add([]byte(member)))
		m.members = append(m.members, member)
	} else {
		require.Equal(t, had, set.Remove([]byte(member)))
	}
}

func (m *setModel) compare(t *trial) {
	set := collection.OpenSet(&t.key)
	var got []string
	var numbers []int
	set.Each(func(member []byte) {
		number, _ := strconv.Atoi(string(member))
		got, numbers = append(got, string(member)), append(numbers, number)
	})
	require.Equal(t, m.len(), set.Len())
	require.Equal(t, slices.Sorted(slices.Values(m.members)), slices.Sorted(slices.Values(got)))
	if t.key.Object() == nil && !t.longItems {
		require.IsIncreasing(t, numbers)
	}
}

type listModel struct{ items []string }

func TestList(t *testing.T) { runTrials(t, func() model { return new(listModel) }) }

func (m *listModel) len() int { return len(m.items) }

func (m *listModel) step(t *trial) {
	list, item, end := collection.OpenList(&t.key), t.text(), collection.End(t.IntN(2) == 0)
	count := min(t.IntN(4), m.len())
	switch adds := t.adds(); {
	case m.len() > 0 && t.IntN(4) == 0:
		index := t.IntN(m.len())
		require.Equal(t, m.items[index], string(list.At(index)))
		list.Set(index, []byte(item))
		m.items[index] = item
	case adds:
		list.Push(end, []byte(item))
		m.items = slices.Insert(m.items, map[collection.End]int{collection.Tail: m.len()}[end], item)
	case end == collection.Head:
		list.Drop(end, count)
		m.items = m.items[count:]
	default:
		list.Drop(end, count)
		m.items = m.items[:m.len()-count]
	}
}

func (m *listModel) compare(t *trial) {
	list, got := collection.OpenList(&t.key), []string{}
	start, end := t.span(m.len())
	list.Range(start, end, func(item []byte) { got = append(got, string(item)) })
	require.Equal(t, m.len(), list.Len())
	require.Equal(t, m.items[start:end], got)
}

type scored struct {
	member string
	score  float64
}

type sortedSetModel struct{ ranked []scored }

func TestSortedSet(t *testing.T) { runTrials(t, func() model { return new(sortedSetModel) }) }

func (m *sortedSetModel) len() int { return len(m.ranked) }

func (t *trial) score() float64 { return float64(t.IntN(80)-20) / 2 }

func (m *sortedSetModel) step(t *trial) {
	set, adds, member := collection.OpenSortedSet(&t.key, keyspace.SortedSet), t.adds(), t.text()
	if t.IntN(8) == 0 {
		start, end := t.span(m.len())
		end = min(end, start+2)
		set.RemoveRange(start, end)
		m.ranked = slices.Delete(m.ranked, start, end)
		return
	}
	if m.len() > 0 && (!adds || t.IntN(4) == 0) {
		member = m.ranked[t.IntN(m.len())].member
	}
	rank := slices.IndexFunc(m.ranked, func(s scored) bool { return s.member == member })
	score, found := set.Score([]byte(member))
	if require.Equal(t, rank >= 0, found); found {
		require.Equal(t, m.ranked[rank], scored{member, score})
		require.Equal(t, m.ranked[rank], scored{member, set.ScoreAt(rank)})
		require.Equal(t, rank, set.Rank([]byte(member), score))
		m.ranked = slices.Delete(m.ranked, rank, rank+1)
	}
	if !adds {
		require.Equal(t, found, set.Remove([]byte(member)))
		return
	}
	added := scored{member, t.score()}
	set.Set([]byte(member), added.score)
	rank, _ = slices.BinarySearchFunc(m.ranked, added, func(a, b scored) int {
		return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.member, b.member))
	})
	m.ranked = slices.Insert(m.ranked, rank, added)
}

func (m *sortedSetModel) compare(t *trial) {
	set := collection.OpenSortedSet(&t.key, keyspace.SortedSet)
	require.Equal(t, m.len(), set.Len())

	start, end := t.span(m.len())
	forward, backward := []scored{}, []scored{}
	set.Range(start, end, func(member []byte, score float64) { forward = append(forward, scored{string(member), score}) })
	set.RangeBackward(start, end, func(member []byte, score float64) { backward = append(backward, scored{string(member), score}) })
	slices.Reverse(backward)
	require.Equal(t, m.ranked[start:end], forward)
	require.Equal(t, m.ranked[start:end], backward)

	bound, inclusive, below := t.score(), t.IntN(2) == 0, 0
	for _, s := range m.ranked {
		if s.score < bound || inclusive && s.score == bound {
			below++
		}
	}
	require.Equal(t, below, set.CountBelow(bound, inclusive))
}

func TestMembersYieldsThoseThatStay(t *testing.T) {
	member := func(number int) []byte { return fmt.Appendf(nil, "%08d", number) }
	for _, kind := range []keyspace.Kind{keyspace.Hash, keyspace.Set, keyspace.List, keyspace.SortedSet, keyspace.Concurrency} {
		const count = 1000
		object, seen := collection.NewObject(kind), map[string]bool{}
		for number := range count {
			object.Put(member(number), member(0))
		}
		for name := range object.Members() {
			seen[string(name)] = true
			object.Remove(member(2*len(seen) - 1))
			object.Put(member(count+len(seen)%count), member(0))
		}
		for number := 0; number < count; number += 2 {
			require.True(t, seen[string(member(number))], "%v %d", kind, number)
		}
	}
}

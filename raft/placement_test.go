package raft

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func members(count int) (all []Member) {
	for i := range count {
		all = append(all, Member{ID: fmt.Sprint("id", i), Name: fmt.Sprint("node", i)})
	}
	return all
}

func ids(members []Member) (all []string) {
	for _, member := range members {
		all = append(all, member.ID)
	}
	return all
}

func TestReplicasSpreadEvenly(t *testing.T) {
	const replicas = 3
	for size := replicas; size <= 12; size++ {
		for _, groups := range []int{1, 2, 3, 4, 6, 12, 64} {
			load := make(map[string]int)
			for _, member := range members(size) {
				load[member.ID] = 0
			}
			for _, holders := range place(groups, members(size), replicas) {
				require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids(holders)))), replicas)
				for _, id := range ids(holders) {
					load[id]++
				}
			}
			counts := slices.Collect(maps.Values(load))
			assert.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 1, "%d groups on %d nodes", groups, size)
		}
	}
}

func TestAJoinMovesLittleMoreThanTheNewcomersShare(t *testing.T) {
	const groups, replicas = 64, 3
	for size := replicas + 1; size <= 12; size++ {
		before, after, moved := place(groups, members(size-1), replicas), place(groups, members(size), replicas), 0
		for group := range groups {
			moved += len(slices.DeleteFunc(after[group], func(m Member) bool { return slices.Contains(before[group], m) }))
		}
		assert.LessOrEqual(t, moved, 2*groups*replicas/size, "to %d nodes", size)
	}
}

func TestPlacementGoesByNamesAlone(t *testing.T) {
	before, after := members(5), members(5)
	after[2].ID = "replacement"
	slices.Reverse(after)
	sameName := func(a, b Member) bool { return a.Name == b.Name }
	moved := place(64, after, 3)
	for group, holders := range place(64, before, 3) {
		assert.True(t, slices.EqualFunc(holders, moved[group], sameName))
	}
	assert.Len(t, place(1, members(2), 3)[0], 2)
}

func TestLeadersSpreadEvenly(t *testing.T) {
	for size := 1; size <= 12; size++ {
		for _, groups := range []int{1, 3, 6, 16, 64, 256} {
			var candidates [][]string
			for _, holders := range place(groups, members(size), 3) {
				candidates = append(candidates, ids(holders))
			}
			leaders := spreadLeaders(candidates)
			for group, leader := range leaders {
				require.Contains(t, candidates[group], leader)
			}
			assert.Equal(t, (groups+size-1)/size, slices.Max(loads(leaders)), "%d groups on %d nodes", groups, size)
		}
	}
	assert.Equal(t, []string{"", "b", "a"}, spreadLeaders([][]string{nil, {"a", "b"}, {"a"}}))
}

func TestLeadersThatAreSpreadStay(t *testing.T) {
	all := []string{"a", "b", "c"}
	assert.Equal(t, []string{"c"}, chooseLeaders([][]string{all}, []string{"c"}))
	assert.Equal(t, []string{"c", "a"}, chooseLeaders([][]string{all, all}, []string{"c", "a"}))
	assert.Equal(t, []string{"a", "b"}, chooseLeaders([][]string{all, all}, []string{"c", "c"}))
	assert.Equal(t, []string{"a"}, chooseLeaders([][]string{all}, []string{"gone"}))
}

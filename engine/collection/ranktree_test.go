package collection

import (
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// The tree grows to three levels and shrinks to nothing, and is compared with a sorted slice.
func TestLargeSortedSetAgreesWithASlice(t *testing.T) {
	const size = 10_000
	random, tree := rand.New(rand.NewPCG(1, 2)), newScoreTree()
	var model []scored
	check := func() {
		start := random.IntN(len(model) + 1)
		end := min(start+random.IntN(3*maxNodeItems), len(model))
		for _, backward := range []bool{false, true} {
			walked := []scored{}
			tree.walk(start, end, backward, func(member []byte, score float64) { walked = append(walked, scored{score, string(member)}) })
			if backward {
				slices.Reverse(walked)
			}
			require.Equal(t, model[start:end], walked)
		}
		bound := float64(random.IntN(size/4+2) - 1)
		below := sort.Search(len(model), func(i int) bool { return model[i].score >= bound })
		require.Equal(t, below, tree.order.countUntil(point{score: bound, anyMember: true}))
	}
	for i := range size {
		item := scored{float64(random.IntN(size / 4)), strconv.Itoa(i)}
		tree.set(item.member, item.score)
		model = slices.Insert(model, sort.Search(len(model), func(i int) bool { return item.less(model[i]) }), item)
		if i%10 == 0 {
			check()
		}
	}
	for len(model) > 0 {
		rank := random.IntN(len(model)) * random.IntN(2) // a log drops its oldest
		require.Equal(t, model[rank], tree.order.at(rank))
		require.True(t, tree.remove(model[rank].member))
		if model = slices.Delete(model, rank, rank+1); len(model)%10 == 0 {
			check()
		}
	}
	require.Empty(t, tree.order.items)
}

package raft

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRosterChanges(t *testing.T) {
	const raced = "another split came first; look at the cluster's status, and try again"
	current := &roster{Members: members(2)}
	replacement := Member{ID: "new", Name: "node0"}
	for _, step := range []struct {
		change           Change
		members, staying []string
		refusal          string
	}{
		{change: Change{Join: &replacement}, members: []string{"id0", "id1", "new"}, staying: []string{"id1", "new"}},
		{change: Change{Forget: "id0"}, members: []string{"id1", "new"}, staying: []string{"id1", "new"}},
		{change: Change{Join: &members(1)[0]}, members: []string{"id1", "new"}, staying: []string{"id1", "new"}},
		{change: Change{Leave: "nobody"}, refusal: `no member is named "nobody"`},
		{change: Change{Split: &Split{Group: 1, First: 6}}, members: []string{"id1", "new"}, staying: []string{"id1", "new"}},
		{change: Change{Split: &Split{Group: 1, First: 3}}, refusal: raced},
		{change: Change{Split: &Split{Group: 2, First: 6}}, refusal: raced},
		{change: Change{Leave: "node1"}, members: []string{"id1", "new"}, staying: []string{"new"}},
		{change: Change{Leave: "node0"}, refusal: "the last member cannot be removed"},
	} {
		// A change is sent again when its answer is lost.
		for range 2 {
			changed, err := current.with(step.change, clusterSpec{Shards: 12, Groups: 1})
			if step.refusal != "" {
				require.EqualError(t, err, step.refusal)
				continue
			}
			require.NoError(t, err)
			current = changed
			assert.Equal(t, step.members, ids(current.Members))
			assert.Equal(t, step.staying, ids(current.staying()))
		}
	}
	assert.Equal(t, []string{"id0"}, current.Removed)
	assert.Equal(t, []Split{{Group: 1, First: 6}}, current.Splits)
}

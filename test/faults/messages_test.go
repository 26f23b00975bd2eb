package faults

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/test/harness"
)

func TestAMessageGetsAroundALinkThatIsCut(t *testing.T) {
	t.Parallel()
	c := newCluster(t, harness.SteadyLeaders)
	leader := c.Leader(0)
	follower := c.others(leader)[0]
	subscriber := follower.Dial(t)
	subscriber.Do("SUBSCRIBE", "jobs")
	c.insist(leader, "PUBLISH", "jobs", "before")
	assert.Equal(t, `["message" "jobs" "before"]`, subscriber.Receive().String())

	c.cut(separate(leader.Name, follower.Name))
	c.insist(leader, "PUBLISH", "jobs", "during")
	assert.Equal(t, `["message" "jobs" "during"]`, subscriber.Receive().String())
	c.heal()
	c.insist(leader, "PUBLISH", "jobs", "after")
	assert.Equal(t, `["message" "jobs" "after"]`, subscriber.Receive().String())
}

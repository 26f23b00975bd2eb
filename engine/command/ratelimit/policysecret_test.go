package ratelimit_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/commandtest"
)

func TestOtherRegionsFindASecretsOverrideWithoutTheSecret(t *testing.T) {
	here, there := commandtest.NewPolicyNode(t, 8), commandtest.NewPolicyNode(t, 8)
	for _, region := range []commandtest.PolicyNode{here, there} {
		region.Load(`{g: {limits: [1/m], scope: global, overrides: {"sk_*": [10/h]}}}`)
	}
	assert.Equal(t, "[1 10 6 0 1440000]", here.Do("RL.CHECKSECRET sk_a g COST 4"))
	tallies := slices.Collect(maps.Keys(here.Host.Marked))
	require.Len(t, tallies, 1)
	assert.NotContains(t, tallies[0], "sk_")

	tell(here, there)
	assert.Equal(t, "[1 10 5 0 1800000]", there.Do("RL.CHECKSECRET sk_a g"))
}

func TestAnAdjustmentOfAnIdleSecretStoresOnlyItsDigest(t *testing.T) {
	n := commandtest.NewPolicyNode(t, 8)
	n.Load("{p: {limits: [10/h]}}")
	n.Do("RL.POLICY ADJUST sk_a p 4 SECRET")
	assert.NotContains(t, n.Do("KEYS *"), "sk_a")
	assert.EqualValues(t, 5, decide(n.Node, "RL.CHECKSECRET sk_a p").remaining)
}

package command_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOtherRegionsFindASecretsOverrideWithoutTheSecret(t *testing.T) {
	here, there := newPolicyNode(t, 8), newPolicyNode(t, 8)
	for _, region := range []policyNode{here, there} {
		region.load(`{g: {limits: [1/m], scope: global, overrides: {"sk_*": [10/h]}}}`)
	}
	assert.Equal(t, "[1 10 6 0 1440000]", here.do("RL.CHECKSECRET sk_a g COST 4"))
	tallies := slices.Collect(maps.Keys(here.host.marked))
	require.Len(t, tallies, 1)
	assert.NotContains(t, tallies[0], "sk_")

	here.tell(there)
	assert.Equal(t, "[1 10 5 0 1800000]", there.do("RL.CHECKSECRET sk_a g"))
}

func TestAnAdjustmentOfAnIdleSecretStoresOnlyItsDigest(t *testing.T) {
	n := newPolicyNode(t, 8)
	n.load("{p: {limits: [10/h]}}")
	n.do("RL.POLICY ADJUST sk_a p 4 SECRET")
	assert.NotContains(t, n.do("KEYS *"), "sk_a")
	assert.EqualValues(t, 5, n.decide("RL.CHECKSECRET sk_a p").remaining)
}

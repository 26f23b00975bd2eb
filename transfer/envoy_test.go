package transfer

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/engine/keyspace"
	"github.com/sluicedb/sluice/engine/limiter"
	"github.com/sluicedb/sluice/server/envoy/descriptor"
	"github.com/sluicedb/sluice/server/reload"
)

const (
	day = 86_400
	// midnight is the start of the current window, in seconds since the Unix epoch.
	midnight = 20_833 * day
	noon     = (midnight + day/2) * time.Second
)

func converterAtNoon(t *testing.T) *counterConverter {
	t.Helper()
	const file = "{domain: shop, descriptors: [{key: user, rate_limit: {unit: day, requests_per_unit: 10}}]}"
	limits, err := descriptor.Parse([]reload.File{{Path: "shop.yaml", Content: []byte(file)}})
	require.NoError(t, err)
	return &counterConverter{Envoy: Envoy{Limits: limits, KeyPrefix: "rl:"}, node: &node{time: noon, timeRead: time.Now()}}
}

func TestACounterBecomesALimiterWithItsHits(t *testing.T) {
	c := converterAtNoon(t)
	require.NoError(t, c.convert(fmt.Sprint("rl:shop_user_ann_", midnight), "7"))
	assert.Equal(t, 1, c.converted)

	records := queuedRecords(t, c.node)
	require.Len(t, records, 1)
	stored := records[0]
	assert.Contains(t, string(stored.Key), "user=ann")
	assert.EqualValues(t, keyspace.Limiter, stored.Kind)
	assert.EqualValues(t, (midnight+day)*1000, stored.ExpiresAt)

	daily, err := c.rules.Parse([]byte("fixed:10/d"))
	require.NoError(t, err)
	var l limiter.Limiter
	l.Load(stored.Value, stored.ExpiresAt, daily)
	l.Apply(daily, noon.Milliseconds())
	assert.EqualValues(t, 7, l.Used())
}

func TestOtherStringsBecomeNoLimiter(t *testing.T) {
	c := converterAtNoon(t)
	unmatched := fmt.Sprint("rl:shop_team_red_", midnight)
	for name, value := range map[string]string{
		fmt.Sprint("rl:shop_user_yesterday_", midnight-day): "7",
		fmt.Sprint("shop_user_unprefixed_", midnight):       "7",
		fmt.Sprint("rl:shop_user_text_", midnight):          "seven",
		fmt.Sprint("rl:shop_user_unused_", midnight):        "0",

		"rl:session": "7",
		unmatched:    "7",
	} {
		require.NoError(t, c.convert(name, value))
		assert.Empty(t, c.node.records, name)
	}
	assert.Zero(t, c.converted)
	assert.Equal(t, skipped{keys: 1, example: unmatched}, c.unmatched)
}

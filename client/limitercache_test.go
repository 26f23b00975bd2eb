package client

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLimiterCacheKeepsTheRecentKeysAndIsBounded(t *testing.T) {
	const busyKey, keys = 0, 5 * maxFallbackKeys / 2
	var c limiterCache
	c.store(busyKey, localLimiter{expiresAt: 10})
	for key := uint64(1); key <= keys; key++ {
		c.store(key, localLimiter{expiresAt: 10})
		c.use(busyKey)
	}
	assert.Zero(t, c.find(1))
	assert.NotZero(t, c.find(busyKey))
	assert.NotZero(t, c.find(keys-maxFallbackKeys+2))
}

func TestTheLimiterCacheForgetsOnlyWhatIsRestored(t *testing.T) {
	c := limiterCache{older: generation{map[uint64]localLimiter{1: {expiresAt: 20}}, 20}}
	c.store(1, localLimiter{expiresAt: 10})
	c.forgetRestored(15)
	assert.EqualValues(t, 10, c.find(1).expiresAt, "the outdated entry stays hidden")
	c.forgetRestored(20)
	assert.Zero(t, c)
}

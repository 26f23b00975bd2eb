package client

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLocalSlotsEndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(clockOrigin)) // the bubble's clock starts in the past
		f := newFallback(time.Second)
		acquire := func(holder string, lifetime time.Duration) Decision {
			return f.acquire(1, Slots{Max: 2, Lifetime: lifetime}, holder, call{}, nil)
		}
		assert.True(t, acquire("a", time.Minute).Allowed)
		assert.True(t, acquire("b", 2*time.Minute).Allowed)
		assert.True(t, acquire("a", 3*time.Minute).Allowed, "a renewal")
		assert.Equal(t, Decision{Source: FailedLocal, Limit: 2, Wait: 2 * time.Minute, Reset: 3 * time.Minute}, acquire("c", time.Second))

		time.Sleep(2 * time.Minute)
		assert.Equal(t, Decision{Allowed: true, Source: FailedLocal, Limit: 2, Reset: time.Minute}, acquire("c", time.Second))
		assert.False(t, f.release(1, "b"))
		assert.True(t, f.release(1, "a"))
		assert.Equal(t, Never, f.acquire(2, Slots{Lifetime: time.Second}, "a", call{}, nil).Wait)
	})
}

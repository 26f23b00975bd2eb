package wakeup

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSleepersWakeAtTheSameMultiple(t *testing.T) {
	// The simulated clock starts at a whole second.
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, 200*time.Millisecond, UntilNext(200*time.Millisecond))
		time.Sleep(230 * time.Millisecond)
		assert.Equal(t, 170*time.Millisecond, UntilNext(200*time.Millisecond))
	})
}

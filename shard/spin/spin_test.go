package spin

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestUntilGivesUp(t *testing.T) {
	calls := 0
	assert.True(t, Until(func() bool { calls++; return true }))
	assert.Equal(t, 1, calls)
	assert.False(t, Until(func() bool { return false }))
}

func TestLockExcludesOthersHoweverLongItIsHeld(t *testing.T) {
	const holders, rounds = 4, 200
	var mutex sync.Mutex
	var running sync.WaitGroup
	count := 0
	for range holders {
		running.Go(func() {
			for round := range rounds {
				Lock(&mutex)
				seen := count
				if round%50 == 0 {
					time.Sleep(time.Millisecond)
				}
				count = seen + 1
				mutex.Unlock()
			}
		})
	}
	running.Wait()
	assert.Equal(t, holders*rounds, count)
}

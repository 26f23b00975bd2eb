package memory

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

// holding adds a connection that holds some megabytes, and returns whether it has been closed.
func holding(account *ClientAccount, megabytes int64) (closed *bool) {
	closed = new(bool)
	account.NewConnShare(func(int64) { *closed = true }).Set(megabytes << 20)
	return closed
}

func TestTheConnectionThatHoldsMostIsClosed(t *testing.T) {
	account := NewClientAccount(10 << 20)
	small, large := holding(account, 2), holding(account, 5)
	last := holding(account, 4)
	assert.Equal(t, []bool{false, true, false}, []bool{*small, *large, *last})
	assert.EqualValues(t, 6<<20, account.Used())
	assert.True(t, *holding(account, 4), "among equals, the one that asks")
	assert.False(t, *last)
}

func TestALargeReplyClosesOnlyALargerConnection(t *testing.T) {
	account := NewClientAccount(10 << 20)
	large, small := holding(account, 5), holding(account, 3)
	replies := account.NewReplyShare(1)
	assert.False(t, replies.Grow(6<<20))
	assert.False(t, *large)
	assert.True(t, replies.Grow(4<<20))
	assert.Equal(t, []bool{true, false}, []bool{*large, *small})
	assert.EqualValues(t, 7<<20, account.Used())

	assert.False(t, *holding(account, 4), "the reply moves to its connection")
	replies.Release()
	assert.EqualValues(t, 7<<20, account.Used())
}

func TestRepliesThatAreHeldTwiceGetHalfTheRoom(t *testing.T) {
	account := NewClientAccount(10 << 20)
	first, second := account.NewReplyShare(2), account.NewReplyShare(2)
	assert.True(t, first.Grow(3<<20))
	assert.Equal(t, 2<<20, second.Room(0))
	assert.False(t, second.Grow(3<<20))
}

func TestAnAccountIsEmptyOnceAllHaveLeft(t *testing.T) {
	account := NewClientAccount(1000)
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for range 200 {
				var evictions atomic.Int64
				share := account.NewConnShare(func(int64) { assert.EqualValues(t, 1, evictions.Add(1)) })
				for bytes := int64(0); share.Set(bytes); bytes += 100 {
					assert.Less(t, bytes, int64(2000))
				}
				assert.False(t, share.Release())
			}
		})
	}
	clients.Wait()
	assert.Zero(t, account.Used())
	assert.Empty(t, account.conns)
}

package server

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/server/reload"
	"github.com/sluicedb/sluice/test/harness"
)

func TestClientThatNeverAuthenticatesIsClosed(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		users := new(access.Users)
		users.Add(access.User{Name: access.DefaultUser}, "secret")
		n.config.Users, _ = reload.Open(reload.Source[access.Users]{
			List:  func() ([]string, error) { return nil, nil },
			Parse: func([]reload.File, *access.Users) (*access.Users, error) { return users, nil },
		})
		n.config.GuestTime = time.Second
		n.serve()
		member := harness.Dial(t, n.address)
		assert.Equal(t, "OK", member.Do("AUTH", "secret").Text)

		stranger := harness.Dial(t, n.address)
		assert.Empty(t, stranger.ReceiveAll())
		assert.Equal(t, "PONG", member.Do("PING").Text)
	})
}

package server

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestInfoCountsWhatDashboardsShow(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		c, subscriber := n.start(), n.dial()
		expect(t, c, "+OK", "SET", "large", strings.Repeat("x", mebibyte), "EX", "1")
		expect(t, c, "+OK", "SET", "lasting", "1")
		c.Pipeline([]string{"GET", "large"}, []string{"GET", "large"})
		subscriber.Pipeline([]string{"SUBSCRIBE", "a"}, []string{"SUBSCRIBE", "b"}, []string{"PSUBSCRIBE", "*"})
		assert.Zero(t, c.Info("expired_keys"))

		const smallCalls = 16 << 10
		assert.InDelta(t, mebibyte, c.Info("total_net_input_bytes"), smallCalls)
		assert.InDelta(t, 2*mebibyte, c.Info("total_net_output_bytes"), smallCalls)
		assert.Equal(t, 2, c.Info("pubsub_channels"))
		assert.Equal(t, 1, c.Info("pubsub_patterns"))
		assert.Regexp(t, `used_cpu_user:\d+\.\d{6}\r`, c.Do("INFO", "cpu").Text)
		n.elapsed.Store(int64(time.Second))
		awaitInfo(t, c, "expired_keys", 1)
	})
}

package server

import (
	"crypto/tls"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestMessagesKeepTheOrderOfTheirScripts(t *testing.T) {
	const publishers, each = 4, 200
	onEachDriver(t, func(t *testing.T, n *node) {
		subscriber := n.start()
		expect(t, subscriber, `["subscribe" "count" 1]`, "SUBSCRIBE", "count")
		var running sync.WaitGroup
		defer running.Wait()
		for range publishers {
			c := n.dial()
			running.Go(func() {
				for range each {
					assert.EqualValues(t, 1, c.Do("EVAL", "return redis.call('PUBLISH', 'count', redis.call('INCR', 'n'))", "0").Int)
				}
			})
		}
		for i := range publishers * each {
			require.Equal(t, strconv.Itoa(i+1), subscriber.Receive().Items[2].Text)
		}
	})
}

func TestMessagesComeOnlyBetweenTheConfirmations(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		subscriber, publisher := n.start(), n.dial()
		done := make(chan struct{})
		var running sync.WaitGroup
		running.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					publisher.Do("PUBLISH", "news", "hello")
				}
			}
		})
		defer running.Wait()
		defer close(done)
		for range 100 {
			expect(t, subscriber, `["subscribe" "news" 1]`, "SUBSCRIBE", "news")
			subscriber.Write("UNSUBSCRIBE\r\nPING\r\n")
			for reply := subscriber.Receive(); reply.Items[0].Text != "unsubscribe"; reply = subscriber.Receive() {
				require.Equal(t, `["message" "news" "hello"]`, reply.String())
			}
			require.Equal(t, "+PONG", subscriber.Receive().String())
		}
	})
}

func TestASubscriberThatDoesNotReadIsClosed(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		n.config.MaxClientMemory = 8 * mebibyte
		publisher, slow, prompt := n.start(), n.dial(), n.dial()
		slow.Do("SUBSCRIBE", "news")
		prompt.Do("SUBSCRIBE", "news")
		payload := strings.Repeat("x", mebibyte)
		for sent := 0; publisher.Do("PUBLISH", "news", payload).Int == 2; sent++ {
			require.Len(t, prompt.Receive().Items[2].Text, mebibyte)
			require.Less(t, sent, MaxUnsentBytes/mebibyte)
		}
		require.Len(t, prompt.Receive().Items[2].Text, mebibyte)
		awaitInfo(t, publisher, "connected_clients", 2)
		assert.Contains(t, n.log.String(), "--max-client-memory")
	})
}

func TestAMailboxIsBoundedLikeReplies(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		publisher, subscriber := n.start(), n.dial()
		// Each pattern gets its own copy of a message.
		for stars := range 2 * MaxUnsentBytes / (8 * mebibyte) {
			subscriber.Do("PSUBSCRIBE", strings.Repeat("*", stars+1))
		}
		publisher.Do("PUBLISH", "news", strings.Repeat("x", 8*mebibyte))
		replies := subscriber.ReceiveAll()
		assert.Contains(t, replies[len(replies)-1].Text, "its unsent replies are past")
		expect(t, publisher, "0", "PUBSUB", "NUMPAT")
	})
}

func TestMessagesAreEncrypted(t *testing.T) {
	withTLS(t, func(t *testing.T, _ *node, _ *interceptedConn, session *tls.Conn) {
		c := harness.NewClient(t, session)
		c.Do("HELLO", "3")
		c.Do("SUBSCRIBE", "news")
		expect(t, c, "1", "PUBLISH", "news", "hello")
		assert.Equal(t, `>["message" "news" "hello"]`, c.Receive().String())
	})
}

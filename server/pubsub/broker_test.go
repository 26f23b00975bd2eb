package pubsub

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/test/harness"
)

type inbox chan command.Delivery

func (i inbox) Receive(delivery command.Delivery) { i <- delivery }

var (
	news     = command.Topic{Name: "news"}
	anything = command.Topic{Name: "*", IsPattern: true}
)

func publish(b *Broker, payload string) (receivers int) {
	message, receivers, _ := b.NewMessage(news.Name, payload)
	b.Publish([]*command.Message{message})
	return receivers
}

func TestAMessageSkipsSubscriptionsMadeWhileItWaited(t *testing.T) {
	b, early, late := NewBroker(nil), make(inbox, 2), make(inbox, 2)
	b.Subscribe(early, news)
	b.Subscribe(early, anything)
	message, receivers, _ := b.NewMessage(news.Name, "hello")
	b.Subscribe(late, news)
	b.Publish([]*command.Message{message})
	assert.Equal(t, 2, receivers)
	assert.Len(t, early, 2)
	assert.Empty(t, late)

	b.Unsubscribe(early, news)
	b.Unsubscribe(early, anything)
	b.Unsubscribe(late, news)
	assert.Empty(t, b.Topics())
}

// onePeer is a cluster whose other member is whichever broker the test has put there.
type onePeer struct {
	broker atomic.Pointer[Broker]
	conns  chan net.Conn
}

func (*onePeer) Peers() []string { return []string{"peer"} }

func (p *onePeer) DialBroker(context.Context, string) (net.Conn, error) {
	broker := p.broker.Load()
	if broker == nil {
		return nil, errors.New("the peer is down")
	}
	near, far := net.Pipe()
	p.conns <- far
	go broker.Serve(far)
	return near, nil
}

func TestAPeerThatRestartsLearnsTheCountsAgain(t *testing.T) {
	peer := &onePeer{conns: make(chan net.Conn, 1)}
	b := NewBroker(peer)
	b.Subscribe(make(inbox, 2), news)
	for range 2 {
		remote, received := NewBroker(nil), make(inbox, 1)
		peer.broker.Store(remote)
		harness.Eventually(t, "the peer knows of the subscriber", func() bool {
			b.Upkeep()
			return remote.Subscribers(news) == 1
		})
		remote.Subscribe(received, anything)
		publish(b, "hello")
		assert.Equal(t, "hello", (<-received).Payload)

		peer.broker.Store(nil)
		assert.NoError(t, (<-peer.conns).Close())
		harness.Eventually(t, "the peer forgets the subscriber", func() bool { return remote.Subscribers(news) == 0 })
	}
}

// frozenPeer never lets a connection open.
type frozenPeer struct{}

func (frozenPeer) Peers() []string { return []string{"peer"} }

func (frozenPeer) DialBroker(ctx context.Context, _ string) (net.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestWhatWaitsForAFrozenPeerIsBounded(t *testing.T) {
	b, payload := NewBroker(frozenPeer{}), string(make([]byte, maxBacklogBytes/4))
	for range 20 {
		publish(b, payload)
		assert.LessOrEqual(t, b.relay.conns["peer"].backlog.bytes, maxBacklogBytes)
	}
	c := b.relay.conns["peer"]
	assert.False(t, c.backlog.expire(b.relay.uptime()+backlogTime+1))
	assert.Zero(t, c.backlog.bytes)
	c.fail()
}

// A faultyLink leads to one broker. While it is cut, no connection opens. While it is deaf, what the
// broker answers is lost.
type faultyLink struct {
	remote    *Broker
	cut, deaf atomic.Bool
	conn      atomic.Pointer[net.Conn]
}

func (*faultyLink) Peers() []string { return []string{"peer"} }

func (l *faultyLink) DialBroker(context.Context, string) (net.Conn, error) {
	if l.cut.Load() {
		return nil, errors.New("the link is cut")
	}
	near, far := net.Pipe()
	l.conn.Store(&far)
	go l.remote.Serve(faultyConn{far, l})
	return near, nil
}

func (l *faultyLink) hangUp() { _ = (*l.conn.Load()).Close() }

type faultyConn struct {
	net.Conn
	link *faultyLink
}

func (c faultyConn) Write(data []byte) (int, error) {
	if c.link.deaf.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func TestABrokenLinkNeitherLosesNorRepeatsMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, received := &faultyLink{remote: NewBroker(nil)}, make(inbox, 10)
		b := NewBroker(link)
		expect := func(want ...string) {
			t.Helper()
			for range 5 {
				time.Sleep(time.Second)
				b.Upkeep()
			}
			var got []string
			for len(received) > 0 {
				got = append(got, (<-received).Payload)
			}
			assert.Equal(t, want, got)
		}
		link.remote.Subscribe(received, news)
		link.deaf.Store(true)
		publish(b, "unconfirmed")
		expect("unconfirmed")

		link.cut.Store(true)
		link.hangUp()
		publish(b, "first")
		publish(b, "second")
		expect()
		link.deaf.Store(false)
		link.cut.Store(false)
		expect("first", "second")
		assert.Empty(t, b.relay.conns["peer"].backlog.after(0))

		link.cut.Store(true)
		link.hangUp()
		publish(b, "before the restart")
		expect()
		link.remote = NewBroker(nil)
		link.remote.Subscribe(received, news)
		publish(b, "after the restart")
		link.cut.Store(false)
		expect("after the restart")
		link.hangUp()
		time.Sleep(time.Second)
	})
}

// A client that has moved here from another node may have got the message there.
func TestADelayedMessageSkipsThoseWhoSubscribedAfterItWasPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, early, late := &faultyLink{remote: NewBroker(nil)}, make(inbox, 1), make(inbox, 1)
		b := NewBroker(link)
		link.cut.Store(true)
		link.remote.Subscribe(early, news)
		time.Sleep(time.Second)
		publish(b, "delayed")
		time.Sleep(time.Second)
		link.remote.Subscribe(late, news)
		link.cut.Store(false)
		b.Upkeep()
		time.Sleep(time.Second)
		assert.Len(t, early, 1)
		assert.Empty(t, late)
		link.hangUp()
		time.Sleep(time.Second)
	})
}

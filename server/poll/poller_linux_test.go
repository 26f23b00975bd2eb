package poll

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

// onEachPoller runs a test with io_uring, and as it would run where that is forbidden.
func onEachPoller(t *testing.T, test func(*testing.T, *Poller)) {
	t.Run("io_uring", func(t *testing.T) {
		p := newPoller(t)
		if p.ring == nil {
			t.Skip("this system does not allow io_uring")
		}
		test(t, p)
	})
	t.Run("plain", func(t *testing.T) {
		p := newPoller(t)
		if p.ring != nil {
			p.ring.close()
			p.ring = nil
		}
		test(t, p)
	})
}

func newPoller(t *testing.T) *Poller {
	p, err := New()
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

func connect(t *testing.T) (Socket, *harness.Client) {
	listener := harness.Listen(t)
	peer := harness.Dial(t, listener.Addr().String())
	accepted, err := listener.Accept()
	require.NoError(t, err)
	socket, err := Detach(accepted)
	require.NoError(t, err)
	t.Cleanup(socket.Close)
	return socket, peer
}

func awaitReadable(t *testing.T, p *Poller, count int) {
	harness.Eventually(t, "the sockets are readable", func() bool {
		events := p.Wait()
		return len(events) == count
	})
}

func TestEachTransferReachesItsOwnSocket(t *testing.T) {
	onEachPoller(t, func(t *testing.T, p *Poller) {
		var sockets [MaxTransfers]Socket
		var peers [MaxTransfers]*harness.Client
		for i := range sockets {
			sockets[i], peers[i] = connect(t)
			require.NoError(t, p.Add(sockets[i]))
		}
		// Batches of every size make the ring wrap at many places.
		for size := 1; size <= MaxTransfers; size++ {
			transfers := make([]Transfer, size)
			for i := range transfers {
				peers[i].Write(fmt.Sprintf("+%d of %d\r\n", i, size))
				transfers[i] = Transfer{Socket: sockets[i], Data: make([]byte, 32)}
			}
			awaitReadable(t, p, size)
			p.Read(transfers)
			for i, read := range transfers {
				require.NoError(t, read.Err)
				transfers[i].Data = read.Data[:read.Count]
			}
			p.Write(transfers)
			for i, write := range transfers {
				require.Equal(t, len(write.Data), write.Count)
				require.Equal(t, fmt.Sprintf("%d of %d", i, size), peers[i].Receive().Text)
			}
		}
	})
}

func TestReadsTellSilenceFromTheEnd(t *testing.T) {
	onEachPoller(t, func(t *testing.T, p *Poller) {
		var reads [4]Transfer
		var peers [len(reads)]*harness.Client
		for i := range reads {
			reads[i].Data = make([]byte, 8)
			reads[i].Socket, peers[i] = connect(t)
			require.NoError(t, p.Add(reads[i].Socket))
		}
		const silent, closed, reset, shutDown = 0, 1, 2, 3
		peers[closed].Close()
		require.NoError(t, peers[reset].Conn.(*net.TCPConn).SetLinger(0))
		peers[reset].Close()
		reads[shutDown].Socket.Shutdown()
		awaitReadable(t, p, 3)

		p.Read(reads[:])
		assert.Zero(t, reads[silent].Count)
		assert.NoError(t, reads[silent].Err)
		assert.ErrorIs(t, reads[closed].Err, io.EOF)
		assert.ErrorContains(t, reads[reset].Err, "reset")
		assert.ErrorIs(t, reads[shutDown].Err, io.EOF)

		p.Write(reads[reset:])
		assert.ErrorContains(t, reads[reset].Err, "broken pipe")
		assert.ErrorContains(t, reads[shutDown].Err, "broken pipe")
	})
}

func TestAFullSocketDoesNotBlock(t *testing.T) {
	onEachPoller(t, func(t *testing.T, p *Poller) {
		full, peer := connect(t)
		other, _ := connect(t)
		writes := []Transfer{{Socket: full, Data: make([]byte, 1<<20)}, {Socket: other, Data: []byte{0}}}
		sent := 0
		for p.Write(writes); writes[0].Count > 0; p.Write(writes) {
			sent += writes[0].Count
		}
		require.NoError(t, writes[0].Err)
		assert.Equal(t, 1, writes[1].Count)

		require.NoError(t, p.Add(full))
		require.NoError(t, p.WatchWrites(full, true))
		_, err := io.CopyN(io.Discard, peer.Conn, int64(sent))
		require.NoError(t, err)
		events := p.Wait()
		for len(events) == 0 { // a signal interrupted the wait
			events = p.Wait()
		}
		assert.Equal(t, full, events[0].Socket())
		assert.True(t, events[0].Writable())
		assert.False(t, events[0].Readable())
	})
}

func TestWakeIsReportedOnce(t *testing.T) {
	p := newPoller(t)
	socket, peer := connect(t)
	require.NoError(t, p.Add(socket))
	p.Wake()
	p.Wake()
	assert.Empty(t, p.Wait())
	p.Wake()
	assert.Empty(t, p.Wait())

	peer.Write("x")
	awaitReadable(t, p, 1)
}

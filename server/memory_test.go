package server

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/test/harness"
)

func TestAPartialRequestIsChargedForItsArguments(t *testing.T) {
	const sent, sliceSize = 100_000, 24
	c := newDirectConn(newNode(t, 0))
	c.serve(fmt.Sprintf("*%d\r\n", sent+1) + strings.Repeat("$1\r\nk\r\n", sent))
	assert.Greater(t, int(c.inputSize.Load()), sent*sliceSize)
}

func TestABatchIsFullOnceItHasVeryManyArguments(t *testing.T) {
	c := newDirectConn(newNode(t, 0))
	request := []byte("EXISTS" + strings.Repeat(" k", readSize/2-8) + "\r\n")
	c.worker.receive(c.conn, request)
	assert.False(t, c.worker.isFull())
	for range 4 {
		c.worker.receive(c.conn, request)
	}
	assert.True(t, c.worker.isFull())
}

func TestAmongEqualsTheClientThatAsksIsClosed(t *testing.T) {
	n := newNode(t, 0)
	n.config.MaxClientMemory = mebibyte
	clients := newClients(n.config, nil, nil)
	for i := range 20 {
		c, _ := clients.add("")
		assert.Equal(t, i < 10, c.charge(100_000), "client %d", i)
	}
}

func TestAHogIsNotLeftWaitingInItsWrite(t *testing.T) {
	onEachDriver(t, func(t *testing.T, n *node) {
		n.config.MaxClientMemory = 4 * mebibyte
		err := n.start().TryWrite(harness.Encode("ECHO", strings.Repeat("x", 31*mebibyte)))
		require.Error(t, err)
		assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	})
}

package server

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/test/harness"
)

const mebibyte = 1 << 20

// A node is a server in the test's process, whose clock moves only when told to.
type node struct {
	t         *testing.T
	config    Config
	keyMemory int64
	elapsed   atomic.Int64
	log       harness.Log

	address string
	// stop starts a shutdown, and wait waits for its end.
	stop, wait func()
}

// newNode returns a node whose settings may be changed until start.
func newNode(t *testing.T, loops int) *node {
	n := &node{t: t, keyMemory: 1 << 30}
	n.config = Config{Loops: loops, MaxClients: 1000, MaxClientMemory: 1 << 30, Log: slog.New(slog.NewTextHandler(&n.log, nil))}
	return n
}

// onEachDriver runs a test with streams, and with event loops.
func onEachDriver(t *testing.T, test func(*testing.T, *node)) {
	t.Run("streams", func(t *testing.T) { test(t, newNode(t, 0)) })
	t.Run("loops", func(t *testing.T) { test(t, newNode(t, 3)) })
}

func (n *node) now() time.Duration {
	const start = 1_800_000_000 * time.Second
	return start + time.Duration(n.elapsed.Load())
}

func (n *node) createShards() {
	const shards = 8
	n.config.KeyMemory = memory.NewBudget(n.keyMemory)
	n.config.Shards = shard.NewSet(shards, n.config.KeyMemory, n.now)
	n.t.Cleanup(n.config.Shards.Close)
}

// start serves until the test ends, and returns the first client.
func (n *node) start() *harness.Client {
	n.serve()
	return n.dial()
}

func (n *node) serve() {
	n.createShards()
	listener := harness.Listen(n.t)
	ctx, stop := context.WithCancel(n.t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(n.t, Serve(ctx, listener, n.config)) })
	running.Go(func() { n.config.Shards.Reclaim(ctx) })
	n.address, n.stop, n.wait = listener.Addr().String(), stop, running.Wait
	n.t.Cleanup(n.wait)
}

// dial returns a client that the server has admitted.
func (n *node) dial() *harness.Client {
	n.t.Helper()
	c := harness.Dial(n.t, n.address)
	expect(n.t, c, "+PONG", "PING")
	return c
}

func expect(t *testing.T, c *harness.Client, want string, args ...string) {
	t.Helper()
	require.Equal(t, want, c.Do(args...).String())
}

// expectErrorAndClose expects one error, and then the end of the connection.
func expectErrorAndClose(t *testing.T, c *harness.Client, want string) {
	t.Helper()
	replies := c.ReceiveAll()
	require.Len(t, replies, 1)
	assert.Equal(t, harness.Error, replies[0].Kind)
	assert.Contains(t, replies[0].Text, want)
	c.Close()
}

func awaitInfo(t *testing.T, c *harness.Client, field string, want int) {
	t.Helper()
	harness.Eventually(t, field+" settles", func() bool { return c.Info(field) == want })
}

func awaitKey(t *testing.T, c *harness.Client, key string) {
	t.Helper()
	harness.Eventually(t, key+" exists", func() bool { return c.Do("EXISTS", key).Int == 1 })
}

// askForMuch has the server owe c this many replies of a mebibyte each, and
// then one for setting the key "asked".
func askForMuch(t *testing.T, c *harness.Client, count int) {
	t.Helper()
	expect(t, c, "+OK", "SET", "large", strings.Repeat("x", mebibyte))
	c.Write(strings.Repeat("GET large\r\n", count) + "SET asked 1\r\n")
}

// moreThanSocketsHold is, in mebibytes, well past the kernel's buffers.
const moreThanSocketsHold = 24

package simulation

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/raft"
	"github.com/sluicedb/sluice/raft/group"
	"github.com/sluicedb/sluice/server/cluster"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/test/harness"
)

const firstPort = 7000

func addressOf(name string) string { return fmt.Sprint("127.0.0.1:", firstPort+int(name[0]-'a')) }

func machineAt(address string) string {
	_, digits, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(digits)
	return string(rune('a' + port - firstPort))
}

// A machine has a disk and a wall clock, and runs one process at a time.
type machine struct {
	world  *world
	name   string
	config raft.Config
	disk   *disk
	// skew is how far its wall clock is ahead.
	skew atomic.Int64
	// paused holds its clients' calls and replies, while a linkFault holds its peers' messages.
	paused  atomic.Bool
	process atomic.Pointer[process]
	// removed is set once it has been ordered out of the cluster.
	removed atomic.Bool
}

// A process is one run of a node.
type process struct {
	sockets *sockets
	alive   context.Context
	die     context.CancelFunc
	// router is nil until the node serves.
	router atomic.Pointer[cluster.Router]
	// ended is closed once the node has let go of its disk.
	ended chan struct{}
}

func (p *process) isAlive() bool { return p.alive.Err() == nil }

// kill takes effect at once: from now on nothing leaves the process, and nothing is synced.
func (p *process) kill() {
	p.die()
	p.sockets.close()
}

// start does not wait for the node to serve.
func (m *machine) start() {
	p := &process{sockets: &sockets{network: m.world.network, machine: m.name}, ended: make(chan struct{})}
	p.alive, p.die = context.WithCancel(context.Background())
	config := m.config
	config.Name, config.Dir, config.Address, config.Advertise = m.name, m.disk.dir, addressOf(m.name), m.name+":6379"
	config.ElectionTimeout, config.PolicyDigest, config.Memory = group.DefaultTimeout, func() string { return "" }, memory.NewBudget(1<<30)
	config.Log = slog.New(slog.NewTextHandler(m.world, &slog.HandlerOptions{ReplaceAttr: withoutTime})).With("on", m.name)
	config.Sockets, config.Disk = p.sockets, m.disk.settings(p.isAlive)
	config.Wall = func() time.Time { return time.Now().Add(time.Duration(m.skew.Load())) }
	m.process.Store(p)
	m.world.running.Go(func() {
		// Like a service manager, this starts a node again that could not start.
		for p.isAlive() {
			router, err := cluster.Start(p.alive, config)
			if err == nil {
				m.run(p, router)
				return
			}
			if !p.isAlive() || errors.Is(err, raft.ErrRemoved) {
				break
			}
			m.world.note("%s cannot start: %v", m.name, err)
			time.Sleep(500 * time.Millisecond)
		}
		close(p.ended)
	})
}

func withoutTime(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attribute
}

func (m *machine) run(p *process, router *cluster.Router) {
	node := router.Node()
	router.SetBatches(func() *shard.Batch { return node.Shards().NewBatch(nil, nil) })
	p.router.Store(router)
	select {
	case <-p.alive.Done():
	case <-node.Ended().Done():
		if cause := context.Cause(node.Ended()); p.isAlive() && (!errors.Is(cause, raft.ErrRemoved) || !m.removed.Load()) {
			m.world.fail("%s has exited by itself: %v", m.name, cause)
		}
		p.kill()
	}
	_ = node.Close() // its syncs fail by now, so an error is expected
	close(p.ended)
}

// node returns nil unless the machine serves.
func (m *machine) node() *raft.Node {
	if p := m.process.Load(); p != nil && p.isAlive() && p.router.Load() != nil {
		return p.router.Load().Node()
	}
	return nil
}

// kill returns once the process has ended.
func (m *machine) kill() {
	if p := m.process.Load(); p != nil {
		p.kill()
		<-p.ended
	}
}

// stop is a SIGTERM.
func (m *machine) stop() {
	if node := m.node(); node != nil {
		node.StepAside(context.Background())
	}
	m.kill()
}

var (
	errRefused = errors.New("the node takes no clients")
	errBroken  = errors.New("the connection broke")
)

// do makes a call as a client's connection would.
func (m *machine) do(args ...string) (harness.Reply, error) {
	p := m.process.Load()
	m.awaitResumed()
	if p == nil || !p.isAlive() || p.router.Load() == nil {
		return harness.Reply{}, errRefused
	}
	caller, batch := &shard.Caller{Room: math.MaxInt32}, p.router.Load().Node().Shards().NewBatch(nil, nil)
	defer batch.Reset()
	caller.Start(admin)
	var call [][]byte
	for _, arg := range args {
		call = append(call, []byte(arg))
	}
	batch.Add(caller, call)
	batch.Run()
	m.awaitResumed()
	if !p.isAlive() {
		return harness.Reply{}, errBroken
	}
	return harness.ReadReply(bufio.NewReaderSize(bytes.NewReader(batch.Replies(0, 1)), 256))
}

var admin = &access.User{Name: "default", Role: access.Admin}

func (m *machine) awaitResumed() {
	for m.paused.Load() {
		time.Sleep(10 * time.Millisecond)
	}
}

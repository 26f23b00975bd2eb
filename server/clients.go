package server

import (
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/shard"
)

// clients knows all open connections, and bounds their number and their memory.
type clients struct {
	limit int
	// end frees what a session holds in the shards and the broker.
	end    func(*shard.Caller)
	guest  *access.User
	memory *memory.Budget
	log    *slog.Logger

	mutex    sync.Mutex
	open     map[int64]*conn
	accepted int64
	rejected int64
	closing  sync.WaitGroup
}

func newClients(config Config, guest *access.User, end func(*shard.Caller)) *clients {
	return &clients{
		limit:  config.MaxClients,
		end:    end,
		guest:  guest,
		memory: memory.NewBudget(config.MaxClientMemory),
		log:    config.Log,
		open:   make(map[int64]*conn),
	}
}

func (cs *clients) add(address string) (c *conn, admitted bool) {
	cs.mutex.Lock()
	defer cs.mutex.Unlock()
	if len(cs.open) >= cs.limit {
		cs.rejected++
		return nil, false
	}
	cs.accepted++
	c = &conn{address: address, opened: time.Now()}
	c.Start(cs.guest)
	c.ID, c.Subscriber = cs.accepted, c
	c.Host, _, _ = net.SplitHostPort(address)
	cs.open[c.ID] = c
	cs.closing.Add(1)
	return c, true
}

func (cs *clients) remove(c *conn) {
	cs.end(&c.Caller)
	if c.guestTimer != nil {
		c.guestTimer.Stop()
	}
	// An idle worker may still point to the connection that it served last.
	c.partial, c.backlog.chunks = nil, nil
	c.mailbox.take()
	cs.memory.Charge(-int(c.held.Swap(0)))
	cs.mutex.Lock()
	defer cs.mutex.Unlock()
	delete(cs.open, c.ID)
	cs.closing.Done()
}

func (cs *clients) all() []*conn {
	cs.mutex.Lock()
	defer cs.mutex.Unlock()
	return slices.Collect(maps.Values(cs.open))
}

func (cs *clients) find(id int64) *conn {
	cs.mutex.Lock()
	defer cs.mutex.Unlock()
	return cs.open[id]
}

func (cs *clients) counts() (open int, accepted, rejected int64) {
	cs.mutex.Lock()
	defer cs.mutex.Unlock()
	return len(cs.open), cs.accepted, cs.rejected
}

// dismissAll returns when all connections have closed.
func (cs *clients) dismissAll() {
	for _, c := range cs.all() {
		c.dismiss()
	}
	cs.closing.Wait()
}

// account charges a connection with the memory that it holds, and with replies
// that it is about to hold. It reports false if that has ended the connection.
func (cs *clients) account(c *conn, replies int) bool {
	held := c.inputSize.Load() + int64(c.backlog.len()+replies)
	if held == c.held.Load() {
		return true
	}
	growth := held - c.held.Swap(held)
	cs.memory.Charge(int(growth))
	if growth < 0 || !cs.memory.Exhausted() {
		return true
	}
	cs.evict(c)
	return !c.isKilled()
}

// evict closes the connection that holds most, which is seldom the one that
// asked last. In a tie it is that one, whose memory is freed soonest.
func (cs *clients) evict(asker *conn) {
	if asker.isKilled() {
		return
	}
	largest, total := asker, int64(0)
	for _, c := range cs.all() {
		if c.isKilled() {
			continue // its memory is about to be freed
		}
		if total += c.held.Load(); c.held.Load() > largest.held.Load() {
			largest = c
		}
	}
	if total >= cs.memory.Limit() {
		cs.log.Warn("closing the client that holds most memory, as all together are past --max-client-memory",
			"client", largest.address, "bytes", largest.held.Load())
		largest.kill()
	}
}

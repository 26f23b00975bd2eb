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

// clients is the set of open RESP connections. It bounds their number, and gives each a share in the
// account of clients' memory.
type clients struct {
	limit int
	// end frees what a session holds in the shards and the broker.
	end func(*shard.Caller)
	// guest is the user that a new connection starts as, or nil if clients must authenticate.
	guest  *access.User
	memory *memory.ClientAccount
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
		memory: memory.NewClientAccount(config.MaxClientMemory),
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
	c.memory = cs.memory.NewConnShare(func(held int64) {
		LogEviction(cs.log, address, held)
		c.kill()
	})
	cs.open[c.ID] = c
	cs.closing.Add(1)
	return c, true
}

func (cs *clients) remove(c *conn) {
	cs.end(&c.Caller)
	if c.authTimer != nil {
		c.authTimer.Stop()
	}
	// An idle worker may still point to the connection that it served last, which would keep these buffers
	// alive.
	c.partial, c.backlog.chunks = nil, nil
	c.mailbox.take()
	c.memory.Release()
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

// closeAllGracefully sends each connection the replies that are due, and returns when all have closed.
func (cs *clients) closeAllGracefully() {
	for _, c := range cs.all() {
		c.closeGracefully()
	}
	cs.closing.Wait()
}

// LogEviction reports that the account of clients' memory has picked a connection to be closed.
func LogEviction(log *slog.Logger, address string, held int64) {
	log.Warn("closing the client that holds most memory, as all together are past --max-client-memory",
		"client", address, "bytes", held)
}

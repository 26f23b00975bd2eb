// Package server serves RESP connections.
//
// A worker turns the bytes that connections deliver into one batch, runs it,
// and hands back each connection's replies in order. Two drivers feed workers.
// On Linux, an event loop per core serves many connections with one batch and
// few system calls (loop_linux.go). Elsewhere each connection is a stream with
// its own goroutines (stream.go). Neither ever waits for a client to read.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/engine/access"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/server/cluster"
	"github.com/sluicedb/sluice/server/decisionlog"
	"github.com/sluicedb/sluice/server/policyfile"
	"github.com/sluicedb/sluice/server/pubsub"
	"github.com/sluicedb/sluice/server/region"
	"github.com/sluicedb/sluice/server/reload"
	"github.com/sluicedb/sluice/server/upgrade"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/journal"
	"golang.org/x/sync/errgroup"
)

// Config is all that a Server needs.
type Config struct {
	Shards *shard.Set
	// Cluster is nil on a lone node.
	Cluster *cluster.Router
	// SentinelName is the name under which Sentinel clients ask for the cluster's leader.
	SentinelName string
	// Journal is the shards' log, which INFO reports, or nil.
	Journal *journal.Journal
	// KeyMemory is the shards' budget, which INFO reports.
	KeyMemory *memory.Budget
	Log       *slog.Logger
	Version   string

	// Policies and Regions may be nil.
	Policies *policyfile.File
	Regions  *region.Links
	// EnvoyLimits, if set, describes the files of the Envoy front end.
	EnvoyLimits func() reload.Status
	// EnvoyFiles, if set, returns those files as they are in use.
	EnvoyFiles func() []reload.File
	// Reloads are the files that the node reads again when they change. The metrics describe them.
	Reloads *reload.Set
	// FrontEnds run beside RESP, and return once their ctx is done. If one fails, all stop.
	FrontEnds []func(ctx context.Context, server *Server) error
	// DecisionLog may be nil.
	DecisionLog *decisionlog.Log
	// ObserveBatch, if set, is told how long each batch of calls took.
	ObserveBatch func(time.Duration)

	// Users is nil if everyone is let in.
	Users *reload.Value[access.Users]
	// GuestTime, if set, is how long a client has to authenticate, so that clients with no password cannot
	// occupy all the connections.
	GuestTime time.Duration
	// TLS, if set, is required of every connection but those of UnixSocket.
	TLS *tls.Config
	// ClientAuthorities returns those that TLS now checks clients' certificates against. It is nil if
	// clients need no certificate.
	ClientAuthorities func() access.Authorities
	// UnixSocket, if set, is a second listener for RESP.
	UnixSocket net.Listener

	// Loops is the number of event loops. With none, connections are streams.
	Loops      int
	MaxClients int
	// MaxClientMemory is the limit of the memory.ClientAccount that all the node's ports share.
	MaxClientMemory int64
}

// A Server serves a node's RESP connections.
type Server struct {
	config   Config
	listener net.Listener
	started  time.Time
	clients  *clients
	broker   *pubsub.Broker
	loops    []*loop
	// handshakes must end before the loops do, or a connection could be given to a loop that has stopped.
	handshakes sync.WaitGroup
	// idleWorkers is a pool. A stream borrows a worker for each read, and a loop takes another whenever
	// its batch has to wait.
	idleWorkers sync.Pool
	batcher     batcher
	// bytesIn and bytesOut count the traffic of RESP connections.
	bytesIn, bytesOut atomic.Int64
}

func newServer(listener net.Listener, config Config) *Server {
	s := &Server{config: config, listener: listener, started: time.Now()}
	s.clients = newClients(config, s.Users().Guest(), s.endSession)
	if config.Cluster == nil {
		s.broker = pubsub.NewBroker(nil)
	} else {
		s.broker = config.Cluster.Broker()
		config.Cluster.SetBatches(s.newBatch)
	}
	return s
}

func (s *Server) endSession(caller *shard.Caller) {
	caller.UnsubscribeAll(s.broker)
	s.config.Shards.End(caller)
}

func (s *Server) newBatch() *shard.Batch {
	batch := s.config.Shards.NewBatch(host{s}, s.clients.memory)
	if s.config.DecisionLog != nil {
		batch.LogEvents(s.config.DecisionLog)
	}
	return batch
}

// Serve serves connections until ctx is done. Then it closes the listeners,
// sends the replies that are due, closes all connections and returns.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	s := newServer(listener, config)
	var running sync.WaitGroup
	defer func() {
		for _, loop := range s.loops {
			loop.stop()
		}
		running.Wait()
		s.clients.closeAllGracefully()
	}()
	for len(s.loops) < config.Loops {
		loop, err := newLoop(s)
		if errors.Is(err, errors.ErrUnsupported) {
			break
		}
		if err != nil {
			return fmt.Errorf("start an event loop: %w", err)
		}
		s.loops = append(s.loops, loop)
		running.Go(loop.run)
	}
	tasks, ctx := errgroup.WithContext(ctx)
	if config.Policies != nil {
		mover := &upgrade.Mover{
			Node: s, Loaded: config.Shards.TakeLegacyAddresses, Wake: config.Shards.LegacyAddressesLoaded(),
			Policies: config.Policies.Policies, Log: config.Log,
		}
		if config.Cluster == nil {
			// A lone node has loaded all its state, so it can move every block before it takes a call.
			mover.MoveLoaded(ctx)
		}
		running.Go(func() { mover.Run(ctx) })
	}
	for _, frontEnd := range config.FrontEnds {
		tasks.Go(func() error { return frontEnd(ctx, s) })
	}
	if config.Users != nil {
		running.Go(func() { s.closeRevokedLogins(ctx) })
	}
	if config.Cluster != nil {
		running.Go(func() { config.Cluster.Announce(ctx, config.SentinelName) })
	}
	if config.Regions != nil {
		running.Go(func() { config.Regions.Run(ctx, s) })
	}
	var accepting sync.WaitGroup
	if config.UnixSocket != nil {
		accepting.Go(func() { s.accept(ctx, config.UnixSocket) })
	}
	s.accept(ctx, listener)
	accepting.Wait()
	s.handshakes.Wait()
	return tasks.Wait()
}

func (s *Server) accept(ctx context.Context, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	const retryAfter = 50 * time.Millisecond
	for {
		socket, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Running out of file descriptors passes when clients leave.
			s.config.Log.Warn("cannot accept a connection", "error", err)
			time.Sleep(retryAfter)
		default:
			s.admit(ctx, socket)
		}
	}
}

func (s *Server) admit(ctx context.Context, socket net.Conn) {
	address := socket.RemoteAddr().String()
	_, isUnix := socket.(*net.UnixConn)
	if isUnix {
		// Such a client has no address, so it gets the one that Redis shows.
		address = socket.LocalAddr().String() + ":0"
	}
	c, admitted := s.clients.add(address)
	if !admitted {
		// This fits a new socket's buffer, so it does not block.
		_, _ = io.WriteString(socket, "-ERR max number of clients reached\r\n")
		_ = socket.Close()
		return
	}
	if c.User == nil && s.config.GuestTime > 0 {
		c.authTimer = time.AfterFunc(s.config.GuestTime, c.killIfUnauthenticated)
	}
	if s.config.TLS == nil || isUnix {
		s.assignDriver(c, socket)
		return
	}
	s.handshakes.Go(func() {
		if s.handshake(ctx, c, socket) {
			s.assignDriver(c, socket)
			return
		}
		_ = socket.Close()
		s.clients.remove(c)
	})
}

func (s *Server) assignDriver(c *conn, socket net.Conn) {
	if len(s.loops) == 0 {
		go newStream(s, c, socket).serve()
		return
	}
	if err := s.loops[c.ID%int64(len(s.loops))].adopt(c, socket); err != nil {
		s.config.Log.Warn("cannot serve a connection", "client", c.address, "error", err)
		s.clients.remove(c)
	}
}

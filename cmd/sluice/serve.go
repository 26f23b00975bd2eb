package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluicedb/sluice/engine/command"
	"github.com/sluicedb/sluice/memory"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/server/decisionlog"
	"github.com/sluicedb/sluice/server/metrics"
	"github.com/sluicedb/sluice/server/policyfile"
	"github.com/sluicedb/sluice/server/web"
	"github.com/sluicedb/sluice/shard"
)

type serveCommand struct {
	Listen          string     `default:"127.0.0.1:6379" placeholder:"ADDR" help:"Address to serve RESP on (default: ${default})."`
	UnixSocket      string     `placeholder:"PATH" help:"Also serve RESP on a Unix socket, for its owner and group. It takes the same passwords, and no TLS."`
	Shards          *int       `placeholder:"N" help:"Number of shards, each with one writer (default: from the cores for a lone node, and ${cluster_shards} for a new cluster)."`
	MaxMemory       byteSize   `default:"${max_memory}" placeholder:"SIZE" help:"Memory for keys, such as 4GiB. At this cap new keys are refused and none is evicted (default: ${default}, half of this machine or cgroup)."`
	MaxClients      int        `default:"10000" placeholder:"N" help:"Most connections at once (default: ${default})."`
	MaxClientMemory byteSize   `default:"${max_client_memory}" placeholder:"SIZE" help:"Memory for all connections' partial requests and unsent replies. Past it, the one that holds most is closed (default: ${default})."`
	Policies        string     `placeholder:"FILE" help:"YAML file of named policies, for RL.CHECK and the gateways. It is reloaded when it changes."`
	DecisionLog     string     `placeholder:"FILE" help:"File to append lines of JSON to: denials, quotas that run out, and who reset, blocked, assigned or granted what. It is reopened on SIGHUP."`
	LogLevel        slog.Level `default:"info" placeholder:"LEVEL" help:"Least level to log: debug, info, warn or error (default: ${default})."`

	Storage storageFlags `embed:"" group:"Storage"`
	Cluster nodeFlags    `embed:"" group:"Cluster (the secret may also come from $SLUICE_CLUSTER_SECRET)"`
	Regions regionFlags  `embed:"" group:"Regions (the password may also come from $SLUICE_REGION_PASSWORD)"`
	Web     httpFlags    `embed:"" group:"HTTP"`
	Envoy   grpcFlags    `embed:"" group:"Envoy"`
	Access  accessFlags  `embed:"" group:"Access (a password may also come from $SLUICE_PASSWORD)"`
}

// shards returns 0 if the flag is not given.
func (c *serveCommand) shards() int { return *cmp.Or(c.Shards, new(0)) }

func (c *serveCommand) Validate() error {
	const minMemory = 1 << 20
	switch {
	case c.Shards != nil && (*c.Shards < 1 || *c.Shards > command.MaxShards):
		return fmt.Errorf("--shards must be from 1 to %d", command.MaxShards)
	case c.MaxMemory < minMemory:
		return errors.New("--max-memory must be at least 1MiB")
	case c.MaxClientMemory < minMemory:
		return errors.New("--max-client-memory must be at least 1MiB")
	case c.Storage.Ephemeral && c.Storage.SyncAlways:
		return errors.New("--ephemeral keeps nothing, so it cannot go with --sync-always")
	case c.MaxClients < 1:
		return errors.New("--max-clients must be at least 1")
	}
	return c.Cluster.check(c.Storage)
}

func (c *serveCommand) Run(ctx context.Context) error {
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: c.LogLevel}))
	slog.SetDefault(log)
	reloads := reloadOnHangup(ctx, log)
	users, err := c.Access.users(reloads)
	if err != nil {
		return err
	}
	tlsConfig, clientAuthorities, err := c.Access.tlsConfig(reloads)
	if err != nil {
		return err
	}
	// No port is open during this wait, so that clients fail at once.
	shard.AwaitWallClock(ctx, c.Storage.Dir, c.Storage.lastWritten(), log)
	if ctx.Err() != nil {
		return nil
	}
	listener, err := c.Access.listen("--listen", c.Listen, users.Current())
	if err != nil {
		return err
	}

	loops := c.setUpScheduler()
	c.setUpMemory(log)

	// The libraries that write to the data folder would let others read it.
	unix.Umask(0o077)

	config := server.Config{
		KeyMemory:         memory.NewBudget(int64(c.MaxMemory)),
		Log:               log,
		Version:           version(),
		Reloads:           reloads,
		Users:             users,
		GuestTime:         time.Minute,
		TLS:               tlsConfig,
		ClientAuthorities: clientAuthorities,
		Loops:             loops,
		MaxClients:        c.clientLimit(loops, log),
		MaxClientMemory:   int64(c.MaxClientMemory),
	}
	go logFullMemory(ctx, config.KeyMemory, log)
	if c.Policies != "" {
		if config.Policies, err = policyfile.Open(c.Policies); err != nil {
			return err
		}
		config.Policies.WatchIn(reloads)
	}
	if config.Regions, err = c.Regions.links(config.Policies, reloads, log); err != nil {
		return err
	}
	if c.DecisionLog != "" {
		if config.DecisionLog, err = decisionlog.Open(c.DecisionLog, log); err != nil {
			return fmt.Errorf("--decision-log: %w", err)
		}
		defer config.DecisionLog.Close()
		reloads.OnHangup(config.DecisionLog.Reopen)
	}
	if c.UnixSocket != "" {
		if config.UnixSocket, err = listenOnUnixSocket(c.UnixSocket); err != nil {
			return fmt.Errorf("--unix-socket %s: %w", c.UnixSocket, err)
		}
		// Closing it removes the file, also if the node fails to start.
		defer func() { _ = config.UnixSocket.Close() }()
	}
	nodeMetrics := metrics.New()
	envoyOptions, err := c.Envoy.options(&config, nodeMetrics, c.Web.HTTP != "")
	if err != nil {
		return err
	}
	if err := c.Web.addFrontEnd(&config, &c.Access, web.Options{Metrics: nodeMetrics, Envoy: envoyOptions}); err != nil {
		return err
	}
	if err := c.Envoy.addFrontEnd(&config, &c.Access, envoyOptions); err != nil {
		return err
	}
	if c.Cluster.inCluster() {
		return c.serveInCluster(ctx, listener, config)
	}
	return c.serveAlone(ctx, listener, config)
}

func serve(ctx context.Context, listener net.Listener, config server.Config, details ...slog.Attr) error {
	config.Log.LogAttrs(ctx, slog.LevelInfo, "serving", append([]slog.Attr{
		slog.Any("address", listener.Addr()), slog.String("version", config.Version),
		slog.Any("max_memory", byteSize(config.KeyMemory.Limit())),
	}, details...)...)
	defer config.Log.Info("stopped")
	return server.Serve(ctx, listener, config)
}

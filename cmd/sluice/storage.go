package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sluicedb/sluice/raft"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/server"
	"github.com/sluicedb/sluice/shard"
	"github.com/sluicedb/sluice/shard/journal"
)

type storageFlags struct {
	Dir        string `default:"./sluice-data" placeholder:"DIR" help:"Folder that keeps the state through a restart or crash (default: ${default})."`
	SyncAlways bool   `help:"Put each change on disk before its reply. Without this, a power cut can lose the last second; a crash of Sluice loses nothing either way."`
	Ephemeral  bool   `help:"Keep nothing on disk: a restart forgets all usage."`
}

// serveAlone loads a lone node's state, and serves until ctx is done.
func (c *serveCommand) serveAlone(ctx context.Context, listener net.Listener, config server.Config) (err error) {
	clock := shard.NewSteadyClock(nil)
	shards := shard.NewSet(cmp.Or(c.shards(), shard.LoneShards(config.Loops)), config.KeyMemory, clock.Now)
	config.Shards = shards
	if c.Storage.Ephemeral {
		config.Log.Info("keeping nothing on disk, so a restart forgets all usage")
	} else {
		if config.Journal, err = c.Storage.open(shards.Lone(), config.Log); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, config.Journal.Close()) }()
	}
	keeper := shard.NewTimekeeper(shards.Lone(), clock, config.Journal, config.Log)

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	background.Go(func() { keeper.Run(ctx) })
	background.Go(func() { shards.Reclaim(ctx) })
	if config.Journal != nil {
		background.Go(func() { config.Journal.Run(ctx, shards.Lone().Scan) })
		background.Go(func() { shard.NoteNTP(ctx, c.Storage.Dir) })
	}
	return serve(ctx, listener, config, slog.Int("shards", shards.Len()))
}

// open loads the state into shards, and has their changes go to the journal.
func (f *storageFlags) open(shards *shard.Group, log *slog.Logger) (*journal.Journal, error) {
	if hasFile(f.Dir, raft.IdentityName) {
		return nil, fmt.Errorf("%s belongs to a node of a cluster; start it with its --node and --peers or --join, or choose another --dir", f.Dir)
	}
	started := time.Now()
	opened, err := journal.Open(journal.Options{Dir: f.Dir, SyncAlways: f.SyncAlways, Log: log}, shards.Replay)
	if err != nil {
		return nil, err
	}
	shards.Serve(opened)
	log.Info("loaded the state", "dir", f.Dir, "took", time.Since(started).Round(time.Millisecond))
	return opened, nil
}

// lastWritten returns when the node last wrote to its state, or zero if it has no state.
func (f *storageFlags) lastWritten() time.Time {
	if f.Ephemeral {
		return time.Time{}
	}
	return cmp.Or(store.LastWritten(f.Dir), journal.LastWritten(f.Dir))
}

func hasFile(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

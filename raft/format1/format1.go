// Package format1 copies the folder of a group of format 1 into a node's store.
// Such a folder has a raft-wal log in log/, and hashicorp/raft's snapshots.
package format1

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/sluicedb/sluice/raft/replica"
	"github.com/sluicedb/sluice/raft/store"
	"github.com/sluicedb/sluice/shard/frame"
)

// CopyRoster copies the roster's group, whose snapshot is JSON.
func CopyRoster(dir string, target *store.Log) error {
	return copyGroup(dir, target, func(content io.Reader) (store.Source, error) {
		roster, err := io.ReadAll(content)
		return func(sink frame.Sink) (int64, error) { return 0, sink(roster, 0) }, err
	})
}

// CopyShard copies the group of the shard with the target's number. Its snapshot
// is a position as three little-endian words, and then an image.
func CopyShard(dir string, target *store.Log) error {
	shard := target.Group()
	if err := target.Update(func(s *store.State) { s.First, s.End = shard, shard+1 }); err != nil {
		return err
	}
	return copyGroup(dir, target, func(content io.Reader) (store.Source, error) {
		var words [3]uint64
		err := binary.Read(content, binary.LittleEndian, &words)
		position := replica.Position{Index: words[0], Term: words[1], Sequence: words[2], Version: 1, End: shard + 1}
		return replica.NewSource(position, func(sink frame.Sink) error {
			// The snapshot store has checked the file's size and checksum.
			_, err := frame.ReadImage(content, math.MaxInt32<<16, frame.Snapshot, sink)
			return err
		}), err
	})
}

type converter func(content io.Reader) (store.Source, error)

func copyGroup(dir string, target *store.Log, convert converter) (err error) {
	logDir := filepath.Join(dir, "log")
	if entries, _ := os.ReadDir(logDir); len(entries) == 0 {
		return fmt.Errorf("%s has lost its log", dir)
	}
	source, err := openLog(logDir)
	if err != nil {
		return fmt.Errorf("%s: %w", logDir, err)
	}
	defer func() { err = errors.Join(err, source.close()) }()

	term, termErr := source.GetUint64([]byte("CurrentTerm"))
	voteTerm, voteTermErr := source.GetUint64([]byte("LastVoteTerm"))
	vote, voteErr := source.Get([]byte("LastVoteCand"))
	if err := cmp.Or(termErr, voteTermErr, voteErr); err != nil {
		return err
	}
	err = target.Update(func(s *store.State) {
		if s.Hosted, s.Term = true, max(s.Term, term); voteTerm > s.VoteTerm {
			s.VoteTerm, s.Vote = voteTerm, vote
		}
	})
	if err == nil {
		err = copyEntries(source, target)
	}
	if err == nil {
		// This comes last, since it drops entries that do not lead up to it.
		err = copySnapshot(dir, target, convert)
	}
	return cmp.Or(err, target.Store().Sync())
}

func copyEntries(source raft.LogStore, target *store.Log) error {
	const bytesPerSync = 8 << 20
	first, firstErr := source.FirstIndex()
	last, lastErr := source.LastIndex()
	if err := cmp.Or(firstErr, lastErr); err != nil || last == 0 {
		return err
	}
	for index, unsynced := first, 0; index <= last; index++ {
		var entry raft.Log
		if err := source.GetLog(index, &entry); err != nil {
			return err
		}
		if err := target.StoreLog(&entry); err != nil {
			return err
		}
		if unsynced += len(entry.Data); unsynced > bytesPerSync {
			unsynced = 0
			target.Store().Maintain()
		}
	}
	return nil
}

func copySnapshot(dir string, target *store.Log, convert converter) error {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	listed, err := snapshots.List()
	if err != nil || len(listed) == 0 {
		return err
	}
	meta, content, err := snapshots.Open(listed[0].ID)
	if err != nil {
		return fmt.Errorf("the snapshot in %s: %w", dir, err)
	}
	defer func() { _ = content.Close() }()
	source, err := convert(bufio.NewReader(content))
	if err != nil {
		return err
	}
	return target.Seed(store.EntryID{Term: meta.Term, Index: meta.Index}, meta.Configuration, meta.ConfigurationIndex, source)
}

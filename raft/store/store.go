// Package store keeps the Raft logs, votes and snapshots of all a node's groups:
//
//	log/           one journal for all groups, so that they share its syncs
//	snapshots/N    the latest snapshot of group N
//
// Every byte has a checksum, and the journal notices if it ends before what was
// once synced. What fails either check is a DamageError.
//
// Appending does no I/O. Whoever is about to vouch for entries, to a peer or to
// a client, calls Sync first.
//
// A store that has failed stays failed, and must be closed and opened again.
// hashicorp/raft panics on some errors of its stores, so until then it gets
// harmless answers in their place, and nothing may leave the node: see Err.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicedb/sluice/shard/frame"
	"github.com/sluicedb/sluice/shard/journal"
)

// Folders are those that a store has in a node's folder.
var Folders = []string{logFolder, snapshotFolder}

const (
	logFolder      = "log"
	snapshotFolder = "snapshots"

	// A write or sync that takes this long means that the disk hangs.
	stalledAfter = 3 * time.Second
)

// A DamageError means that a file no longer holds what was written to it.
type DamageError struct {
	Path string
	Err  error
}

func (e *DamageError) Error() string { return fmt.Sprintf("%s is bad: %v", e.Path, e.Err) }
func (e *DamageError) Unwrap() error { return e.Err }

// A Store is safe for concurrent use. Its lock is taken before any Log's.
type Store struct {
	dir     string
	disk    Disk
	journal *journal.Journal

	failure atomic.Pointer[error]
	failed  chan struct{}

	mutex sync.Mutex
	logs  map[int]*Log
	// boundaries are some of the positions at which frames begin, from the journal's start on.
	boundaries []int64
}

// Exists reports whether a node's folder has a store.
func Exists(dir string) bool { return journal.Exists(filepath.Join(dir, logFolder)) }

// HeadPath returns the file that Exists looks for.
func HeadPath(dir string) string { return filepath.Join(dir, logFolder, journal.SnapshotName) }

// Options configure a Store.
type Options struct {
	// Dir is the node's folder.
	Dir string
	// End is what Close returned, or 0.
	End int64
	Disk
}

// A Disk lets tests stand in for the real one, which is the zero value.
type Disk struct {
	// SyncData and SegmentSize are as in journal.Options.
	SyncData    func(*os.File) error
	SegmentSize int64
	// CheckpointSize, unless it is 0, is how much the journal grows between checkpoints.
	CheckpointSize int64
}

// Open opens the store in a node's folder, or makes one.
func Open(options Options) (*Store, error) {
	dir := options.Dir
	s := &Store{dir: dir, disk: options.Disk, failed: make(chan struct{}), logs: make(map[int]*Log)}
	if err := os.MkdirAll(filepath.Join(dir, snapshotFolder), 0o700); err != nil {
		return nil, err
	}
	// The store's owner logs its failures.
	rec := recovery{s, make(map[*Log]map[uint64]slot)}
	var err error
	s.journal, err = journal.OpenWithPositions(journal.Options{
		Dir: filepath.Join(dir, logFolder), SyncAlways: true, End: options.End, Log: slog.New(slog.DiscardHandler),
		SyncData: options.SyncData, SegmentSize: options.SegmentSize,
	}, rec.take)
	if err != nil {
		if unreadable, ok := errors.AsType[*journal.UnreadableError](err); ok {
			return nil, asDamage(unreadable.Path, unreadable.Err)
		}
		return nil, err
	}
	rec.finish()
	s.noteBoundary(s.journal.Position())
	// A killed process may have left frames unsynced, and this one is about to vouch for them.
	if err := cmp.Or(s.openSnapshots(), s.journal.Maintain(), frame.SyncFolder(dir)); err != nil {
		s.journal.Abandon()
		return nil, err
	}
	return s, nil
}

// asDamage tells a file's bad content from a failure to read it, which may pass.
func asDamage(path string, err error) error {
	if _, failedToRead := errors.AsType[*fs.PathError](err); failedToRead && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return &DamageError{path, err}
}

// Log returns a group's part of the store.
func (s *Store) Log(group int) *Log {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.logs[group] == nil {
		s.logs[group] = &Log{store: s, group: group}
	}
	return s.logs[group]
}

// Logs returns all that Log has returned, and all that were stored, in the order of their groups.
func (s *Store) Logs() []*Log {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.SortedFunc(maps.Values(s.logs), func(a, b *Log) int { return a.group - b.group })
}

// Sync returns once all that any group has stored is on disk.
func (s *Store) Sync() error { return cmp.Or(s.Err(), s.Fail(s.journal.Sync())) }

// Position returns where the log ends.
func (s *Store) Position() int64 { return s.journal.Position() }

// Synced returns a position that the log will reach whenever it is opened again, even after a power cut.
func (s *Store) Synced() int64 { return s.journal.Synced() }

// Maintain is to be called a few times a second. It writes nothing while the store is idle.
func (s *Store) Maintain() {
	if s.Err() == nil && s.Fail(s.journal.Maintain()) == nil {
		s.noteBoundary(s.journal.Position())
	}
}

// LastWritten is journal.LastWritten for a cluster node's folder.
func LastWritten(dir string) time.Time { return journal.LastWritten(filepath.Join(dir, logFolder)) }

// Stalled reports whether the disk hangs.
func (s *Store) Stalled() bool { return s.journal.Stalled() > stalledAfter }

// Err returns why the store has failed, or nil. After a failure the groups may
// have been told things that are not so, and none of their messages may be sent.
func (s *Store) Err() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Failed is closed once Err is not nil.
func (s *Store) Failed() <-chan struct{} { return s.failed }

// Fail makes err the store's failure, unless it is nil or there is one already. It returns err.
func (s *Store) Fail(err error) error {
	if err == nil {
		return nil
	}
	if failure := err; s.failure.CompareAndSwap(nil, &failure) {
		close(s.failed)
	}
	return err
}

// Close returns the end to open the store with again. After a failure, that
// leaves out what was never synced: the system may only seem to have it.
func (s *Store) Close() (end int64, err error) {
	if s.Err() == nil {
		return 0, s.journal.Close()
	}
	return s.journal.Abandon(), nil
}

// Probe returns an error unless the disk under a node's folder takes a segment's worth of writes.
func (d Disk) Probe(dir string) error {
	size, sync := cmp.Or(d.SegmentSize, journal.DefaultSegmentSize), d.SyncData
	if sync == nil {
		sync = (*os.File).Sync
	}
	path := filepath.Join(dir, "probe"+frame.PartSuffix)
	defer func() { _ = os.Remove(path) }()
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, size))
	return errors.Join(cmp.Or(err, sync(file)), file.Close())
}

package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/raft"

	"github.com/sluicedb/sluice/shard/frame"
)

// A snapshot is an image whose first frame has a snapshotMeta as JSON. The other
// frames are the state machine's. A leader sends the file as it is.
type snapshotMeta struct {
	EntryID
	Configuration      raft.Configuration
	ConfigurationIndex uint64

	size int64
}

// A snapshot is synced as it goes, so that the log's syncs never queue behind all of it.
const snapshotSyncBytes = 8 << 20

func (l *Log) snapshotPath() string {
	return filepath.Join(l.store.dir, snapshotFolder, strconv.Itoa(l.group))
}

// openSnapshots learns where each group's snapshot ends, and checks that its log goes on from there.
func (s *Store) openSnapshots() error {
	unfinished, _ := filepath.Glob(filepath.Join(s.dir, snapshotFolder, "*"+frame.PartSuffix))
	for _, path := range unfinished {
		_ = os.Remove(path)
	}
	for _, l := range s.Logs() {
		if !l.state.Hosted {
			// A crash may have come in the middle of Drop.
			_ = os.Remove(l.snapshotPath())
		} else if err := l.openSnapshot(); err != nil {
			return asDamage(l.snapshotPath(), err)
		}
	}
	return nil
}

var errOnlyMeta = errors.New("the rest of the snapshot is not wanted")

func (l *Log) openSnapshot() error {
	meta, err := readSnapshot(l.snapshotPath(), func([]byte, int64) error { return errOnlyMeta })
	switch {
	case errors.Is(err, errOnlyMeta):
		if meta.Index < l.state.SnapshotIndex {
			return errors.New("it is older than the one that was last written")
		}
		l.adopt(meta)
	case !errors.Is(err, os.ErrNotExist) || l.state.SnapshotIndex > 0:
		return err
	case l.state.Origin != nil:
		l.snapshot = l.state.Origin.meta()
	}
	if len(l.slots) > 0 && l.first > l.snapshot.Index+1 {
		return fmt.Errorf("it ends at entry %d, but the log starts at entry %d", l.snapshot.Index, l.first)
	}
	return nil
}

// adopt makes a published snapshot the group's. A log that does not lead up to
// it is from before it was installed, and nothing could be added to that.
func (l *Log) adopt(meta snapshotMeta) {
	if len(l.slots) > 0 && l.first <= meta.Index && (!l.has(meta.Index) || l.slot(meta.Index).term != meta.Term) {
		l.removeFrom(0)
	}
	if l.snapshot = meta; l.state.SnapshotIndex != meta.Index || l.state.Origin != nil {
		l.state.SnapshotIndex, l.state.Origin = meta.Index, nil
		l.store.write(l.stateRecord())
	}
}

func readSnapshot(path string, sink frame.Sink) (meta snapshotMeta, err error) {
	file, err := os.Open(path)
	if err != nil {
		return meta, err
	}
	defer func() { _ = file.Close() }()
	return readSnapshotFrom(file, sink)
}

func readSnapshotFrom(file *os.File, sink frame.Sink) (meta snapshotMeta, err error) {
	info, err := file.Stat()
	if err != nil {
		return meta, err
	}
	_, err = frame.ReadImage(io.NewSectionReader(file, 0, info.Size()), info.Size(), frame.Snapshot, func(records []byte, at int64) error {
		if meta.size > 0 {
			return sink(records, at)
		}
		meta.size = info.Size()
		return json.Unmarshal(records, &meta)
	})
	return meta, err
}

func ignoreFrames([]byte, int64) error { return nil }

// ReadSnapshot gives sink the state machine's frames of the group's snapshot,
// and an empty one at the end. It returns the snapshot's index, or 0 if there is none.
func (l *Log) ReadSnapshot(sink frame.Sink) (index uint64, err error) {
	if l.State().SnapshotIndex == 0 {
		return 0, nil
	}
	meta, err := readSnapshot(l.snapshotPath(), sink)
	if err != nil {
		return 0, l.store.Fail(asDamage(l.snapshotPath(), err))
	}
	return meta.Index, nil
}

// CheckSnapshot fails the store if the group's snapshot is damaged.
func (l *Log) CheckSnapshot() { _, _ = l.ReadSnapshot(ignoreFrames) }

// A Source writes a state machine's frames, and returns the time of the last.
type Source func(sink frame.Sink) (at int64, err error)

// Snapshot replaces the group's snapshot, if that is not as far already. The
// state machine has applied the commands up to index, and all entries up to
// committed are final. The snapshot covers the entries after index that are not
// commands too, or a group in which nothing but elections happen would keep them for good.
func (l *Log) Snapshot(index, committed uint64, source Source) error {
	l.mutex.Lock()
	meta, hasOrigin := l.snapshot, l.state.Origin != nil
	for index = max(index, meta.Index); index < committed && l.has(index+1) && l.slot(index+1).entryType != raft.LogCommand; {
		index++
	}
	isNew, configured := index > meta.Index && l.has(index), l.lastOfType(raft.LogConfiguration, meta.Index, index)
	if isNew {
		meta.EntryID = EntryID{l.slot(index).term, index}
	}
	l.mutex.Unlock()
	if !isNew && !hasOrigin {
		return nil
	}
	if configured > 0 {
		var entry raft.Log
		if err := l.Read(configured, &entry); err != nil {
			return err
		}
		meta.Configuration, meta.ConfigurationIndex = raft.DecodeConfiguration(entry.Data), configured
	}
	return l.writeSnapshot(meta, source)
}

// Seed gives a group that has no entries yet a snapshot to start from.
func (l *Log) Seed(end EntryID, configuration raft.Configuration, configured uint64, source Source) error {
	return l.writeSnapshot(snapshotMeta{EntryID: end, Configuration: configuration, ConfigurationIndex: configured}, source)
}

func (l *Log) writeSnapshot(meta snapshotMeta, source Source) error {
	sink, err := l.newSink()
	if err != nil {
		return err
	}
	defer sink.discard()
	image, err := frame.NewWriter(sink, frame.Header{Type: frame.Snapshot})
	if err != nil {
		return err
	}
	description, _ := json.Marshal(meta) // it has only strings and numbers
	if err := image.Write(description, 0); err != nil {
		return err
	}
	at, err := source(image.Write)
	if err != nil {
		return err
	}
	if err := image.End(at); err != nil {
		return err
	}
	meta.size = sink.size
	return sink.publish(meta)
}

// A snapshotSink is a snapshot that is being written beside its final name.
type snapshotSink struct {
	log          *Log
	file         *os.File
	size, synced int64
}

func (l *Log) newSink() (*snapshotSink, error) {
	if l.Pinned() {
		return nil, ErrPinned
	}
	file, err := os.CreateTemp(filepath.Dir(l.snapshotPath()), "*"+frame.PartSuffix)
	return &snapshotSink{log: l, file: file}, err
}

func (s *snapshotSink) Write(data []byte) (int, error) {
	count, err := s.file.Write(data)
	if s.size += int64(count); err == nil && s.size-s.synced >= snapshotSyncBytes {
		s.synced, err = s.size, s.file.Sync()
	}
	return count, err
}

func (s *snapshotSink) discard() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

var errOvertaken = errors.New("the group has a later snapshot, or the replica is gone")

func (s *snapshotSink) publish(meta snapshotMeta) error {
	l := s.log
	// The scan may have seen changes of later entries, which must be on disk first.
	if err := cmp.Or(s.file.Sync(), l.store.Sync()); err != nil {
		return err
	}
	l.store.mutex.Lock()
	defer l.store.mutex.Unlock()
	if l.isPinned() {
		return ErrPinned
	}
	l.mutex.Lock()
	overtaken := meta.Index < l.snapshot.Index || !l.state.Hosted
	l.mutex.Unlock()
	if overtaken {
		return errOvertaken
	}
	if err := os.Rename(s.file.Name(), l.snapshotPath()); err != nil {
		return err
	}
	// Nothing may rely on the new snapshot before its name is on disk.
	if err := frame.SyncFolder(filepath.Dir(l.snapshotPath())); err != nil {
		return l.store.Fail(err)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.adopt(meta)
	return nil
}

// Create is part of raft.SnapshotStore. The library calls it only to install a
// leader's snapshot, which describes itself.
func (l *Log) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return l.newSink()
}

// ID is part of raft.SnapshotSink. A group has one snapshot, so it needs none.
func (s *snapshotSink) ID() string { return "" }

// Cancel is part of raft.SnapshotSink.
func (s *snapshotSink) Cancel() error {
	s.discard()
	return nil
}

// Close is part of raft.SnapshotSink. It checks the snapshot first, so that a leader's damage does not spread.
func (s *snapshotSink) Close() error {
	defer s.discard()
	meta, err := readSnapshotFrom(s.file, ignoreFrames)
	if err != nil {
		return err
	}
	return s.publish(meta)
}

func (m snapshotMeta) forLibrary() *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, Index: m.Index, Term: m.Term, Size: m.size,
		Configuration: m.Configuration, ConfigurationIndex: m.ConfigurationIndex,
	}
}

// List is part of raft.SnapshotStore.
func (l *Log) List() ([]*raft.SnapshotMeta, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.snapshot.Index == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{l.snapshot.forLibrary()}, nil
}

// Open is part of raft.SnapshotStore. It fails while the group has only an Origin.
func (l *Log) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	hasFile := l.State().SnapshotIndex > 0
	file, err := os.Open(l.snapshotPath())
	if err == nil {
		var meta snapshotMeta
		if meta, err = readSnapshotFrom(file, func([]byte, int64) error { return errOnlyMeta }); errors.Is(err, errOnlyMeta) {
			return meta.forLibrary(), file, nil
		}
		_ = file.Close()
	}
	if hasFile {
		err = l.store.Fail(asDamage(l.snapshotPath(), err))
	}
	return nil, nil, err
}

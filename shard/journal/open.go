package journal

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicedb/sluice/shard/commit"
	"github.com/sluicedb/sluice/shard/frame"
)

// Open locks a data folder, making it if need be, and gives the state in it to
// sink. It changes nothing in a folder that it cannot read whole.
func Open(options Options, sink frame.Sink) (*Journal, error) {
	return OpenWithPositions(options, func(records []byte, time, _ int64) error { return sink(records, time) })
}

// A Sink is a frame.Sink that also takes the position at which ReadAt finds the
// records. That is 0 for those of the snapshot.
type Sink func(records []byte, time, position int64) error

// OpenWithPositions is Open for a caller that reads records again later.
func OpenWithPositions(options Options, sink Sink) (_ *Journal, err error) {
	options.SegmentSize = cmp.Or(options.SegmentSize, DefaultSegmentSize)
	if options.SyncData == nil {
		options.SyncData = syncData
	}
	j := &Journal{options: options, queue: commit.NewQueue(), closing: make(chan struct{})}
	j.writing.frame, j.appending.frame = frame.Start(nil), frame.Start(nil)
	if j.folder, err = frame.LockFolder(options.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			j.closeFiles()
		}
	}()
	found, err := j.list()
	if err != nil {
		return nil, err
	}
	if err := j.initialize(found); err != nil {
		return nil, err
	}
	if err := j.recover(sink); err != nil {
		return nil, err
	}
	if err := j.resume(found); err != nil {
		return nil, err
	}
	j.appending.position = j.written.Load()
	j.unsynced.start()
	j.committer.Go(j.serveQueue)
	return j, nil
}

// Read gives sink the state in a folder that the caller has locked, and changes nothing in it.
func Read(dir string, sink frame.Sink) error {
	j := &Journal{options: Options{Dir: dir}, closing: make(chan struct{})}
	defer j.closeFiles()
	return j.recover(func(records []byte, time, _ int64) error { return sink(records, time) })
}

// Exists reports whether a folder has a journal's state.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, SnapshotName))
	return err == nil
}

// LastWritten returns when a folder's journal last put a change on disk or got a ClockNote, by the wall
// clock of that time. It returns zero if the folder has no journal.
func LastWritten(dir string) (last time.Time) {
	for _, name := range []string{markName, clockName} {
		if file, err := os.Stat(filepath.Join(dir, name)); err == nil && file.ModTime().After(last) {
			last = file.ModTime()
		}
	}
	return last
}

// Remove deletes the journal's files from a folder that the caller has locked.
func Remove(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		kind, _, _ := strings.Cut(entry.Name(), ".")
		if kind+"." == segmentPrefix || kind+"." == sparePrefix || entry.Name() == markName || entry.Name() == clockName {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	// The snapshot goes last, so that Exists is true for as long as anything is left.
	return cmp.Or(err, os.Remove(filepath.Join(dir, SnapshotName)))
}

// A listing is what a data folder holds.
type listing struct {
	hasSnapshot bool
	segments    []int64 // ascending
	leftovers   []string
}

func (j *Journal) list() (found listing, err error) {
	names, err := j.folder.Readdirnames(0)
	for _, name := range names {
		prefix := strings.TrimRight(name, "0123456789")
		number, numberErr := strconv.ParseInt(name[len(prefix):], 10, 64)
		isNumbered := numberErr == nil && j.path(name) == j.numbered(prefix, number)
		switch {
		case name == SnapshotName:
			found.hasSnapshot = true
		case prefix == segmentPrefix && isNumbered:
			found.segments = append(found.segments, number)
		case prefix == sparePrefix && isNumbered,
			strings.HasPrefix(name, SnapshotName+".") && strings.HasSuffix(name, frame.PartSuffix):
			found.leftovers = append(found.leftovers, j.path(name))
		}
	}
	slices.Sort(found.segments)
	return found, err
}

// initialize gives a folder with no state an empty one.
func (j *Journal) initialize(found listing) error {
	if found.hasSnapshot || len(found.segments) > 0 {
		return nil
	}
	// A first start that was cut short leaves a mark at 0, or part of one. Any
	// other is left for recover to refuse.
	mark, err := openMark(j.path(markName))
	if err == nil {
		_ = mark.file.Close()
	}
	if errors.Is(err, frame.ErrNewer) || err == nil && mark.position > 0 {
		return nil
	}
	if err := cmp.Or(createMark(j.path(markName)), j.folder.Sync()); err != nil {
		return err
	}
	// The folder's own name must last too. This may fail, as the node need not be able to read the parent.
	_ = frame.SyncFolder(filepath.Join(j.options.Dir, ".."))
	image, err := frame.CreateImage(j.path(SnapshotName), frame.Header{Type: frame.Snapshot})
	if err != nil {
		return err
	}
	defer image.Close()
	return image.Publish(0)
}

// resume drops what is not part of the journal, and goes on where that ends.
func (j *Journal) resume(found listing) error {
	segments := j.writing.segments
	for _, number := range found.segments {
		if len(segments) == 0 || number < segments[0].number || number > j.current().number {
			found.leftovers = append(found.leftovers, j.numbered(segmentPrefix, number))
		}
	}
	for _, path := range found.leftovers {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	// After a crash, the mark's newer copy may not be on disk yet, and the older is written next.
	if err := j.options.SyncData(j.syncing.mark.file); err != nil {
		return err
	}
	j.syncing.mark.flushed = j.syncing.mark.position

	if len(segments) == 0 {
		if err := j.prepareNext(); err != nil {
			return err
		}
		return j.rotate()
	}
	// Whole frames may lie past a torn one. They must not reappear once that has been written over.
	last := j.current()
	if err := last.file.Truncate(last.offset(j.written.Load())); err != nil {
		return err
	}
	return errors.Join(j.options.SyncData(last.file), j.folder.Sync())
}

// Close syncs the journal and unlocks the folder. Run must have returned.
func (j *Journal) Close() error {
	defer j.closeFiles()
	return j.syncAndMark()
}

// Abandon unlocks the folder of a journal that has failed. It returns the Options.End for the next
// Open, because the operating system may still show later frames that never reached the disk.
func (j *Journal) Abandon() (end int64) {
	j.syncing.Lock()
	end = j.syncing.mark.position
	j.syncing.Unlock()
	j.closeFiles()
	return end
}

func (j *Journal) closeFiles() {
	close(j.closing)
	j.committer.Wait()
	for _, segment := range append(j.writing.segments, j.writing.next) {
		if segment != nil {
			_ = segment.file.Close()
		}
	}
	if j.syncing.mark != nil {
		_ = j.syncing.mark.file.Close()
	}
	_ = j.folder.Close()
}

package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"

	"github.com/sluicedb/sluice/shard/frame"
)

// recover gives sink the snapshot and then the journal. It writes nothing.
func (j *Journal) recover(sink Sink) (err error) {
	if j.syncing.mark, err = openMark(j.path(markName)); err != nil {
		return unreadable(j.path(markName), err)
	}
	snapshot, err := j.loadSnapshot(func(records []byte, time int64) error { return sink(records, time, 0) })
	if err != nil {
		return unreadable(j.path(SnapshotName), err)
	}
	j.snapshots.start.Store(snapshot.Start)
	j.written.Store(snapshot.Start)
	limit := int64(math.MaxInt64)
	if j.options.End != 0 {
		limit = j.knownSynced()
	}

	for j.files.nextNumber = snapshot.Number; ; j.files.nextNumber++ {
		path := j.numbered(segmentPrefix, j.files.nextNumber)
		next, err := j.openNext(path)
		if errors.Is(err, frame.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
			return j.checkEnd(path, err)
		}
		if err != nil {
			return unreadable(path, err)
		}
		j.writing.segments = append(j.writing.segments, next)
		end, err := next.replay(j.written.Load(), limit, sink)
		if err != nil {
			return unreadable(path, err)
		}
		j.written.Store(end)
	}
}

// knownSynced returns how far the journal has surely been on disk. The mark is
// behind End if its own sync failed, and ahead if the journal has been opened since.
func (j *Journal) knownSynced() int64 { return max(j.options.End, j.syncing.mark.position) }

func (j *Journal) loadSnapshot(sink frame.Sink) (frame.Header, error) {
	file, err := os.Open(j.path(SnapshotName))
	if err != nil {
		return frame.Header{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return frame.Header{}, err
	}
	j.snapshots.size.Store(info.Size())
	return frame.ReadImage(file, info.Size(), frame.Snapshot, sink)
}

var errGap = fmt.Errorf("%w: it does not follow on from what comes before it", frame.ErrDamaged)

// openNext opens the segment that goes on from what has been read. It must
// begin just there, unless it is the first: a snapshot begins in mid-segment.
func (j *Journal) openNext(path string) (*segment, error) {
	next, err := openSegment(path, j.files.nextNumber)
	if err != nil {
		return nil, err
	}
	position, isFirst := j.written.Load(), len(j.writing.segments) == 0
	if next.start == position || isFirst && next.start < position {
		return next, nil
	}
	_ = next.file.Close()
	return nil, errGap
}

// checkEnd is called when the segment at nextPath does not continue the journal.
// That is its end, unless more is known to have been on disk.
func (j *Journal) checkEnd(nextPath string, reason error) error {
	position := j.written.Load()
	if position >= j.knownSynced() {
		return nil
	}
	if len(j.writing.segments) == 0 {
		return unreadable(nextPath, reason)
	}
	last := j.current()
	err := fmt.Errorf("%w at byte %d", frame.ErrDamaged, last.offset(position))
	if !errors.Is(reason, errGap) {
		// Only the next segment's header tells where this one should end.
		err = fmt.Errorf("%w, or else %s is missing or damaged", err, nextPath)
	}
	return unreadable(last.file.Name(), err)
}

// An UnreadableError says which file stops start-up, and why.
type UnreadableError struct {
	Path string
	Err  error
}

func unreadable(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("missing")
	}
	return &UnreadableError{path, err}
}

func (e *UnreadableError) Unwrap() error { return e.Err }

func (e *UnreadableError) Error() string {
	advice := "nothing was changed. Put back a copy of the whole folder, or move the folder aside and use sluice restore"
	switch {
	case errors.Is(e.Err, frame.ErrNewer):
		advice = "nothing was changed. Run the version of Sluice that wrote it, or a later one"
	case errors.Is(e.Err, fs.ErrPermission):
		advice = "run Sluice as the folder's owner"
	}
	return fmt.Sprintf("cannot read %s: %v; %s", e.Path, e.Err, advice)
}

package journal

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/sluicedb/sluice/shard/frame"
)

const (
	// SnapshotName is the file that every journal starts from.
	SnapshotName = "snapshot"

	// A snapshot is synced as it goes, so that the journal's syncs never queue behind all of it.
	snapshotSyncBytes = 32 << 20
)

type snapshots struct {
	// start is where the last snapshot's journal begins.
	start, size, taken atomic.Int64
	running, requested atomic.Bool
	// steps counts the calls of AppendStep.
	steps atomic.Int64
}

// A Source scans the state into sink, a little at a time, while changes go on.
type Source func(ctx context.Context, sink frame.Sink) error

// A Status describes the journal.
type Status struct {
	JournalBytes, SnapshotBytes, Snapshots int64
	Snapshotting                           bool
}

// Status returns the journal's sizes.
func (j *Journal) Status() Status {
	s := &j.snapshots
	return Status{j.written.Load() - s.start.Load(), s.size.Load(), s.taken.Load(), s.running.Load()}
}

// RequestSnapshot has Run start a snapshot, after any that is under way.
func (j *Journal) RequestSnapshot() { j.snapshots.requested.Store(true) }

func (j *Journal) snapshotIfDue(ctx context.Context, source Source) error {
	status := j.Status()
	if requested := j.snapshots.requested.Swap(false); !requested && !frame.SnapshotDue(status.JournalBytes, status.SnapshotBytes) {
		return nil
	}
	err := j.snapshot(ctx, source)
	if errors.Is(err, errStepped) {
		j.RequestSnapshot()
		return nil
	}
	if err != nil && ctx.Err() == nil {
		j.options.Log.Warn("cannot take a snapshot, so the journal keeps growing", "error", err)
	}
	return err
}

var errStepped = errors.New("the clock was set during the scan")

// snapshot replaces the snapshot, and drops the journal up to where the new one begins. After a failed
// sync that heals the journal, since the part that may be lost is no longer needed.
func (j *Journal) snapshot(ctx context.Context, source Source) error {
	s := &j.snapshots
	s.running.Store(true)
	defer s.running.Store(false)

	healing, err := j.leaveFailedSegment()
	if err != nil {
		return err
	}
	// A step of the clock must lie wholly before the snapshot's journal or after its scan, or a replay
	// would make it twice.
	steps := s.steps.Load()
	j.writing.Lock()
	_, err = j.writeLocked()
	header := frame.Header{Type: frame.Snapshot, Number: j.current().number, Start: j.written.Load()}
	j.writing.Unlock()
	if err != nil {
		return j.fail(err)
	}

	image, err := frame.CreateImage(j.path(SnapshotName), header)
	if err != nil {
		return err
	}
	defer image.Close()
	size, latest, err := scan(ctx, source, image)
	if err != nil {
		return err
	}
	if s.steps.Load() != steps {
		return errStepped
	}
	// The scan is consistent only together with the changes that were made while it ran.
	if healing {
		err = j.syncSince(header.Start)
	} else {
		err = j.syncAndMark()
	}
	if err != nil {
		return j.fail(err)
	}
	if err := image.Publish(latest); err != nil {
		return err
	}
	s.start.Store(header.Start)
	s.size.Store(size)
	s.taken.Add(1)
	for _, old := range j.retire(header.Number, healing) {
		j.discard(old, !healing)
	}
	return nil
}

// scan returns the size of the records, and the latest of their times.
func scan(ctx context.Context, source Source, image *frame.ImageWriter) (size, latest int64, err error) {
	var synced int64
	err = source(ctx, func(records []byte, time int64) error {
		size, latest = size+int64(len(records)), max(latest, time)
		if err := image.Write(records, time); err != nil || size-synced < snapshotSyncBytes {
			return err
		}
		synced = size
		return image.Sync()
	})
	return size, latest, err
}

// leaveFailedSegment reports whether a sync has failed. If so, it makes sure that the journal goes on
// in a segment that the failure did not touch.
func (j *Journal) leaveFailedSegment() (found bool, err error) {
	j.syncing.Lock()
	failedSegment := j.syncing.failedSegment
	j.syncing.Unlock()
	if failedSegment == nil {
		return false, nil
	}
	if err := j.prepareNext(); err != nil {
		return true, err
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	if failedSegment == j.current() {
		err = j.rotate()
	}
	return true, err
}

// syncSince puts the journal on disk from the given position to its end. It does not advance the mark,
// which would vouch for the earlier part too.
func (j *Journal) syncSince(position int64) error {
	j.syncing.Lock()
	defer j.syncing.Unlock()
	j.writing.Lock()
	_, err := j.writeLocked()
	segments, written := j.writing.segments, j.written.Load()
	j.writing.Unlock()
	if err != nil {
		return err
	}
	return j.syncRange(segments, position, written)
}

// retire takes the segments before first out of the journal.
func (j *Journal) retire(first int64, healed bool) (retired []*segment) {
	j.syncing.Lock()
	defer j.syncing.Unlock()
	j.writing.Lock()
	defer j.writing.Unlock()
	if healed {
		j.syncing.failedSegment = nil
	}
	count := first - j.writing.segments[0].number
	retired, j.writing.segments = j.writing.segments[:count], j.writing.segments[count:]
	return retired
}

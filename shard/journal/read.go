package journal

import (
	"errors"
	"slices"

	"github.com/sluicedb/sluice/shard/frame"
)

// These methods serve a log whose owner reads old records again, and keeps its
// state in snapshots of its own.

// ErrRetired means that a position is no longer part of the journal.
var ErrRetired = errors.New("that part of the journal has been retired")

// ReadAt fills data from a position at which records have been written, and
// returns the file that they lie in. It checks no checksum.
func (j *Journal) ReadAt(data []byte, position int64) (path string, err error) {
	holder := j.segmentAt(position)
	if holder == nil {
		return "", ErrRetired
	}
	if _, err = holder.file.ReadAt(data, holder.offset(position)); j.segmentAt(position) == nil {
		err = ErrRetired
	}
	return holder.file.Name(), err
}

func (j *Journal) segmentAt(position int64) *segment {
	j.writing.Lock()
	defer j.writing.Unlock()
	for _, segment := range slices.Backward(j.writing.segments) {
		if segment.start <= position {
			return segment
		}
	}
	return nil
}

// Position returns where the next frame will be written.
func (j *Journal) Position() int64 { return j.written.Load() }

// Synced returns a position up to which the journal is on disk. It is 0 until the first sync.
func (j *Journal) Synced() int64 { return j.synced.Load() }

// Retire replaces the journal before a position, which Position once returned,
// with a snapshot of these records.
func (j *Journal) Retire(position int64, records []byte) error {
	if err := j.fail(j.syncAndMark()); err != nil {
		return err
	}
	header := frame.Header{Type: frame.Snapshot, Number: j.segmentAt(position).number, Start: position}
	image, err := frame.CreateImage(j.path(SnapshotName), header)
	if err != nil {
		return err
	}
	defer image.Close()
	if err := image.Write(records, 0); err != nil {
		return err
	}
	if err := image.Publish(0); err != nil {
		return err
	}
	for _, old := range j.retire(header.Number, false) {
		j.discard(old, true)
	}
	return nil
}

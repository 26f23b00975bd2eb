// Package journal keeps a lone node's state in a folder:
//
//	snapshot      the state, as it was scanned from some position in the journal on
//	journal.N     the frames from then on, in numbered segments
//	synced        the position up to which the journal is known to be on disk
//	clock         a ClockNote
//
// The journal is one run of frames for all shards, so a change that spans
// shards is in one frame, and no file depends on the number of shards.
//
// A frame that fails its checksum past the synced position is a tail that a
// power cut tore, and the journal ends there. One before it is damage.
//
// A node of a cluster keeps the Raft logs of all its groups in such a folder too.
package journal

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/sluicedb/sluice/shard/commit"
	"github.com/sluicedb/sluice/shard/frame"
	"github.com/sluicedb/sluice/shard/spin"
)

// Options configure a Journal.
type Options struct {
	Dir string
	// SyncAlways has Commit wait for the disk, and not only for the operating system.
	SyncAlways bool
	Log        *slog.Logger
	// End, unless it is 0, is what Abandon returned. Open then drops the frames that were never synced.
	End int64
	// SyncData, if set, stands in for the disk in tests.
	SyncData func(*os.File) error
	// SegmentSize is DefaultSegmentSize, unless a test sets it to reach rotations soon.
	SegmentSize int64
}

// A Journal is an open data folder. Its locks are taken in the order of its fields.
type Journal struct {
	options Options
	folder  *os.File // locked, for as long as it is open

	files filePool
	// queue holds the callers that wait for the committer goroutine, which runs until closing is closed.
	queue     *commit.Queue
	closing   chan struct{}
	committer sync.WaitGroup

	syncing struct {
		sync.Mutex
		mark *syncedMark
		// failedSegment is the newest segment at the time when a sync failed, or nil. The operating system may
		// since have dropped the unsynced data, so only a snapshot can make that safe again.
		failedSegment *segment
	}

	writing struct {
		sync.Mutex
		// segments are in order, and the last is being written.
		segments []*segment
		// next is ready to follow it, if it is not nil.
		next *segment
		// frame is being written, or is what a failed write left over.
		frame []byte
	}

	appending struct {
		sync.Mutex
		frame []byte
		time  int64
		// position is where that frame will lie, if no write fails.
		position int64
	}

	// appended counts calls of Append, and committed those that are safe.
	appended, committed atomic.Int64
	// written is the position up to which the operating system has the journal.
	written atomic.Int64
	// synced is the position up to which this process has put the journal on disk.
	synced  atomic.Int64
	failure atomic.Pointer[error]
	// syncRound is set while a call of Sync is syncing for all.
	syncRound atomic.Pointer[chan struct{}]

	writeWatch, syncWatch stopwatch
	// unsynced runs from when the last successful sync began. Only later changes can be missing from the disk.
	unsynced stopwatch

	snapshots snapshots
}

// Append adds records. Their shards must be held, which puts each key's
// records in order. It does no I/O.
func (j *Journal) Append(records []byte, time int64) { j.AppendParts(time, records) }

// AppendStep is Append for the record of a step of the clock, to a time that may be
// earlier than the last. A snapshot that is under way starts again.
func (j *Journal) AppendStep(record []byte, to int64) {
	a := &j.appending
	a.Lock()
	defer a.Unlock()
	a.frame, a.time = append(a.frame, record...), to
	j.appended.Add(1)
	j.snapshots.steps.Add(1)
}

// AppendParts is Append for records that come in parts. It returns the position
// at which ReadAt will find them once they are written.
func (j *Journal) AppendParts(time int64, parts ...[]byte) (position int64) {
	a := &j.appending
	a.Lock()
	defer a.Unlock()
	position = a.position + int64(len(a.frame))
	for _, part := range parts {
		a.frame = append(a.frame, part...)
	}
	a.time = max(a.time, time)
	j.appended.Add(1)
	return position
}

// Commit is part of commit.Log. It covers other goroutines' changes too, which the caller's replies
// may have seen. The caller itself hands the changes to the operating system, which is quicker than
// waking another goroutine. It never waits for a sync, or behind a write that is known to be slow,
// but it is stuck for as long as its own write hangs.
func (j *Journal) Commit(callers int) *commit.Ticket {
	if j.committed.Load() >= j.appended.Load() {
		return nil
	}
	if j.Err() != nil || j.options.SyncAlways || j.writeWatch.elapsed() > slowWrite || j.syncIsOverdue() {
		return j.CommitAsync(callers)
	}
	return commit.Failed(j.fail(j.write()))
}

// CommitAsync is Commit for a caller that must not get stuck in a write. The journal's own goroutine
// makes the write, and the ticket fails if that hangs.
func (j *Journal) CommitAsync(callers int) *commit.Ticket {
	if j.committed.Load() >= j.appended.Load() {
		return nil
	}
	if err := j.Err(); err != nil {
		return commit.Failed(err)
	}
	ticket, _ := j.queue.Join(callers)
	return ticket
}

// serveQueue makes the commits that CommitAsync asks for, until the journal is closed.
func (j *Journal) serveQueue() {
	for {
		select {
		case <-j.closing:
			return
		case <-j.queue.Wanted():
		}
		if j.options.SyncAlways {
			// Only a sync takes long enough to be worth waiting for more callers.
			j.queue.Linger()
			j.queue.Begin()
			j.queue.End(j.Sync())
		} else {
			j.queue.Begin()
			j.queue.End(j.fail(j.writeOrSync()))
		}
	}
}

// syncIsOverdue reports whether a power cut could now lose as much as is allowed, so that no further
// change may be acknowledged before a sync has ended.
func (j *Journal) syncIsOverdue() bool { return j.unsynced.elapsed() > maxUnsynced }

// writeOrSync makes a commit that has to wait for the disk only if a sync is overdue.
func (j *Journal) writeOrSync() error {
	if !j.syncIsOverdue() {
		return j.write()
	}
	j.syncing.Lock()
	defer j.syncing.Unlock()
	// The sync that held the lock may have been enough.
	if !j.syncIsOverdue() {
		return j.write()
	}
	return j.syncLocked()
}

// Sync returns once all that was appended before it is on disk. Goroutines that
// call it at about the same time share one sync. It needs SyncAlways.
func (j *Journal) Sync() error {
	target := j.appended.Load()
	for j.committed.Load() < target {
		if err := j.Err(); err != nil {
			return err
		}
		if round, leads := j.joinSync(); !leads {
			<-round
		} else {
			_ = j.fail(j.sync(target)) // the next turn of the loop returns the error
			j.syncRound.Store(nil)
			close(round)
		}
	}
	return nil
}

// joinSync returns the channel that closes when the sync under way has ended.
// If there is none, the caller leads: it has to make that sync.
func (j *Journal) joinSync() (round chan struct{}, leads bool) {
	for {
		if current := j.syncRound.Load(); current != nil {
			return *current, false
		}
		if round = make(chan struct{}); j.syncRound.CompareAndSwap(nil, &round) {
			return round, true
		}
	}
}

// Err returns why changes cannot be kept at present, or nil.
func (j *Journal) Err() error {
	if failure := j.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// fail records an error of the disk, which has writes refused until it recovers. It returns err, which
// may be nil.
func (j *Journal) fail(err error) error {
	if err == nil {
		return nil
	}
	if failure := err; j.failure.Swap(&failure) == nil {
		j.options.Log.Error("the disk has failed; refusing writes until it recovers", "error", err)
	}
	return err
}

func (j *Journal) write() error {
	spin.Lock(&j.writing.Mutex)
	defer j.writing.Unlock()
	count, err := j.writeLocked()
	if err == nil && !j.options.SyncAlways {
		j.committed.Store(count)
	}
	return err
}

// writeLocked hands all that was appended to the operating system, as one
// frame, and returns the count of appends that it covers.
func (j *Journal) writeLocked() (count int64, err error) {
	const maxKept = 4 << 20
	w, a := &j.writing, &j.appending
	a.Lock()
	if len(w.frame) == frame.Overhead {
		w.frame, a.frame = a.frame, w.frame
	} else {
		w.frame, a.frame = append(w.frame, a.frame[frame.Overhead:]...), frame.Start(a.frame)
	}
	count, time := j.appended.Load(), a.time
	if len(w.frame) > frame.Overhead {
		a.position = j.written.Load() + int64(len(w.frame))
	}
	a.Unlock()
	if len(w.frame) == frame.Overhead {
		return count, nil
	}

	j.writeWatch.start()
	defer j.writeWatch.stop()
	position := j.written.Load()
	if position-j.current().start >= j.options.SegmentSize && w.next != nil {
		if err := j.rotate(); err != nil {
			return 0, err
		}
	}
	frame.Seal(w.frame, position, time)
	if err := j.current().write(w.frame, position); err != nil {
		return 0, err
	}
	j.written.Add(int64(len(w.frame)))
	if j.options.SyncAlways {
		j.current().pad(position, len(w.frame), j.options.SegmentSize)
	}
	if cap(w.frame) > maxKept {
		w.frame = nil
	}
	w.frame = frame.Start(w.frame)
	return count, nil
}

func (j *Journal) current() *segment { return j.writing.segments[len(j.writing.segments)-1] }

func (j *Journal) rotate() error {
	w := &j.writing
	if w.next == nil {
		return errors.New("the journal's next segment is not ready")
	}
	if err := w.next.begin(j.written.Load()); err != nil {
		return err
	}
	w.segments, w.next = append(w.segments, w.next), nil
	return nil
}

var errSyncFailed = errors.New("a sync failed, and a snapshot has yet to make up for it")

// sync puts the journal on disk. It does nothing if another goroutine has meanwhile synced the first
// target appends. Writes go on while it waits for the disk.
func (j *Journal) sync(target int64) error {
	j.syncing.Lock()
	defer j.syncing.Unlock()
	if j.options.SyncAlways && target > 0 && j.committed.Load() >= target {
		return nil
	}
	return j.syncLocked()
}

// syncLocked is sync for a caller that holds the syncing lock.
func (j *Journal) syncLocked() error {
	s := &j.syncing
	if s.failedSegment != nil {
		return errSyncFailed
	}
	j.syncWatch.start()
	defer j.syncWatch.stop()

	j.writing.Lock()
	count, writeErr := j.writeLocked()
	segments, written := j.writing.segments, j.written.Load()
	j.writing.Unlock()

	// What came before a write that fails has been acknowledged, and is synced all the same.
	if err := j.syncRange(segments, s.mark.position, written); err != nil {
		return err
	}
	j.unsynced.startWith(&j.syncWatch)
	// The mark comes first, so that after a crash it covers all that was acknowledged.
	err := cmp.Or(writeErr, s.mark.advance(written))
	j.synced.Store(s.mark.position)
	if err == nil && j.options.SyncAlways {
		j.committed.Store(count)
	}
	return err
}

// syncRange syncs the segments that hold the journal between two positions.
// The syncing lock must be held.
func (j *Journal) syncRange(segments []*segment, from, to int64) error {
	if from == to {
		return nil
	}
	for i, segment := range segments {
		if i+1 < len(segments) && segments[i+1].start <= from {
			continue
		}
		if err := j.options.SyncData(segment.file); err != nil {
			j.syncing.failedSegment = segments[len(segments)-1]
			return err
		}
	}
	return nil
}

// syncAndMark puts the journal on disk, and then the mark that says so.
func (j *Journal) syncAndMark() error {
	err := j.sync(0)
	j.syncing.Lock()
	defer j.syncing.Unlock()
	j.syncWatch.start()
	defer j.syncWatch.stop()
	return cmp.Or(err, j.syncing.mark.flush(j.options.SyncData))
}

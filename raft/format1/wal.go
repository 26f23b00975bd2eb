package format1

import (
	"errors"
	"io/fs"
	"time"

	"github.com/hashicorp/go-hclog"
	wal "github.com/hashicorp/raft-wal"
	walfs "github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
)

const segmentSize = 16 << 20

// oldLog is raft-wal v0.4.0, which needs help to open two kinds of log that it wrote itself.
type oldLog struct {
	*wal.WAL
	catalogue *catalogue
}

func openLog(dir string) (*oldLog, error) {
	files := segmentFiles{segment.NewFiler(dir, walfs.New())}
	l := &oldLog{catalogue: &catalogue{files: files}}
	var err error
	l.WAL, err = wal.Open(dir, wal.WithSegmentSize(segmentSize), wal.WithLogger(hclog.NewNullLogger()), wal.WithSegmentFiler(files), wal.WithMetaStore(l.catalogue))
	if err != nil {
		return nil, errors.Join(err, l.catalogue.Close())
	}
	return l, nil
}

func (l *oldLog) close() error { return errors.Join(l.Close(), l.catalogue.Close()) }

type segmentFiles struct{ *segment.Filer }

// Open scans a segment that has no index. Cutting off a log's end, as a follower
// does with what a deposed leader left, seals a segment without writing one.
func (f segmentFiles) Open(info types.SegmentInfo) (types.SegmentReader, error) {
	if info.IndexStart == 0 {
		return f.RecoverTail(info)
	}
	return f.Filer.Open(info)
}

// A catalogue lists the segments, and holds the term and the vote.
type catalogue struct {
	metadb.BoltMetaDB
	files segmentFiles
}

// Load adds a segment if the last run ended just as one had filled. The library
// would refuse all entries from then on.
func (c *catalogue) Load(dir string) (types.PersistentState, error) {
	state, err := c.BoltMetaDB.Load(dir)
	if err != nil || len(state.Segments) == 0 {
		return state, err
	}
	tail := &state.Segments[len(state.Segments)-1]
	file, err := c.files.RecoverTail(*tail)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	} else if err != nil {
		return state, err
	}
	full, _, err := file.Sealed()
	last, next := file.LastIndex(), *tail
	if err = errors.Join(err, file.Close()); err != nil || !full {
		return state, err
	}
	next.ID = state.NextSegmentID
	state.NextSegmentID++
	if last == 0 { // its only write was torn
		*tail = next
	} else {
		tail.SealTime, tail.MaxIndex = time.Now(), last
		next.BaseIndex, next.MinIndex = last+1, last+1
		state.Segments = append(state.Segments, next)
	}
	return state, c.CommitState(state)
}

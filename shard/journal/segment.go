package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sluicedb/sluice/shard/frame"
)

// DefaultSegmentSize is about how much is written to a segment before the next begins.
const DefaultSegmentSize = 16 << 20

const (
	segmentPrefix = "journal."
	sparePrefix   = "spare."
	privateFile   = 0o600
)

// A segment is one file of the journal. A file becomes part of the journal only once it has a header
// with its own number, so it can be prepared or reused ahead of time.
type segment struct {
	file   *os.File
	number int64
	start  int64
	// size is how large the file is known to be.
	size int64
}

func (j *Journal) path(name string) string { return filepath.Join(j.options.Dir, name) }

func (j *Journal) numbered(prefix string, number int64) string {
	return j.path(fmt.Sprintf("%s%010d", prefix, number))
}

func (s *segment) begin(position int64) error {
	s.start = position
	_, err := s.file.WriteAt(frame.Header{Type: frame.Journal, Number: s.number, Start: position}.Bytes(), 0)
	return err
}

func (s *segment) offset(position int64) int64 { return int64(frame.HeaderSize) + position - s.start }

func (s *segment) write(data []byte, position int64) error {
	_, err := s.file.WriteAt(data, s.offset(position))
	return err
}

// pad writes zeros ahead of a small frame that has reached the end of the file.
// A sync that need not record a new size takes half as long. The zeros go in a
// page at a time, or the kernel would cache them in larger units, and write a
// whole unit for each sync.
func (s *segment) pad(position int64, frameSize int, segmentSize int64) {
	const page, smallFrame, maxAhead = 4 << 10, 32 << 10, 256 << 10
	var zeros [page]byte
	end := s.offset(position) + int64(frameSize)
	if s.size = max(s.size, end); s.size > end || frameSize > smallFrame {
		return
	}
	for s.size < end+min(maxAhead, segmentSize/16) {
		count, err := s.file.WriteAt(zeros[s.size%page:], s.size)
		if s.size += int64(count); err != nil {
			return // if the disk has failed, the next frame will tell
		}
	}
}

func openSegment(path string, number int64) (*segment, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	header, err := frame.ReadHeader(file, frame.Journal)
	if err == nil && header.Number != number {
		err = fmt.Errorf("%w: its header is that of segment %d", frame.ErrDamaged, header.Number)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &segment{file: file, number: number, start: header.Start}, nil
}

// replay gives sink the frames from position up to limit, and returns where they end.
func (s *segment) replay(position, limit int64, sink Sink) (int64, error) {
	info, err := s.file.Stat()
	if err != nil {
		return 0, err
	}
	size := max(0, min(info.Size()-s.offset(position), limit-position))
	frames := frame.NewReader(io.NewSectionReader(s.file, s.offset(position), size), position, size)
	for {
		records, time, err := frames.Next()
		if errors.Is(err, frame.ErrDamaged) || err == nil && len(records) == 0 {
			return position, nil
		}
		if err == nil {
			err = sink(records, time, position+frame.Overhead)
		}
		if err != nil {
			return 0, fmt.Errorf("%w at byte %d", err, s.offset(position))
		}
		position = frames.Position
	}
}

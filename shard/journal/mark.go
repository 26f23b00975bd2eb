package journal

import (
	"errors"
	"io"
	"os"

	"github.com/sluicedb/sluice/shard/frame"
)

const (
	markName = "synced"
	// The mark has two copies a page apart, which are written in turn, so that a
	// power cut can tear only one.
	markCopyOffset = 4096
)

// A syncedMark is the position up to which the journal is on disk. It is
// written after the fact, so on disk it may lag but is never ahead.
type syncedMark struct {
	file     *os.File
	position int64
	// flushed is the position that is known to be on disk. spare is the index of the other copy, which is
	// the one to write next.
	flushed int64
	spare   int64
}

func createMark(path string) error {
	header := frame.Header{Type: frame.Synced}.Bytes()
	content := make([]byte, markCopyOffset, markCopyOffset+len(header))
	copy(content, header)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, privateFile)
	if err != nil {
		return err
	}
	_, err = file.Write(append(content, header...))
	return errors.Join(err, file.Sync(), file.Close())
}

func openMark(path string) (*syncedMark, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	mark := &syncedMark{file: file, position: -1}
	for index := range int64(2) {
		var header frame.Header
		header, err = frame.ReadHeader(io.NewSectionReader(file, index*markCopyOffset, markCopyOffset), frame.Synced)
		if errors.Is(err, frame.ErrNewer) {
			return nil, errors.Join(err, file.Close())
		}
		if err == nil && header.Start > mark.position {
			mark.position, mark.spare = header.Start, 1-index
		}
	}
	if mark.position < 0 {
		return nil, errors.Join(err, file.Close())
	}
	return mark, nil
}

func (m *syncedMark) advance(position int64) error {
	if position == m.position {
		return nil
	}
	_, err := m.file.WriteAt(frame.Header{Type: frame.Synced, Start: position}.Bytes(), m.spare*markCopyOffset)
	if err == nil {
		m.position = position
	}
	return err
}

func (m *syncedMark) flush(syncData func(*os.File) error) error {
	if m.flushed == m.position {
		return nil
	}
	err := syncData(m.file)
	if err == nil {
		m.flushed, m.spare = m.position, 1-m.spare
	}
	return err
}

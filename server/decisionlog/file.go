package decisionlog

import (
	"bytes"
	"log/slog"
	"os"
	"syscall"

	"github.com/sluicedb/sluice/engine/event"
)

// writeSize is about how much is written at a time.
const writeSize = 64 << 10

// A file takes whole lines. One goroutine uses it.
type file struct {
	path    string
	log     *slog.Logger
	current *os.File
	// torn is the rest of a line of which the disk took only the start. It is written before any other.
	torn []byte
	// failing and misplaced keep a lasting failure from being logged every second.
	failing, misplaced bool

	lines  []byte
	counts []int64
}

func (f *file) open() error {
	// O_NONBLOCK makes a pipe with no reader an error, where it would keep the node from starting.
	opened, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	if !f.isAtPath() {
		f.torn = nil
	}
	f.close()
	f.current = opened
	return nil
}

func (f *file) close() {
	if f.current != nil {
		_ = f.current.Close() // nothing is buffered
	}
}

// reopen keeps the old file if no new one can be had.
func (f *file) reopen() {
	err := f.open()
	if err != nil && !f.misplaced {
		f.log.Warn("cannot reopen the decision log, and writing on to the old file", "error", err)
	}
	f.misplaced = err != nil
}

// follow notices a rotation that no signal has announced.
func (f *file) follow() {
	if !f.isAtPath() {
		f.reopen()
	}
}

func (f *file) isAtPath() bool {
	atPath, err := os.Stat(f.path)
	if err != nil {
		return false
	}
	open, err := f.current.Stat()
	return err == nil && os.SameFile(atPath, open)
}

// write returns how many of the records' events the file has taken, and how many not.
func (f *file) write(records []byte) (written, dropped int64) {
	for len(records) > 0 {
		f.lines, f.counts = f.lines[:0], f.counts[:0]
		for len(records) > 0 && len(f.lines) < writeSize {
			record := event.First(records)
			f.lines, f.counts, records = appendLine(f.lines, record), append(f.counts, record.Count()), records[len(record):]
		}
		taken := f.writeLines()
		for i, count := range f.counts {
			if i < taken {
				written += count
			} else {
				dropped += count
			}
		}
	}
	return written, dropped
}

// writeLines returns how many lines are in the file, or will be once it has room again.
func (f *file) writeLines() (taken int) {
	if len(f.torn) > 0 {
		if f.torn = f.torn[f.put(f.torn):]; len(f.torn) > 0 {
			return 0
		}
	}
	size := f.put(f.lines)
	if size > 0 && f.lines[size-1] != '\n' {
		end := size + bytes.IndexByte(f.lines[size:], '\n') + 1
		f.torn, size = bytes.Clone(f.lines[size:end]), end
	}
	return bytes.Count(f.lines[:size], []byte("\n"))
}

func (f *file) put(data []byte) (size int) {
	size, err := f.current.Write(data)
	if err != nil && !f.failing {
		f.log.Warn("cannot write the decision log, and dropping its events", "error", err)
	} else if err == nil && f.failing {
		f.log.Info("writing the decision log again")
	}
	f.failing = err != nil
	return size
}

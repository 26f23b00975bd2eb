package frame

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// An image is a file that is written once and is of use only when whole: a
// snapshot or a backup. It ends with a frame that has no records.

// A Writer writes an image to a stream.
type Writer struct {
	output   io.Writer
	position int64
	frame    []byte
}

// NewWriter starts an image.
func NewWriter(output io.Writer, header Header) (*Writer, error) {
	_, err := output.Write(header.Bytes())
	return &Writer{output: output, position: header.Start}, err
}

// An ImageWriter writes an image beside its final name, where it appears only
// once it is complete and on disk. Only its owner can read it.
type ImageWriter struct {
	*Writer
	path string
	file *os.File
}

// PartSuffix ends the name of an image that is being written.
const PartSuffix = ".part"

// CreateImage starts an image. Call Close whether or not it is published.
func CreateImage(path string, header Header) (*ImageWriter, error) {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*"+PartSuffix)
	if err != nil {
		return nil, err
	}
	w := &ImageWriter{path: path, file: file}
	if w.Writer, err = NewWriter(file, header); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Write adds records that were read at the given time.
func (w *Writer) Write(records []byte, time int64) error {
	if len(records) == 0 {
		return nil
	}
	return w.writeFrame(records, time)
}

// End writes the last frame.
func (w *Writer) End(time int64) error { return w.writeFrame(nil, time) }

func (w *Writer) writeFrame(records []byte, time int64) error {
	w.frame = append(Start(w.frame), records...)
	Seal(w.frame, w.position, time)
	w.position += int64(len(w.frame))
	_, err := w.output.Write(w.frame)
	return err
}

// Sync writes to disk what there is so far.
func (w *ImageWriter) Sync() error { return w.file.Sync() }

// Publish ends the image and gives it its name.
func (w *ImageWriter) Publish(time int64) error {
	if err := w.End(time); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(w.file.Name(), w.path); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(w.path))
}

// Close removes an image that was not published.
func (w *ImageWriter) Close() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
}

// SyncFolder makes the names in a folder last through a power cut.
func SyncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	return folder.Sync()
}

// A Sink takes records, and the time at which they were written.
type Sink func(records []byte, time int64) error

// ReadImage gives an image's frames to sink, the empty last one too.
func ReadImage(file io.Reader, size int64, expected Type, sink Sink) (Header, error) {
	header, err := ReadHeader(file, expected)
	if err != nil {
		return header, err
	}
	for frames := NewReader(file, header.Start, size-int64(HeaderSize)); ; {
		offset := int64(HeaderSize) + frames.Position - header.Start
		records, time, err := frames.Next()
		if err == nil {
			err = sink(records, time)
		}
		if err != nil {
			return header, fmt.Errorf("%w at byte %d", err, offset)
		}
		if len(records) == 0 {
			return header, nil
		}
	}
}

// MaxSlack is the most by which a log outgrows its snapshot before the next is due.
const MaxSlack = 256 << 20

// SnapshotDue reports whether a log has grown enough since the last snapshot. The log may reach the
// snapshot's size plus a slack of up to three times that. More would slow a restart, and less would
// spend too much processor time on snapshots.
func SnapshotDue(logBytes, snapshotBytes int64) bool {
	const minSlack = 32 << 20
	return logBytes >= snapshotBytes+max(minSlack, min(3*snapshotBytes, MaxSlack))
}

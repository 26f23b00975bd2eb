package reload

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A File is a path and what it held.
type File struct {
	Path    string
	Content []byte
}

func (s *Source[T]) read() ([]File, error) {
	paths, err := s.List()
	if err != nil {
		return nil, err
	}
	files, room := make([]File, len(paths)), s.MaxSize
	for i, path := range paths {
		content, err := readUpTo(path, room+1)
		if err != nil {
			return nil, err
		}
		room -= len(content)
		if room < 0 {
			return nil, fmt.Errorf("%s: the %s are larger than %d MiB", path, s.Name, s.MaxSize>>20)
		}
		files[i] = File{path, content}
	}
	return files, nil
}

func readUpTo(path string, size int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	stat, err := file.Stat()
	if err != nil {
		return nil, err
	}
	// A large file is read a dozen times after each change, and growing the buffer would leave twice its size as garbage.
	content := bytes.NewBuffer(make([]byte, 0, min(stat.Size(), int64(size))+bytes.MinRead))
	_, err = content.ReadFrom(io.LimitReader(file, int64(size)))
	return content.Bytes(), err
}

type fingerprint [sha256.Size]byte

func fingerprintOf(files []File, readErr error) fingerprint {
	summary := fmt.Append(nil, readErr)
	for _, file := range files {
		summary = fmt.Appendf(summary, "%q%x", file.Path, sha256.Sum256(file.Content))
	}
	return sha256.Sum256(summary)
}

// metadata returns a hash of the files' sizes, times and inodes, which is far cheaper than reading
// them.
func (s *Source[T]) metadata() fingerprint {
	paths, err := s.List()
	summary := fmt.Append(nil, err)
	for _, path := range paths {
		// The file is opened because on NFS a plain stat may be answered from a cache.
		file, err := os.Open(path)
		var stat unix.Stat_t
		if err == nil {
			err = unix.Fstat(int(file.Fd()), &stat)
			_ = file.Close()
		}
		// Ctim shows a change even if the old modification time was put back.
		summary = fmt.Appendln(summary, path, err, stat.Dev, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)
	}
	return sha256.Sum256(summary)
}

package simulation

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/sluicedb/sluice/raft/store"
)

// sectorSize is small, so that most frames can tear.
const sectorSize = 64

// A disk is a real folder, with a record of what a power cut would leave of its journal. All
// other files are synced before they get their names.
type disk struct {
	dir string

	mutex sync.Mutex
	// synced has the journal's files as of their last syncs, by their paths.
	synced map[string]syncedFile
	// failure is what syncs return.
	failure error
	// onSync, if set, is called at the start of the sync that brings syncsLeft to 0.
	onSync    func()
	syncsLeft int
}

type syncedFile struct {
	identity os.FileInfo
	content  []byte
}

// settings make rotations and checkpoints come every second or so.
func (d *disk) settings(isAlive func() bool) store.Disk {
	return store.Disk{SegmentSize: 8 << 10, CheckpointSize: 12 << 10, SyncData: func(file *os.File) error {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.syncsLeft--
		if d.syncsLeft == 0 && d.onSync != nil {
			d.onSync()
		}
		switch {
		case !isAlive():
			return syscall.EIO
		case d.failure != nil:
			return &fs.PathError{Op: "sync", Path: file.Name(), Err: d.failure}
		}
		d.noteSynced(file.Name())
		return nil
	}}
}

func (d *disk) noteSynced(path string) {
	// The file may have been retired meanwhile.
	if identity, err := os.Stat(path); err == nil {
		content, _ := os.ReadFile(path)
		d.synced[path] = syncedFile{identity, content}
	}
}

func (d *disk) set(change func(*disk)) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	change(d)
}

// losePower drops some or all of the sectors that were not synced. No process may be using the disk.
func (d *disk) losePower(random *rand.Rand) error {
	segments, _ := filepath.Glob(filepath.Join(d.dir, "log", "journal.*"))
	for _, path := range append(segments, filepath.Join(d.dir, "log", "synced")) {
		identity, err := os.Stat(path)
		if err != nil {
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		stored := make([]byte, len(content))
		if last, known := d.synced[path]; known && os.SameFile(last.identity, identity) {
			copy(stored, last.content)
		} else if filepath.Base(path) == "synced" {
			continue // it is synced when it is made
		}
		reaching := []float64{0, 0, 0.5, 0.9}[random.IntN(4)]
		for from := 0; from < len(content); from += sectorSize {
			if random.Float64() < reaching {
				copy(stored[from:], content[from:min(from+sectorSize, len(content))])
			}
		}
		if err := os.WriteFile(path, stored, 0o600); err != nil {
			return err
		}
		d.synced[path] = syncedFile{identity, stored}
	}
	return nil
}

// damage flips a bit, or zeroes a sector, in a part of some file that has been written. It returns the file's name.
func (d *disk) damage(random *rand.Rand) (string, error) {
	var paths []string
	for _, pattern := range []string{"log/journal.*", "log/journal.*", "log/s[yn]*", "snapshots/*", "node.json"} {
		found, _ := filepath.Glob(filepath.Join(d.dir, pattern))
		paths = append(paths, found...)
	}
	random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		written := len(content)
		for written > 0 && content[written-1] == 0 {
			written--
		}
		if written == 0 {
			continue
		}
		if at := random.IntN(written); random.IntN(2) == 0 {
			content[at] ^= 1 << random.IntN(8)
		} else {
			at -= at % sectorSize
			clear(content[at:min(at+sectorSize, len(content))])
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return "", err
		}
		if last, known := d.synced[path]; known {
			d.synced[path] = syncedFile{last.identity, slices.Clone(content)}
		}
		return filepath.Rel(d.dir, path)
	}
	return "", nil
}

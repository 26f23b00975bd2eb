package journal

import (
	"errors"
	"os"
	"sync"

	"github.com/sluicedb/sluice/shard/frame"
)

const maxSpares = frame.MaxSlack / DefaultSegmentSize

// A filePool supplies the files of segments. It keeps those that a snapshot has made needless as
// spares, since writing over a file costs the operating system much less than making one grow.
type filePool struct {
	sync.Mutex
	spares     []string
	nextNumber int64
}

// prepareNext makes the file of the next segment, which keeps file operations
// off the path of a reply. If it fails, the current segment just grows longer.
func (j *Journal) prepareNext() error {
	j.files.Lock()
	defer j.files.Unlock()
	j.writing.Lock()
	ready := j.writing.next != nil
	j.writing.Unlock()
	if ready {
		return nil
	}
	file, err := j.takeFile(j.numbered(segmentPrefix, j.files.nextNumber))
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	j.writing.next = &segment{file: file, number: j.files.nextNumber, size: info.Size()}
	j.files.nextNumber++
	return nil
}

// takeFile puts a spare file at path, or else a new one.
func (j *Journal) takeFile(path string) (*os.File, error) {
	if spares := j.files.spares; len(spares) > 0 {
		j.files.spares = spares[1:]
		if err := os.Rename(spares[0], path); err != nil {
			return nil, err
		}
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, privateFile)
	if err != nil {
		return nil, err
	}
	if err := j.folder.Sync(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// discard closes a segment, and keeps its file as a spare if it is sound and there is room.
func (j *Journal) discard(old *segment, sound bool) {
	_ = old.file.Close()
	path, spare := j.numbered(segmentPrefix, old.number), j.numbered(sparePrefix, old.number)
	j.files.Lock()
	defer j.files.Unlock()
	if sound && len(j.files.spares) < maxSpares && os.Rename(path, spare) == nil {
		j.files.spares = append(j.files.spares, spare)
	} else {
		_ = os.Remove(path)
	}
}

func (j *Journal) dropSpares() {
	j.files.Lock()
	defer j.files.Unlock()
	for _, spare := range j.files.spares {
		_ = os.Remove(spare)
	}
	j.files.spares = nil
}

package journal

import (
	"errors"
	"os"
	"sync"

	"github.com/sluicedb/sluice/shard/frame"
)

const maxSpares = frame.MostSlack / DefaultSegmentSize

// The stock supplies the files of segments. It keeps those that a snapshot has
// made needless, since writing over a file costs the system much less than
// making one grow.
type stock struct {
	sync.Mutex
	spares     []string
	nextNumber int64
}

// prepareNext makes the file of the next segment, which keeps file operations
// off the path of a reply. If it fails, the current segment just grows longer.
func (j *Journal) prepareNext() error {
	j.stock.Lock()
	defer j.stock.Unlock()
	j.writing.Lock()
	ready := j.writing.next != nil
	j.writing.Unlock()
	if ready {
		return nil
	}
	file, err := j.takeFile(j.numbered(segmentPrefix, j.stock.nextNumber))
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	j.writing.next = &segment{file: file, number: j.stock.nextNumber, size: info.Size()}
	j.stock.nextNumber++
	return nil
}

// takeFile puts a spare file at path, or else a new one.
func (j *Journal) takeFile(path string) (*os.File, error) {
	if spares := j.stock.spares; len(spares) > 0 {
		j.stock.spares = spares[1:]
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
	j.stock.Lock()
	defer j.stock.Unlock()
	if sound && len(j.stock.spares) < maxSpares && os.Rename(path, spare) == nil {
		j.stock.spares = append(j.stock.spares, spare)
	} else {
		_ = os.Remove(path)
	}
}

func (j *Journal) dropSpares() {
	j.stock.Lock()
	defer j.stock.Unlock()
	for _, spare := range j.stock.spares {
		_ = os.Remove(spare)
	}
	j.stock.spares = nil
}

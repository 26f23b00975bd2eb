package shard

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

const (
	maxBackups = 4
	backupStep = 256 << 10
	// maxBackupLag bounds the changes that a backup's client has yet to fetch.
	maxBackupLag = 64 << 20
)

// backups streams a group's state to clients. A stream is a scan with the changes
// made during it mixed in, in the order in which they all happened. Replayed,
// it gives the state at the instant of its last part.
type backups struct {
	group *Group
	count atomic.Int32

	mutex   sync.Mutex
	byToken map[uint64]*backup
}

type backup struct {
	groupScan
	token   uint64
	changes []byte
	lagged  bool
	// used is when its client last fetched a part.
	used int64
}

func (bs *backups) running() bool { return bs.count.Load() > 0 }

// append adds changes to every running backup. The changed shards must be held, as for
// commit.Log.Append.
func (bs *backups) append(records []byte) {
	bs.mutex.Lock()
	defer bs.mutex.Unlock()
	for _, b := range bs.byToken {
		b.lagged = b.lagged || len(b.changes)+len(records) > maxBackupLag
		if b.lagged {
			b.changes = nil
		} else {
			b.changes = append(b.changes, records...)
		}
	}
}

func (bs *backups) Next(token uint64, mayStart bool, now int64) (records []byte, last bool, err error) {
	bs.mutex.Lock()
	defer bs.mutex.Unlock()
	b := bs.byToken[token]
	switch {
	case b == nil && !mayStart:
		return nil, false, errors.New("the group has changed its leader")
	case b == nil && len(bs.byToken) == maxBackups:
		return nil, false, fmt.Errorf("%d backups are already running", maxBackups)
	case b == nil:
		if bs.byToken == nil {
			bs.byToken = make(map[uint64]*backup)
		}
		b = &backup{groupScan: bs.group.newScan(), token: token}
		bs.byToken[token] = b
		bs.count.Add(1)
	case b.lagged:
		bs.remove(b)
		return nil, false, errors.New("the backup fell too far behind the node's changes; run it nearer to the node")
	}
	records, b.used = b.step(b.changes, backupStep, now), now
	b.changes = records[:0]
	if b.done() {
		bs.remove(b)
	}
	return records, b.done(), nil
}

func (bs *backups) Cancel(token uint64) {
	bs.cancelIf(func(b *backup) bool { return b.token == token })
}

func (bs *backups) cancelIf(unwanted func(*backup) bool) {
	bs.mutex.Lock()
	defer bs.mutex.Unlock()
	for _, b := range bs.byToken {
		if unwanted(b) {
			bs.remove(b)
		}
	}
}

func (bs *backups) remove(b *backup) {
	b.close()
	delete(bs.byToken, b.token)
	bs.count.Add(-1)
}

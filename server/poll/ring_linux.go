package poll

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The parts of <linux/io_uring.h> that are used here.
const (
	opSend = 26
	opRecv = 27

	setupSubmitAll = 1 << 7 // Linux 5.18
	enterGetEvents = 1

	offsetRings   = 0
	offsetEntries = 0x10000000
)

type ringParams struct {
	submissions, completions uint32
	flags                    uint32
	_                        [7]uint32
	submit                   struct {
		head, tail, _, _, _, _, array uint32
		_                             [3]uint32
	}
	complete struct {
		head, tail, _, _, _, results uint32
		_                            [4]uint32
	}
}

type submission struct {
	opcode  uint8
	_       [3]uint8
	socket  Socket
	_       uint64
	address uint64
	length  uint32
	flags   uint32
	index   uint64
	_       [3]uint64
}

type completion struct {
	index  uint64
	result int32
	_      uint32
}

// A ring makes many transfers with one system call, through io_uring. None of
// them may wait, so all are done when that call returns, and the kernel never
// holds on to a buffer.
type ring struct {
	fd       int
	mappings [2][]byte

	submitTail, completeHead, completeTail *uint32
	submissions                            *[MaxTransfers]submission
	completions                            *[2 * MaxTransfers]completion
}

func newRing() (*ring, error) {
	params := ringParams{flags: setupSubmitAll}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, MaxTransfers, uintptr(unsafe.Pointer(&params)), 0)
	if errno != 0 {
		return nil, errno
	}
	r := &ring{fd: int(fd)}
	size := max(params.submit.array+4*MaxTransfers, params.complete.results+uint32(unsafe.Sizeof(*r.completions)))
	const access, sharing = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	rings, ringsErr := unix.Mmap(r.fd, offsetRings, int(size), access, sharing)
	entries, entriesErr := unix.Mmap(r.fd, offsetEntries, int(unsafe.Sizeof(*r.submissions)), access, sharing)
	r.mappings = [2][]byte{rings, entries}
	if err := errors.Join(ringsErr, entriesErr); err != nil {
		r.close()
		return nil, err
	}
	r.submitTail = (*uint32)(unsafe.Pointer(&rings[params.submit.tail]))
	r.completeHead = (*uint32)(unsafe.Pointer(&rings[params.complete.head]))
	r.completeTail = (*uint32)(unsafe.Pointer(&rings[params.complete.tail]))
	r.completions = (*[2 * MaxTransfers]completion)(unsafe.Pointer(&rings[params.complete.results]))
	r.submissions = (*[MaxTransfers]submission)(unsafe.Pointer(&entries[0]))
	order := (*[MaxTransfers]uint32)(unsafe.Pointer(&rings[params.submit.array]))
	for i := range order {
		order[i] = uint32(i)
	}
	return r, nil
}

func (r *ring) transfer(d direction, transfers []Transfer) {
	tail := *r.submitTail
	for i := range transfers {
		t, s := &transfers[i], &r.submissions[tail%MaxTransfers]
		s.opcode, s.socket, s.flags, s.index = d.opcode, t.Socket, uint32(d.flags), uint64(i)
		s.address, s.length = uint64(uintptr(unsafe.Pointer(&t.Data[0]))), uint32(len(t.Data))
		tail++
	}
	atomic.StoreUint32(r.submitTail, tail)

	for left := uintptr(len(transfers)); left > 0; {
		submitted, _, errno := syscall.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), left, 0, 0, 0, 0)
		if errno == 0 {
			left -= submitted
		} else if fatalError(errno) != nil && errno != unix.ENOMEM {
			panic(fmt.Errorf("poll: submit transfers: %w", errno))
		}
	}

	head := *r.completeHead
	for range transfers {
		r.await(head)
		done := &r.completions[head%uint32(len(r.completions))]
		transfers[done.index].setResult(d, int(max(0, done.result)), syscall.Errno(max(0, -done.result)))
		head++
	}
	atomic.StoreUint32(r.completeHead, head)
}

// await returns once the completion at head is there. It already is, unless
// the kernel chose to finish a transfer on its way back from the call.
func (r *ring) await(head uint32) {
	for atomic.LoadUint32(r.completeTail) == head {
		atomic.StoreUint32(r.completeHead, head)
		_, _, _ = syscall.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), 0, 1, enterGetEvents, 0, 0)
	}
}

func (r *ring) close() {
	for _, mapping := range r.mappings {
		_ = unix.Munmap(mapping)
	}
	_ = unix.Close(r.fd)
}

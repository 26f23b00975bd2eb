package poll

import (
	"io"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MaxTransfers bounds the transfers of one Read or Write.
const MaxTransfers = 64

// A Transfer is a read into Data or a write of it, which must not be empty.
type Transfer struct {
	Socket Socket
	Data   []byte

	// Count is how much was transferred, which is 0 if the socket was not ready.
	Count int
	// Err means that the connection has ended in this direction.
	Err error
}

type direction struct {
	call   uintptr
	opcode uint8
	flags  uintptr
}

var (
	reading = direction{unix.SYS_RECVFROM, opRecv, unix.MSG_DONTWAIT}
	writing = direction{unix.SYS_SENDTO, opSend, unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL}
)

// Read reads what each socket has.
func (p *Poller) Read(transfers []Transfer) { p.transfer(reading, transfers) }

// Write writes what each socket has room for.
func (p *Poller) Write(transfers []Transfer) { p.transfer(writing, transfers) }

// transfer makes raw system calls, which bypass the Go scheduler. That is safe because none of them
// can block.
func (p *Poller) transfer(d direction, transfers []Transfer) {
	if p.ring != nil && len(transfers) > 1 {
		p.ring.transfer(d, transfers)
		return
	}
	for i := range transfers {
		t := &transfers[i]
		count, _, errno := syscall.RawSyscall6(d.call, uintptr(t.Socket), uintptr(unsafe.Pointer(&t.Data[0])), uintptr(len(t.Data)), d.flags, 0, 0)
		t.setResult(d, max(0, int(count)), errno)
	}
}

func (t *Transfer) setResult(d direction, count int, errno syscall.Errno) {
	t.Count, t.Err = count, fatalError(errno)
	if d == reading && count == 0 && errno == 0 {
		t.Err = io.EOF
	}
}

// fatalError returns nil for an errno that only means that the call should be made again later.
func fatalError(errno syscall.Errno) error {
	if errno == 0 || errno == unix.EAGAIN || errno == unix.EINTR {
		return nil
	}
	return errno
}

package poll

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

const maxEvents = 256

// An Event says that a socket is ready.
type Event unix.EpollEvent

// Socket returns the socket that is ready.
func (e Event) Socket() Socket { return Socket(e.Fd) }

// Readable reports whether a read would return data, the end, or an error.
func (e Event) Readable() bool { return e.Events&^unix.EPOLLOUT != 0 }

// Writable reports whether a socket whose writes are watched has room again.
func (e Event) Writable() bool { return e.Events&unix.EPOLLOUT != 0 }

// A Poller waits for sockets. Only Wake may be called by other goroutines.
type Poller struct {
	epoll, wakeFD int
	ring          *ring
	events        [maxEvents]unix.EpollEvent
}

// New returns a poller with no sockets.
func New() (*Poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	p := &Poller{epoll: epoll}
	if p.wakeFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err == nil {
		// With edge triggering each write wakes the poller, so the eventfd's counter never has to be read.
		err = p.control(unix.EPOLL_CTL_ADD, Socket(p.wakeFD), unix.EPOLLIN|unix.EPOLLET)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	// Containers often forbid io_uring. Each transfer is then a system call of its own.
	p.ring, _ = newRing()
	return p, nil
}

// Add watches a socket for reads.
func (p *Poller) Add(s Socket) error { return p.control(unix.EPOLL_CTL_ADD, s, unix.EPOLLIN) }

// WatchWrites turns the watch for room to write on or off.
func (p *Poller) WatchWrites(s Socket, on bool) error {
	if on {
		return p.control(unix.EPOLL_CTL_MOD, s, unix.EPOLLIN|unix.EPOLLOUT)
	}
	return p.control(unix.EPOLL_CTL_MOD, s, unix.EPOLLIN)
}

// Remove stops watching a socket, if it was watched.
func (p *Poller) Remove(s Socket) { _ = p.control(unix.EPOLL_CTL_DEL, s, 0) }

func (p *Poller) control(operation int, s Socket, events uint32) error {
	return unix.EpollCtl(p.epoll, operation, int(s), &unix.EpollEvent{Events: events, Fd: int32(s)})
}

// Wake makes Wait return.
func (p *Poller) Wake() {
	one := [8]byte{1}
	_, _ = unix.Write(p.wakeFD, one[:])
}

// Wait returns the sockets that are ready, which may be none after a Wake. The
// events are valid until the next Wait.
func (p *Poller) Wait() (events []Event) {
	count, err := unix.EpollWait(p.epoll, p.events[:], -1)
	if errors.Is(err, unix.EINTR) {
		return nil
	}
	if err != nil {
		panic(fmt.Errorf("poll: wait: %w", err))
	}
	events = unsafe.Slice((*Event)(&p.events[0]), count)
	if i := slices.IndexFunc(events, func(e Event) bool { return int(e.Fd) == p.wakeFD }); i >= 0 {
		return slices.Delete(events, i, i+1)
	}
	return events
}

// Close releases the poller, but not its sockets.
func (p *Poller) Close() {
	if p.ring != nil {
		p.ring.close()
	}
	_ = unix.Close(p.wakeFD)
	_ = unix.Close(p.epoll)
}

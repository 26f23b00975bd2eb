package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	startLimit = 3 * time.Minute
	startPoll  = 10 * time.Millisecond
)

// A Server is a running child.
type Server struct {
	Addr netip.AddrPort

	command *exec.Cmd
	output  bytes.Buffer // complete, and safe to read, once exited is closed
	exited  chan struct{}
}

// FreeAddr returns a loopback address on which nothing listens.
func FreeAddr() (netip.AddrPort, error) {
	addrs, err := FreeAddrs(1)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return addrs[0], nil
}

// FreeAddrs returns several such addresses, which all differ.
func FreeAddrs(count int) (addrs []netip.AddrPort, err error) {
	for range count {
		listener, failure := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if failure != nil {
			return nil, failure
		}
		defer func() { err = errors.Join(err, listener.Close()) }()
		addrs = append(addrs, netip.MustParseAddrPort(listener.Addr().String()))
	}
	return addrs, nil
}

// Start runs a program in an empty directory, on the cores that this program is
// confined to, and waits until it answers on addr.
func Start(ctx context.Context, addr netip.AddrPort, program string, args []string) (*Server, error) {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: addr}
	if err := s.spawn(dir, program, args); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if err := s.awaitReady(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *Server) spawn(dir, program string, args []string) error {
	command, exited := exec.Command(program, args...), make(chan struct{})
	command.Dir, command.Stdout, command.Stderr = dir, &s.output, &s.output
	// Its own group keeps Ctrl-C from reaching the child and passing for a crash.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := command.Start(); err != nil {
		return err
	}
	s.command, s.exited = command, exited
	go func() {
		_ = command.Wait() // Stop reports how it ended
		close(exited)
	}()
	return nil
}

// Restart kills the server, starts it again in the same directory, and returns
// how long it then takes to answer.
func (s *Server) Restart(ctx context.Context) (time.Duration, error) {
	s.Kill()
	started := time.Now()
	err := s.spawn(s.command.Dir, s.command.Path, s.command.Args[1:])
	if err == nil {
		err = s.awaitReady(ctx)
	}
	return time.Since(started), err
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	_ = s.command.Process.Kill() // fails only if it has ended, which Stop sees
	<-s.exited
}

// Freeze makes the server go silent with its connections open, as a machine that loses power does.
func (s *Server) Freeze() { _ = s.command.Process.Signal(syscall.SIGSTOP) }

func (s *Server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		_, err := s.Do("PING")
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return err
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		case <-time.After(startPoll):
		}
	}
}

// Stop kills the server and removes its directory. If the server had already
// ended by itself, the error says how, with its output.
func (s *Server) Stop() error {
	s.Kill()
	err := os.RemoveAll(s.command.Dir)
	state := s.command.ProcessState
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGKILL {
		return err
	}
	return errors.Join(err, fmt.Errorf("%s ended early (%s):\n%s", s.command.Path, state, &s.output))
}

// CPUTime returns the user and system time of all the server's threads. It is
// exact to the nanosecond, where /proc counts in ticks of 10 ms.
func (s *Server) CPUTime() (time.Duration, error) {
	const schedulerClock = 2
	clock := int32(^s.command.Process.Pid<<3 | schedulerClock) // as clock_getcpuclockid(3) makes it
	var spent unix.Timespec
	err := unix.ClockGettime(clock, &spent)
	return time.Duration(spent.Nano()), os.NewSyscallError("clock_gettime", err)
}

// ResidentBytes returns the resident set size of the whole process.
func (s *Server) ResidentBytes() (int, error) {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", s.command.Process.Pid))
	if err != nil {
		return 0, err
	}
	var mappedPages, residentPages int
	_, err = fmt.Sscan(string(statm), &mappedPages, &residentPages)
	return residentPages * os.Getpagesize(), err
}

// WrittenBytes returns how much the server has sent to the disk.
func (s *Server) WrittenBytes() (written int, err error) {
	counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", s.command.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, after, _ := bytes.Cut(counts, []byte("\nwrite_bytes:"))
	_, err = fmt.Sscan(string(after), &written)
	return written, err
}

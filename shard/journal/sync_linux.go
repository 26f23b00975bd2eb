package journal

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncData leaves out the file's times, which would cost a second write.
func syncData(file *os.File) error {
	err := unix.Fdatasync(int(file.Fd()))
	// A signal can interrupt a sync on network and FUSE file systems, which says nothing of the disk.
	for errors.Is(err, unix.EINTR) {
		err = unix.Fdatasync(int(file.Fd()))
	}
	if err != nil {
		return &os.PathError{Op: "sync", Path: file.Name(), Err: err}
	}
	return nil
}

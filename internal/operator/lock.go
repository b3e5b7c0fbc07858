//go:build linux

package operator

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// lockDataDir claims a data directory for this process, until it exits or the
// result is closed. It takes a POSIX lock, because that can be asked who holds it.
func lockDataDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	file, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		_ = file.Close()
		if pid, _ := daemonPID(dir); pid != 0 {
			return nil, fmt.Errorf("a daemon (process %d) is already using %s; end it with `mayfly stop`, or choose another --data-dir", pid, dir)
		}
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return file, nil
}

// daemonPID returns the process that holds a data directory, or 0. That process
// must not call it: closing the file would release its lock.
func daemonPID(dir string) (int, error) {
	file, err := os.Open(filepath.Join(dir, lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock); err != nil || lock.Type == unix.F_UNLCK {
		return 0, err
	}
	if lock.Pid <= 0 {
		return 0, fmt.Errorf("the daemon of %s is in another container; manage it from there", dir)
	}
	return int(lock.Pid), nil
}

//go:build linux

package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	padDir   = "/.mayfly"
	warmDir  = padDir + "/warm"
	upperDir = padDir + "/upper"
	queueDir = padDir + "/mqueue"
	padFlags = unix.MS_NOSUID | unix.MS_NODEV
)

// Programs take turns, and have no privilege. With the root read-only, all that can
// outlast one is in /tmp, which is replaced, or in a kernel table, which is checked.
var kernelTables = []struct {
	path, what string
	entries    *regexp.Regexp // nil for all of it
}{
	{"/proc/sysvipc/shm", "shared memory", nil},
	{"/proc/sysvipc/sem", "a semaphore", nil},
	{"/proc/sysvipc/msg", "a message queue", nil},
	{"/proc/key-users", "a key", regexp.MustCompile(`65534:`)},
	{"/proc/net/sockstat", "a connection", regexp.MustCompile(`TCP: inuse \d+ orphan \d+ tw \d+`)},
}

// scratchpad is the only filesystem that a confined program can write to.
type scratchpad struct {
	layered bool // over what the warming left
	tables  []int
	clean   [][]byte
	queues  int
}

// confine runs warm with a /tmp that is kept, and then makes all else read-only.
func confine(warm func() error) (*scratchpad, error) {
	err := errors.Join(os.MkdirAll(warmDir, 0o755), os.Chmod(warmDir, 0o777|os.ModeSticky), os.MkdirAll(upperDir, 0o755))
	if err = cmp.Or(err, mountAll(mount{"mqueue", queueDir, "mqueue", padFlags, ""}, mount{warmDir, "/tmp", "", unix.MS_BIND, ""})); err != nil {
		return nil, err
	}
	if err := warm(); err != nil {
		return nil, err
	}
	left, err := os.ReadDir(warmDir)
	pad := &scratchpad{layered: len(left) > 0}
	err = cmp.Or(err, unix.Unmount("/dev/shm", 0), os.MkdirAll("/var", 0o755))
	for _, path := range []string{"/dev/shm", "/var/tmp"} {
		err = cmp.Or(err, os.RemoveAll(path), os.Symlink("/tmp", path))
	}
	unix.Sync()
	if err = cmp.Or(err, unix.Mount("", "/", "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID, "")); err != nil {
		return nil, fmt.Errorf("confine the guest: %w", err)
	}
	return pad, pad.replace()
}

// replace puts a new filesystem at /tmp. It takes up to half of the guest's memory.
func (s *scratchpad) replace() error {
	err := unix.Unmount("/tmp", unix.MNT_DETACH)
	if s.layered {
		const options = "lowerdir=" + warmDir + ",upperdir=" + upperDir + "/files,workdir=" + upperDir + "/work"
		err = cmp.Or(err, unix.Mount("scratch", upperDir, "tmpfs", padFlags, "mode=700"),
			unix.Mkdir(upperDir+"/files", 0), unix.Chmod(upperDir+"/files", 0o1777), unix.Mkdir(upperDir+"/work", 0o700),
			unix.Mount("scratch", "/tmp", "overlay", padFlags, options), unix.Unmount(upperDir, unix.MNT_DETACH))
	} else {
		err = cmp.Or(err, unix.Mount("scratch", "/tmp", "tmpfs", padFlags, "mode=1777"))
	}
	if err = cmp.Or(err, unix.Mkdir(protocol.TrialDir, 0o755), unix.Chown(protocol.TrialDir, trialID, trialID)); err != nil {
		return fmt.Errorf("make a scratch filesystem: %w", err)
	}
	return nil
}

// remember notes what the kernel's tables hold before any program has run.
func (s *scratchpad) remember() (err error) {
	for i, table := range kernelTables {
		fd, err := unix.Open(table.path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("open %s: %w", table.path, err)
		}
		s.tables = append(s.tables, fd)
		s.clean = append(s.clean, s.read(i))
	}
	s.queues, err = unix.Open(queueDir, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return err
}

func (s *scratchpad) read(table int) []byte {
	text := make([]byte, 1024)
	n, _ := unix.Pread(s.tables[table], text, 0)
	if text = text[:max(n, 0)]; kernelTables[table].entries != nil {
		return kernelTables[table].entries.Find(text)
	}
	return text
}

// check fails if a program has left anything that the next could find.
func (s *scratchpad) check() error {
	var left []string
	for i, table := range kernelTables {
		if !bytes.Equal(s.read(i), s.clean[i]) {
			left = append(left, table.what)
		}
	}
	var entries [256]byte
	_, _ = unix.Seek(s.queues, 0, 0)
	n, _ := unix.Getdents(s.queues, entries[:])
	if _, count, _ := unix.ParseDirent(entries[:max(n, 0)], -1, nil); count > 0 {
		left = append(left, "a message queue")
	}
	if len(left) > 0 {
		return fmt.Errorf("a program has left %s", strings.Join(left, " and "))
	}
	return nil
}

//go:build linux

// Package terminal makes pseudo-terminals in a guest. Their masters never block a
// thread, so that a read or a write can be given up.
package terminal

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
)

// Open returns a new terminal's master, and a descriptor of its slave.
func Open(size api.TerminalSize) (master *os.File, slave int, err error) {
	if master, err = os.OpenFile("/dev/pts/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, 0, fmt.Errorf("open a terminal: %w", err)
	}
	err = errors.Join(Resize(master, size), control(master, func(fd int) error {
		modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil {
			return err
		}
		modes.Iflag |= unix.IUTF8 // so that backspace takes a whole character
		return errors.Join(unix.IoctlSetTermios(fd, unix.TCSETS, modes), unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	}))
	if err == nil {
		err = control(master, func(fd int) error {
			peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
			if slave = int(peer); errno != 0 {
				return errno
			}
			return nil
		})
	}
	if err != nil {
		return nil, 0, errors.Join(fmt.Errorf("open a terminal: %w", err), master.Close())
	}
	return master, slave, nil
}

func control(master *os.File, use func(fd int) error) error {
	raw, err := master.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return cmp.Or(closed, err)
}

// Resize sets a terminal's size, and so signals its program.
func Resize(master *os.File, size api.TerminalSize) error {
	return control(master, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(cmp.Or(size.Rows, 24)), Col: uint16(cmp.Or(size.Cols, 80))})
	})
}

// Foreground returns the process group that has a terminal, or zero.
func Foreground(master *os.File) (group int) {
	_ = control(master, func(fd int) error {
		id, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
		group = int(id)
		return err
	})
	return group
}

// ReadFrames acts on a shell client's frames until there are no more. It skips kinds
// that it does not know, and holds none of them in memory.
func ReadFrames(frames io.Reader, typed io.Writer, resize func(api.TerminalSize)) error {
	buf := make([]byte, 4<<10)
	for {
		if _, err := io.ReadFull(frames, buf[:5]); err != nil {
			return err
		}
		to, kind, left := io.Discard, buf[0], int64(binary.BigEndian.Uint32(buf[1:]))
		if kind == api.ShellInput {
			to = typed
		} else if kind == api.ShellResize && left >= 4 {
			if _, err := io.ReadFull(frames, buf[:4]); err != nil {
				return err
			}
			resize(api.TerminalSize{Rows: int(binary.BigEndian.Uint16(buf)), Cols: int(binary.BigEndian.Uint16(buf[2:]))})
			left -= 4
		}
		if _, err := io.CopyBuffer(to, io.LimitReader(frames, left), buf); err != nil {
			return err
		}
	}
}

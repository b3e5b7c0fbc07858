//go:build linux

package qemu

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// pipes makes the connections to a VM's agent, and can hold them still.
//
// QEMU's serial port goes on moving bytes while the guest is stopped, and each
// move changes both the device and its rings in the guest's memory. A capture
// that had the one from before and the other from after would not restore.
type pipes struct {
	path string
	// gate is read-locked for each system call on a pipe, none of which blocks.
	gate sync.RWMutex

	mu   sync.Mutex
	last syscall.RawConn
}

func (p *pipes) dial(ctx context.Context) (net.Conn, error) {
	p.gate.RLock()
	defer p.gate.RUnlock()
	conn, err := fsutil.DialUnix(ctx, p.path)
	if err != nil {
		return nil, err
	}
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = raw
	return &pipe{Conn: conn, raw: raw, gate: &p.gate}, nil
}

// hold stops the host's end, and returns once QEMU has moved all that it can.
// turn must make QEMU's main loop go round, and fail in the end.
func (p *pipes) hold(turn func() error) (release func(), err error) {
	const (
		// QEMU reads 4 KiB a turn, and the kernel counts a buffer until it is all read.
		turnsIfUnread = 64
		turnsIfRead   = 2
	)
	p.gate.Lock()
	before, still := p.backlog(), 0
	for {
		if err := turn(); err != nil {
			p.gate.Unlock()
			return nil, err
		}
		now := p.backlog()
		if still++; now != before {
			before, still = now, 0
		}
		if still == turnsIfUnread || (still == turnsIfRead && now.out == 0) {
			return p.gate.Unlock, nil
		}
	}
}

type backlog struct{ in, out int }

func (p *pipes) backlog() (b backlog) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last != nil {
		_ = p.last.Control(func(fd uintptr) { // a closed pipe has none
			b.in, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ)
			b.out, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
		})
	}
	return b
}

type pipe struct {
	net.Conn
	raw  syscall.RawConn
	gate *sync.RWMutex
}

// gated makes a system call once the gate is open and the socket is ready.
func (p *pipe) gated(await func(func(uintptr) bool) error, call func(fd int) (int, error)) (n int, err error) {
	waitErr := await(func(fd uintptr) bool {
		p.gate.RLock()
		defer p.gate.RUnlock()
		for {
			if n, err = call(int(fd)); !errors.Is(err, unix.EINTR) {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
	})
	if waitErr != nil {
		return 0, waitErr
	}
	return max(n, 0), err
}

func (p *pipe) Read(buf []byte) (int, error) {
	n, err := p.gated(p.raw.Read, func(fd int) (int, error) { return unix.Read(fd, buf) })
	if n == 0 && err == nil && len(buf) > 0 {
		err = io.EOF
	}
	return n, err
}

func (p *pipe) Write(buf []byte) (sent int, err error) {
	for sent < len(buf) && err == nil {
		var n int
		n, err = p.gated(p.raw.Write, func(fd int) (int, error) { return unix.SendmsgN(fd, buf[sent:], nil, nil, unix.MSG_NOSIGNAL) })
		sent += n
	}
	return sent, err
}

// Close hangs up behind the gate, since the guest is told of that too. It cannot
// close there: that waits for reads and writes, which may be waiting at the gate.
func (p *pipe) Close() error {
	p.gate.RLock()
	_ = p.raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
	p.gate.RUnlock()
	return p.Conn.Close()
}

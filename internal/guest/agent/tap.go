//go:build linux

package agent

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// terminalBuffer is more than a terminal holds for its reader.
const terminalBuffer = 128 << 10

// tap reads a pipe or a terminal for as long as that is open. Unlike output, it goes
// on after a flush, and it holds no buffer while it waits.
type tap struct {
	file  *os.File
	ended chan struct{} // closed at the end of the file

	mu   sync.Mutex // held from a read until its data is delivered
	sink func([]byte)
}

// newTap gives sink, which may be nil, pieces of up to protocol.MaxPieceSize.
func newTap(file *os.File, sink func([]byte)) *tap {
	t := &tap{file: file, sink: sink, ended: make(chan struct{})}
	go func() {
		defer close(t.ended)
		raw, err := file.SyscallConn()
		for open := err == nil; open; {
			open = raw.Read(func(fd uintptr) bool {
				t.mu.Lock()
				defer t.mu.Unlock()
				_, err = t.read(fd)
				return !errors.Is(err, unix.EAGAIN)
			}) == nil && err == nil
		}
	}()
	return t
}

func (t *tap) read(fd uintptr) (int, error) {
	chunk := chunks.Get().(*[protocol.ChunkSize]byte)
	defer chunks.Put(chunk)
	n, err := unix.Read(int(fd), chunk[:protocol.MaxPieceSize])
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case err == nil && n == 0:
		return 0, os.ErrClosed
	case err == nil && t.sink != nil:
		t.sink(chunk[:n])
	}
	return n, err
}

// redirect sends what has yet to be read to next.
func (t *tap) redirect(next func([]byte)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sink = next
}

// flush delivers what has been written so far. What comes later goes to next.
func (t *tap) flush(next func([]byte)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if raw, err := t.file.SyscallConn(); err == nil {
		left := max(buffered(t.file), terminalBuffer)
		_ = raw.Control(func(fd uintptr) {
			for n := 0; err == nil && left > 0; left -= int64(n) {
				n, err = t.read(fd)
			}
		})
	}
	t.sink = next
}

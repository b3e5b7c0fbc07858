package treesync

import (
	"bytes"
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"
)

const watchedEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE |
	unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK

// inotify is a watcher. Its events wait in the kernel until they are asked for, so an
// answer has every change that was made before the request.
type inotify struct {
	fd     int
	dirs   map[int]*node
	missed bool // a directory has no watch
	buf    []byte
}

func newInotify() (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	return &inotify{fd: fd, dirs: map[int]*node{}, buf: make([]byte, 64<<10)}, err
}

func (w *inotify) add(dir *node, path string) {
	watch, err := unix.InotifyAddWatch(w.fd, path, watchedEvents)
	if w.missed = w.missed || err != nil; watch != dir.watch {
		w.remove(dir)
	}
	if err == nil {
		dir.watch, w.dirs[watch] = watch, dir
	}
}

func (w *inotify) remove(dir *node) {
	if w.dirs[dir.watch] == dir { // a directory that has moved takes its watch along
		delete(w.dirs, dir.watch)
		_, _ = unix.InotifyRmWatch(w.fd, uint32(dir.watch))
	}
	dir.watch = 0
}

func (w *inotify) drain() (dirty map[*node]map[string]bool, ok bool) {
	dirty, ok, w.missed = map[*node]map[string]bool{}, !w.missed, false
	for {
		n, err := unix.Read(w.fd, w.buf)
		if err != nil {
			return dirty, ok && errors.Is(err, unix.EAGAIN)
		}
		for events := w.buf[:n]; len(events) > 0; {
			dir, mask := w.dirs[int(int32(binary.NativeEndian.Uint32(events)))], binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			events = events[end:]
			// Any other directory's end is an event in its parent.
			if mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0 || (mask&unix.IN_IGNORED != 0 && dir != nil && dir.path == "") {
				ok = false
			}
			if dir != nil && len(name) > 0 {
				if dirty[dir] == nil {
					dirty[dir] = map[string]bool{}
				}
				dirty[dir][string(name)] = true
			}
		}
		if n < len(w.buf)/2 { // that was all, and a busy writer must not keep this going
			return dirty, ok
		}
	}
}

//go:build linux

package snapshot

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// A diff is a series of records: an offset in memory (8 bytes), a length (4), both
// big-endian, and that many bytes. Unlike a sparse file, it keeps its meaning
// through any tool that copies it.
const (
	recordHead   = 12
	maxRecord    = 1 << 20
	diffBufBytes = 256 << 10
)

type diffWriter struct{ *bufio.Writer }

func (w diffWriter) WriteAt(p []byte, offset int64) (int, error) {
	for at := 0; at < len(p); at += maxRecord {
		data := p[at:min(len(p), at+maxRecord)]
		var head [recordHead]byte
		binary.BigEndian.PutUint64(head[:], uint64(offset)+uint64(at))
		binary.BigEndian.PutUint32(head[8:], uint32(len(data)))
		_, _ = w.Write(head[:]) // an error sticks
		if _, err := w.Write(data); err != nil {
			return at, err
		}
	}
	return len(p), nil
}

// applyDiff lays a diff over memory of the given size.
func applyDiff(ctx context.Context, memory io.WriterAt, size int64, diff io.Reader) error {
	in, buf := bufio.NewReaderSize(diff, diffBufBytes), make([]byte, maxRecord)
	for ctx.Err() == nil {
		_, err := io.ReadFull(in, buf[:recordHead])
		if errors.Is(err, io.EOF) {
			return nil
		}
		offset, length := int64(binary.BigEndian.Uint64(buf)), int64(binary.BigEndian.Uint32(buf[8:]))
		if err == nil {
			if length > maxRecord || offset < 0 || offset > size-length {
				return damaged("%s has a record that is out of bounds", diffFile)
			}
			_, err = io.ReadFull(in, buf[:length])
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return damaged("%s ends in the middle of a record", diffFile)
		}
		if err != nil {
			return err
		}
		if _, err := memory.WriteAt(buf[:length], offset); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// WriteDiff stores a VM that maps the memory file at parent. capture gives the
// pages that differ from it, and returns the devices' state.
func (s *Snapshot) WriteDiff(parent string, capture func(pages io.WriterAt) (state []byte, err error)) error {
	info, err := os.Stat(parent)
	if err != nil {
		return err
	}
	s.Sizes[memoryFile] = info.Size()
	if err := os.Link(parent, s.path(parentFile)); err != nil {
		return err
	}
	file, err := os.OpenFile(s.path(diffFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, diffBufBytes)
	state, err := capture(diffWriter{out})
	if err := cmp.Or(err, out.Flush(), file.Close()); err != nil {
		return err
	}
	return os.WriteFile(s.path(stateFile), state, 0o600)
}

// checkLayers is Check for memory that has not been merged.
func (s *Snapshot) checkLayers() error {
	return cmp.Or(s.checkSize(parentFile, s.Sizes[memoryFile]), s.checkSize(diffFile, s.Sizes[diffFile]), s.checkSum(diffFile))
}

// Room sets aside the space for a clone of a file, if one is named, and extra bytes.
type Room func(copyOf string, extra int64) (done func(), err error)

// Merge makes the memory file that a restore maps, unless the snapshot has it for
// good. That is not synced, so until Seal each daemon must merge afresh.
func (s *Snapshot) Merge(ctx context.Context, room Room) error {
	if !s.has(diffFile) || s.Sealed() {
		return nil
	}
	if err := s.checkLayers(); err != nil {
		return err
	}
	temp := s.path(fsutil.TempPrefix + memoryFile)
	if err := errors.Join(os.RemoveAll(temp), os.RemoveAll(s.path(memoryFile))); err != nil {
		return err
	}
	defer os.Remove(temp)
	done, err := s.copyParent(temp, room)
	if done != nil {
		defer done()
	}
	if err != nil {
		return err
	}
	crash.Point("parent copied")
	diff, err := os.Open(s.path(diffFile))
	if err != nil {
		return err
	}
	defer diff.Close()
	if err := os.Chmod(temp, 0o644); err != nil {
		return err
	}
	memory, err := os.OpenFile(temp, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(applyDiff(ctx, memory, s.Sizes[memoryFile], diff), memory.Chmod(0o444), memory.Close()); err != nil {
		return err
	}
	crash.Point("diff applied")
	return os.Rename(temp, s.path(memoryFile))
}

// copyParent takes over the parent's file if nothing else has it, as when one
// sandbox is paused again. That can be interrupted safely: only what the diff
// replaces is changed.
func (s *Snapshot) copyParent(to string, room Room) (done func(), err error) {
	parent := s.path(parentFile)
	var stat syscall.Stat_t
	if err := syscall.Stat(parent, &stat); err != nil {
		return nil, err
	}
	if stat.Nlink == 1 {
		if done, err = room("", s.Sizes[diffFile]); err == nil {
			err = os.Link(parent, to)
		}
	} else if done, err = room(parent, s.Sizes[diffFile]); err == nil {
		err = fsutil.Clone(to, parent, 0o444)
	}
	return done, err
}

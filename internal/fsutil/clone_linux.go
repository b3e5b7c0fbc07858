package fsutil

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// BlockSize is the alignment of what ReadData reads.
const BlockSize = 4096

// Clone makes dst a copy of src: a reflink where the filesystem has them, and
// otherwise a copy that keeps the holes.
func Clone(dst, src string, mode fs.FileMode) (err error) {
	in, err := os.Open(src)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(dst, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Chmod(mode), out.Close()) }()
	if unix.IoctlFileClone(int(out.Fd()), int(in.Fd())) == nil {
		return nil
	}
	if err := copySparse(out, in); err != nil {
		return fmt.Errorf("copy %s: %w", src, err)
	}
	return nil
}

func copySparse(out, in *os.File) error {
	info, err := in.Stat()
	if err != nil {
		return err
	}
	err = ReadData(in, func(chunk []byte, offset int64) error {
		_, err := out.WriteAt(chunk, offset)
		return err
	})
	if err != nil {
		return err
	}
	return out.Truncate(info.Size())
}

// ReadData visits all of a file but its holes, in order. Every chunk begins at a
// multiple of BlockSize.
func ReadData(file *os.File, visit func(chunk []byte, offset int64) error) error {
	buf := make([]byte, 256<<10)
	for end := int64(0); ; {
		at, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err != nil {
			return err
		}
		if end, err = file.Seek(at, unix.SEEK_HOLE); err != nil {
			return err
		}
		at, end = at&^(BlockSize-1), (end+BlockSize-1)&^(BlockSize-1)
		for at < end {
			n, readErr := file.ReadAt(buf[:min(int64(len(buf)), end-at)], at)
			if readErr != nil && !errors.Is(readErr, io.EOF) {
				return readErr
			}
			if err := visit(buf[:n], at); err != nil || readErr != nil {
				return err
			}
			at += int64(n)
		}
	}
}

// Allocated returns the bytes that a file takes on its disk, or zero if it is missing.
func Allocated(path string) int64 {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	return stat.Blocks * 512
}

// HasReflinks reports whether files in dir can share their blocks.
func HasReflinks(dir string) bool {
	var fds [2]int
	for i := range fds {
		fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return false
		}
		defer unix.Close(fd)
		fds[i] = fd
	}
	return unix.IoctlFileClone(fds[0], fds[1]) == nil
}

// LinkTree fills the directory dst with the immutable files under src, as hard
// links where it can.
func LinkTree(dst, src string) error {
	return filepath.WalkDir(src, func(from string, entry fs.DirEntry, err error) error {
		if err != nil || from == src {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		to := filepath.Join(dst, from[len(src):])
		if entry.IsDir() {
			return errors.Join(os.Mkdir(to, 0o700), os.Chmod(to, info.Mode().Perm()))
		}
		if os.Link(from, to) == nil {
			return nil
		}
		return Clone(to, from, info.Mode().Perm())
	})
}

// FreeBytes returns the room left on the filesystem that holds path.
func FreeBytes(path string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	return int64(stat.Bavail) * stat.Bsize, err
}

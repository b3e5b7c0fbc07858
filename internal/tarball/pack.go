// Package tarball moves directory trees as tar streams, in the guest and on a
// user's machine alike. Files, directories and symbolic links travel, with
// their permission bits and modification times.
package tarball

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Pack writes the contents of dir to w, named relative to it. Sockets, FIFOs
// and devices are left out.
func Pack(w io.Writer, dir string) error {
	return PackSome(w, dir, func(string, bool) (bool, error) { return true, nil })
}

// PackSome is Pack for the entries that keep wants. It looks inside a directory that
// is not wanted, unless keep returns fs.SkipDir.
func PackSome(w io.Writer, dir string, keep func(name string, isDir bool) (bool, error)) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	buf := make([]byte, copyBufferSize)
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		name, err := filepath.Rel(dir, path)
		if err != nil {
			return err
		}
		if wanted, err := keep(filepath.ToSlash(name), entry.IsDir()); !wanted || err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return packEntry(archive, path, info, &tar.Header{Name: filepath.ToSlash(name), ModTime: info.ModTime(), Format: tar.FormatGNU}, buf)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// PackNamed is Pack for a list of entries, each with the time that retime makes of its own.
func PackNamed(w io.Writer, dir string, names []string, retime func(time.Time) time.Time) error {
	buffered := bufio.NewWriterSize(w, copyBufferSize)
	archive, buf := tar.NewWriter(buffered), make([]byte, copyBufferSize)
	for _, name := range names {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if err == nil {
			err = packEntry(archive, path, info, &tar.Header{Name: name, ModTime: retime(info.ModTime()), Format: tar.FormatPAX}, buf)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), buffered.Flush())
}

// packEntry completes a header that has a name and a time.
func packEntry(archive *tar.Writer, path string, info fs.FileInfo, header *tar.Header, buf []byte) (err error) {
	header.Mode = int64(info.Mode().Perm())
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	default:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.CopyBuffer(archive, io.LimitReader(file, header.Size), buf)
	if err == nil && n < header.Size {
		err = fmt.Errorf("%s shrank while it was being read", path)
	}
	return err
}

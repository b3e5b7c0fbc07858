// Package fsutil writes files so that a crash leaves them whole or absent, and
// copies them cheaply.
package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// TempPrefix begins the name of everything that is still being written.
const TempPrefix = ".tmp-"

// IsTemp reports whether a file's name is that of something unfinished.
func IsTemp(name string) bool { return strings.HasPrefix(name, TempPrefix) }

// WriteFile durably replaces path with an owner-only file.
func WriteFile(path string, data []byte) error {
	temp, err := os.CreateTemp(filepath.Dir(path), TempPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// ReadOrCreate returns the contents of path, which generate supplies the first time.
func ReadOrCreate(path string, generate func() []byte) ([]byte, error) {
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	data = generate()
	return data, WriteFile(path, data)
}

// PublishDir has fill write a directory aside, then syncs it and renames it to
// path. Only one caller at a time may publish a given path; it clears away what
// an interrupted one left.
func PublishDir(path string, mode fs.FileMode, fill func(dir string) error) error {
	parent := filepath.Dir(path)
	temp := filepath.Join(parent, TempPrefix+filepath.Base(path))
	if err := errors.Join(os.RemoveAll(temp), os.Mkdir(temp, mode), os.Chmod(temp, mode)); err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if err := fill(temp); err != nil {
		return err
	}
	// All at once, so that they share the filesystem's commits.
	var syncs errgroup.Group
	syncs.SetLimit(8)
	err := filepath.WalkDir(temp, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		syncs.Go(func() error { return Sync(name) })
		return nil
	})
	if err := errors.Join(err, syncs.Wait()); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	return Sync(parent)
}

// Sync writes a file or a directory out to its disk.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

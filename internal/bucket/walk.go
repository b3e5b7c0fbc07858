//go:build linux

package bucket

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxFileSize = math.MaxUint32 * blockSize

// walk lists what is under dir, sorted by path.
func walk(dir string, skip func(string) bool) (entries []entry, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, found fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case skip != nil && skip(path):
			if found.IsDir() {
				return fs.SkipDir
			}
			return nil
		case !found.IsDir() && !found.Type().IsRegular():
			return fmt.Errorf("%s is neither a regular file nor a directory", path)
		case !utf8.ValidString(path):
			return fmt.Errorf("the name %q is not UTF-8", path)
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		e := entry{Path: path, Mode: info.Mode()}
		if !found.IsDir() {
			e.Size = info.Size()
		}
		if e.Size > maxFileSize {
			return fmt.Errorf("%s is larger than 16 TiB", path)
		}
		entries = append(entries, e)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", dir, err)
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.Path, b.Path) })
	return entries, nil
}

// checkSizes fails if a file has gone or changed its size since walk.
func checkSizes(dir string, entries []entry) error {
	for _, e := range entries {
		info, err := os.Lstat(filepath.Join(dir, e.Path))
		if err != nil {
			return err
		}
		if !e.Mode.IsDir() && info.Size() != e.Size {
			return errChanged(e)
		}
	}
	return nil
}

func errChanged(e entry) error { return fmt.Errorf("%s changed while it was being stored", e.Path) }

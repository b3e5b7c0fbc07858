//go:build linux

// Package backup writes a directory as one stream, and reads that back.
//
// The stream is a tar archive. Its first entry is a manifest, and its last a checksum of the
// names and contents of all that came before. A file with holes has its size in a PAX record, and
// in place of its content a series of extents: an offset, a length (both 64 bits, big-endian) and
// that many bytes. Holes matter: to a saved state's diff they mean "unchanged", not zeros.
package backup

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/version"
)

// Format is the version of the stream.
const Format = 1

const (
	manifestName = "mayfly-backup.json"
	checksumName = "mayfly-backup.xxh64"
	sizeRecord   = "MAYFLY.size"
)

// Manifest describes a backup.
type Manifest struct {
	Format  int       `json:"format"`
	Version string    `json:"version"`
	TakenAt time.Time `json:"taken_at"`
}

type extent struct{ Offset, Length int64 }

// sumHeader adds what matters of an entry, beside its content.
func sumHeader(sum hash.Hash, h *tar.Header) {
	fmt.Fprintf(sum, "%q %c %o %q %q\n", h.Name, h.Typeflag, h.Mode, h.Linkname, h.PAXRecords[sizeRecord])
}

type writer struct {
	archive *tar.Writer
	sum     hash.Hash
}

func (w writer) add(h *tar.Header, content ...io.Reader) error {
	sumHeader(w.sum, h)
	if err := w.archive.WriteHeader(h); err != nil {
		return err
	}
	_, err := io.Copy(io.MultiWriter(w.archive, w.sum), io.MultiReader(content...))
	return err
}

func (w writer) addText(name string, text []byte) error {
	return w.add(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Now()}, bytes.NewReader(text))
}

// Write writes a directory, whose files must not change meanwhile.
func Write(to io.Writer, dir string) error {
	w := writer{tar.NewWriter(to), xxhash.New()}
	manifest, err := json.Marshal(Manifest{Format: Format, Version: version.Version, TakenAt: time.Now().UTC().Truncate(time.Second)})
	if err := cmp.Or(err, w.addText(manifestName, manifest)); err != nil {
		return err
	}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		return w.addPath(path, path[len(dir)+1:], entry)
	})
	if err != nil {
		return err
	}
	return cmp.Or(w.addText(checksumName, fmt.Appendf(nil, "%x", w.sum.Sum(nil))), w.archive.Close())
}

func (w writer) addPath(path, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	h := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch entry.Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
		return w.add(h)
	case fs.ModeSymlink:
		if h.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
		h.Typeflag = tar.TypeSymlink
		return w.add(h)
	case 0:
		h.Typeflag, h.Size = tar.TypeReg, info.Size()
		return w.addFile(h, path)
	}
	return fmt.Errorf("%s is neither a file, a directory nor a link", name)
}

func (w writer) addFile(h *tar.Header, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	extents, err := extentsOf(file)
	if err != nil {
		return err
	}
	if h.Size == 0 || (len(extents) == 1 && extents[0].Length == h.Size) {
		return w.add(h, io.NewSectionReader(file, 0, h.Size))
	}
	var content []io.Reader
	h.PAXRecords, h.Size = map[string]string{sizeRecord: fmt.Sprint(h.Size)}, 0
	for _, e := range extents {
		head, _ := binary.Append(nil, binary.BigEndian, e) // it has a fixed size
		content, h.Size = append(content, bytes.NewReader(head), io.NewSectionReader(file, e.Offset, e.Length)), h.Size+int64(len(head))+e.Length
	}
	return w.add(h, content...)
}

func extentsOf(file *os.File) (extents []extent, _ error) {
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return extents, nil
		}
		if err == nil {
			end, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, err
		}
		extents = append(extents, extent{start, end - start})
	}
}

//go:build linux

package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"
)

const maxTextBytes = 4096

var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// Errors about a stream itself.
var (
	ErrNotABackup = errors.New("it is not a backup that `mayfly admin backup` wrote")
	ErrDamaged    = errors.New("the backup is damaged or cut short")
)

// damageReader blames the stream for its own errors, so that they are not taken for the disk's.
type damageReader struct{ io.Reader }

func (r damageReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return n, err
}

// Extract fills an empty directory from a stream, which may be compressed with zstd.
// Nothing is written outside it. If it fails, what has been written is of no use.
func Extract(from io.Reader, dir string) (manifest Manifest, _ error) {
	buffered := bufio.NewReaderSize(from, 1<<20)
	from = buffered
	if magic, _ := buffered.Peek(len(zstdMagic)); bytes.Equal(magic, zstdMagic) {
		decoder, err := zstd.NewReader(buffered)
		if err != nil {
			return manifest, err
		}
		defer decoder.Close()
		from = decoder
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return manifest, err
	}
	defer root.Close()
	archive, sum := tar.NewReader(from), xxhash.New()
	content := io.TeeReader(damageReader{archive}, sum)

	h, err := archive.Next()
	if err != nil || h.Name != manifestName {
		return manifest, ErrNotABackup
	}
	sumHeader(sum, h)
	if text, err := io.ReadAll(io.LimitReader(content, maxTextBytes)); err != nil || json.Unmarshal(text, &manifest) != nil {
		return manifest, ErrDamaged
	}
	if manifest.Format > Format {
		return manifest, fmt.Errorf("it was written by a newer Mayfly, %.64q; restore it with that", manifest.Version)
	}
	for {
		if h, err = archive.Next(); err != nil {
			return manifest, fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		if h.Name == checksumName {
			break
		}
		sumHeader(sum, h)
		if err := extractEntry(root, h, content); err != nil {
			return manifest, err
		}
	}
	if want, _ := io.ReadAll(io.LimitReader(archive, maxTextBytes)); string(want) != fmt.Sprintf("%x", sum.Sum(nil)) {
		return manifest, fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	}
	return manifest, nil
}

func extractEntry(root *os.Root, h *tar.Header, content io.Reader) error {
	mode := fs.FileMode(h.Mode).Perm()
	switch h.Typeflag {
	case tar.TypeDir:
		return cmp.Or(root.Mkdir(h.Name, 0o700), root.Chmod(h.Name, mode))
	case tar.TypeSymlink:
		return root.Symlink(h.Linkname, h.Name)
	case tar.TypeReg:
		file, err := root.OpenFile(h.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if size, sparse := h.PAXRecords[sizeRecord]; sparse {
			err = fillSparse(file, size, content)
		} else {
			_, err = io.Copy(file, content)
		}
		return cmp.Or(err, file.Chmod(mode), file.Close())
	}
	return fmt.Errorf("%w: %.200q has an unknown type", ErrDamaged, h.Name)
}

func fillSparse(file *os.File, sizeText string, content io.Reader) error {
	size, err := strconv.ParseInt(sizeText, 10, 64)
	if err != nil || size < 0 {
		return ErrDamaged
	}
	for {
		var e extent
		switch err := binary.Read(content, binary.BigEndian, &e); {
		case errors.Is(err, io.EOF):
			return file.Truncate(size)
		case err != nil || e.Offset < 0 || e.Length < 0 || e.Length > size-e.Offset:
			return ErrDamaged
		}
		if _, err := io.CopyN(io.NewOffsetWriter(file, e.Offset), content, e.Length); errors.Is(err, io.EOF) {
			return ErrDamaged
		} else if err != nil {
			return err
		}
	}
}

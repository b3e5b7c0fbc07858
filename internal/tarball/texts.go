package tarball

import (
	"archive/tar"
	"bytes"
	"maps"
	"slices"
)

// OfTexts returns an archive of executable files, which must have valid paths.
func OfTexts(files map[string]string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		_ = w.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(files[path]))}) // a buffer does not fail
		_, _ = w.Write([]byte(files[path]))
	}
	_ = w.Close()
	return archive.Bytes()
}

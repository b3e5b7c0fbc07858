// Package oci reads container images, from registries and from archives. A layer is
// only ever decompressed and passed on: nothing here unpacks one.
package oci

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/mayfly-vm/mayfly/api"
)

// maxWindowBytes is the most memory that a zstd layer may ask for.
const maxWindowBytes = 128 << 20

// Image is one whose configuration has been read.
type Image struct {
	// Digest is that of the configuration, which has those of the layers.
	Digest string
	// Config is the part that says how to run it.
	Config json.RawMessage
	// Layers has the lowest first.
	Layers []Layer
}

// Layer is a tar archive, as it is stored.
type Layer struct {
	Bytes  int64
	open   func() (io.ReadCloser, error)
	diffID string
}

func invalid(format string, args ...any) error {
	return api.Errorf(api.ReasonInvalid, "%.500s", fmt.Sprintf(format, args...))
}

func newImage(config []byte, layers []Layer) (*Image, error) {
	var fields struct {
		OS, Architecture string
		Config           json.RawMessage
		RootFS           struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	switch err := json.Unmarshal(config, &fields); {
	case err != nil:
		return nil, invalid("its configuration is not a container image's: %v", err)
	case (fields.OS != "" && fields.OS != "linux") || (fields.Architecture != "" && fields.Architecture != "amd64"):
		return nil, invalid("it is for %.32s/%.32s, and sandboxes are linux/amd64; build or pull it with --platform linux/amd64", fields.OS, fields.Architecture)
	case len(layers) == 0 || len(layers) > api.MaxImageLayers:
		return nil, invalid("it has %d layers, and must have 1 to %d", len(layers), api.MaxImageLayers)
	case len(layers) != len(fields.RootFS.DiffIDs):
		return nil, invalid("it has %d layers, and its configuration lists %d", len(layers), len(fields.RootFS.DiffIDs))
	}
	for i := range layers {
		layers[i].diffID = fields.RootFS.DiffIDs[i]
	}
	return &Image{fmt.Sprintf("sha256:%x", sha256.Sum256(config)), fields.Config, layers}, nil
}

// Open returns the layer uncompressed, of any length. It ends with an error, in place of
// io.EOF, if that is not what the configuration names.
func (l Layer) Open() (io.ReadCloser, error) {
	stored, err := l.open()
	if err != nil {
		return nil, err
	}
	source := bufio.NewReaderSize(stored, 1<<20)
	r := &layerReader{plain: source, stored: stored, sum: sha256.New(), want: l.diffID}
	switch magic, _ := source.Peek(4); {
	case bytes.HasPrefix(magic, gzipMagic):
		r.plain, err = gzip.NewReader(source)
	case bytes.Equal(magic, zstdMagic):
		// With no goroutines of its own, it needs no closing.
		r.plain, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
	}
	if err != nil {
		return nil, errors.Join(invalid("a layer is damaged: %v", err), stored.Close())
	}
	return r, nil
}

var gzipMagic, zstdMagic = []byte{0x1f, 0x8b}, []byte{0x28, 0xb5, 0x2f, 0xfd}

type layerReader struct {
	plain  io.Reader
	stored io.Closer
	sum    hash.Hash
	want   string
}

func (r *layerReader) Read(p []byte) (int, error) {
	n, err := r.plain.Read(p)
	r.sum.Write(p[:n])
	switch {
	case err == nil:
	case err != io.EOF: //nolint:errorlint // a wrapped one is a connection that was cut
		err = invalid("a layer cannot be read: %v", err)
	case fmt.Sprintf("sha256:%x", r.sum.Sum(nil)) != r.want:
		err = invalid("a layer is damaged: it does not have the digest %.80s", r.want)
	}
	return n, err
}

func (r *layerReader) Close() error { return r.stored.Close() }

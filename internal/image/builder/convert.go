package builder

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/image/oci"
)

// Convert writes an image's files to the output drive, and returns how much of it they take.
func (b *Builder) Convert(ctx context.Context, image *oci.Image) (int64, error) {
	limit := &unpacked{limit: b.DiskBytes}
	for i, layer := range image.Layers {
		b.Log(fmt.Sprintf("layer %d of %d, %s", i+1, len(image.Layers), humanize.IBytes(uint64(max(layer.Bytes, 0)))))
		args := []string{"layer"}
		if len(image.Layers) > 1 {
			args = append(args, fmt.Sprintf("/image/%d.erofs", i+1))
		}
		plain, err := layer.Open()
		if err != nil {
			return 0, err
		}
		_, err = b.ask(ctx, fmt.Sprintf("unpack layer %d", i+1), limited{plain, limit}, args...)
		if _ = plain.Close(); err != nil {
			return 0, err
		}
	}
	if len(image.Layers) > 1 {
		b.Log("joining the layers")
		if _, err := b.ask(ctx, "join the layers", nil, "flatten", strconv.Itoa(len(image.Layers))); err != nil {
			return 0, err
		}
	}
	text, err := b.ask(ctx, "write the image", nil, "measure")
	if err != nil {
		return 0, err
	}
	return b.sizeIn(text)
}

// unpacked counts the bytes of all layers. Not every bomb would fill a disk: padding is dropped.
type unpacked struct {
	limit int64
	bytes atomic.Int64
}

type limited struct {
	io.Reader
	*unpacked
}

func (l limited) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	if l.bytes.Add(int64(n)) > l.limit {
		return 0, api.Errorf(api.ReasonTooLarge, "its layers unpack to more than %d MiB, which is the server's --build-disk-mib", l.limit>>20)
	}
	return n, err
}

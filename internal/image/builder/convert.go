package builder

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/mayfly-vm/mayfly/internal/image/oci"
)

// Convert writes an image's files to the output drive, and returns how much of it they take.
func (b *Builder) Convert(ctx context.Context, image *oci.Image) (int64, error) {
	room := &allowance{diskBytes: b.DiskBytes}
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
		passed, pipe := io.Pipe()
		go func() {
			defer plain.Close()
			_ = pipe.CloseWithError(room.pass(pipe, plain))
		}()
		_, err = b.ask(ctx, fmt.Sprintf("unpack layer %d", i+1), passed, args...)
		if _ = passed.Close(); err != nil {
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

package cli

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// gunzip copies what is not compressed as it is.
func gunzip(ctx context.Context, w io.Writer, r io.Reader) (err error) {
	buffered := bufio.NewReaderSize(r, 1<<20)
	r = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		if r, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	_, err = io.Copy(&meter{ctx: ctx, Writer: w}, r)
	return err
}

// meter is a writer that stops when ctx ends, and may report its progress.
type meter struct {
	io.Writer
	ctx    context.Context
	report func(bytes int64)
	bytes  int64
}

func (m *meter) Write(p []byte) (int, error) {
	const every = 100 << 20
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	n, err := m.Writer.Write(p)
	if m.bytes += int64(n); m.report != nil && m.bytes%every < int64(n) {
		m.report(m.bytes - m.bytes%every)
	}
	return n, err
}

// upload sends what write produces, and shows the progress of a large one.
func (a *app) upload(ctx context.Context, c *client.Client, what string, write func(io.Writer) error) (api.Blob, error) {
	defer a.status.clear()
	content, writer := io.Pipe()
	defer content.Close()
	go func() {
		_ = writer.CloseWithError(write(&meter{Writer: writer, ctx: ctx, report: func(bytes int64) { a.status.show("sending " + what + ": " + size(bytes)) }}))
	}()
	blob, err := c.UploadBlob(ctx, content)
	if err != nil {
		return blob, fmt.Errorf("send %s: %w", what, err)
	}
	return blob, nil
}

//go:build linux

package server

import (
	"bytes"
	"encoding/base64"
	"io"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/chars"
)

const truncationNotice = "\n[mayfly: output cut at 1 MiB; stream the command to get all of it]\n"

// encodeCapped words a buffered command's output.
func encodeCapped(output []byte, encoding string) string {
	kept := output[:min(len(output), api.MaxOutputBytes)]
	switch {
	case encoding == api.EncodingBase64:
		return base64.StdEncoding.EncodeToString(kept)
	case len(kept) < len(output):
		return string(chars.Whole(kept)) + truncationNotice
	}
	return string(kept)
}

// chunkEncoder words a stream's output piece by piece, and never splits a character.
type chunkEncoder struct {
	encoding string
	emit     func(string) error
	partial  []byte
}

func (e *chunkEncoder) Write(p []byte) (int, error) {
	if e.encoding == api.EncodingBase64 {
		return len(p), e.emit(base64.StdEncoding.EncodeToString(p))
	}
	e.partial = append(e.partial, p...)
	return len(p), e.send(len(chars.Whole(e.partial)))
}

// finish sends the start of a character that was never completed.
func (e *chunkEncoder) finish() error { return e.send(len(e.partial)) }

func (e *chunkEncoder) send(n int) error {
	if n == 0 {
		return nil
	}
	text := string(e.partial[:n])
	e.partial = append(e.partial[:0], e.partial[n:]...)
	return e.emit(text)
}

// oneLine takes whole JSON values. It escapes U+0085, the only character that JSON
// leaves as it is and at which Python's splitlines, and so httpx, ends a line.
type oneLine struct{ io.Writer }

func (w oneLine) Write(value []byte) (int, error) {
	_, err := w.Writer.Write(bytes.ReplaceAll(value, []byte("\u0085"), []byte(`\u0085`)))
	return len(value), err
}

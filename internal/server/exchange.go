//go:build linux

package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Content types.
const (
	typeJSON   = "application/json"
	typeNDJSON = "application/x-ndjson"
	typeBytes  = "application/octet-stream"
	typeTar    = "application/x-tar"
)

const (
	heartbeatEvery = 5 * time.Second
	// refusalTime is how long a client that is sending has to notice a refusal.
	refusalTime = 2 * time.Second
)

// exchange is a request whose body or answer is streamed.
type exchange struct {
	ctx   context.Context
	owner string
	r     *http.Request
	w     http.ResponseWriter
	begun bool // the status has been sent
	// reading is set once the body has been handed out.
	reading bool
}

func writeJSON(w http.ResponseWriter, status int, body any) error {
	var text bytes.Buffer
	if err := newEncoder(&text).Encode(body); err != nil {
		return err
	}
	w.Header().Set("Content-Type", typeJSON)
	w.Header().Set("Content-Length", strconv.Itoa(text.Len())) // so it is whole before the handler returns
	w.WriteHeader(status)
	_, err := text.WriteTo(w)
	return err
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// answer sends data in an envelope, unless err is set.
func answer[T any](x *exchange, data T, err error) error {
	if err != nil {
		return err
	}
	x.begun = true
	return writeJSON(x.w, http.StatusOK, success(data))
}

func (x *exchange) begin(contentType string) {
	x.begun = true
	x.w.Header().Set("Content-Type", contentType)
	x.w.WriteHeader(http.StatusOK)
}

// body returns the request's body, which may pause for patience, or for ever if
// that is zero. The answer may be sent before it has all been read.
func (x *exchange) body(patience time.Duration) io.Reader {
	controller := http.NewResponseController(x.w)
	_ = controller.EnableFullDuplex()
	x.reading = true
	return &bodyReader{body: x.r.Body, controller: controller, patience: patience, ctx: x.ctx}
}

// linger follows a refusal that came in the middle of the body. Closing on unread bytes resets
// the connection, and a client that is still sending would see only that.
func (x *exchange) linger() {
	controller := http.NewResponseController(x.w)
	if x.reading && x.r.ProtoMajor == 1 && controller.Flush() == nil && controller.SetReadDeadline(time.Now().Add(refusalTime)) == nil {
		_, _ = io.Copy(io.Discard, x.r.Body)
	}
}

type bodyReader struct {
	ctx        context.Context
	body       io.Reader
	controller *http.ResponseController
	patience   time.Duration
	read       int64
}

var errUploadTooLarge = api.Errorf(api.ReasonTooLarge, "the upload is over the limit of %d bytes, which is the largest disk", api.MaxUploadBytes)

func (b *bodyReader) Read(p []byte) (int, error) {
	if b.patience > 0 {
		// A timer, so that the connection is not touched once the handler has returned.
		stalled := time.AfterFunc(b.patience, func() {
			if b.ctx.Err() == nil {
				_ = b.controller.SetReadDeadline(time.Now())
			}
		})
		defer stalled.Stop()
	}
	n, err := b.body.Read(p)
	switch b.read += int64(n); {
	case b.patience > 0 && b.read > api.MaxUploadBytes:
		return 0, errUploadTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, api.Errorf(api.ReasonRequestTimeout, "no more of the body arrived for %v", b.patience)
	case err != nil && !errors.Is(err, io.EOF):
		return n, api.Errorf(api.ReasonInvalid, "the body was cut short: %v", err)
	}
	return n, err
}

// lines sends NDJSON, with heartbeats. Any goroutine may send.
type lines struct {
	mu      sync.Mutex
	encoder *json.Encoder
	flush   func() error
	closed  bool
	timer   *time.Timer
}

// beginLines starts an NDJSON answer. The caller must close it.
func (x *exchange) beginLines() *lines { return x.beginLinesWith(map[string]bool{"hb": true}) }

func (x *exchange) beginLinesWith(heartbeat any) *lines {
	x.w.Header().Set("Cache-Control", "no-store")
	x.w.Header().Set("X-Accel-Buffering", "no") // for nginx
	x.begin(typeNDJSON)
	l := &lines{encoder: newEncoder(oneLine{x.w}), flush: http.NewResponseController(x.w).Flush}
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.flush()
	l.timer = time.AfterFunc(heartbeatEvery, func() { _ = l.send(heartbeat) })
	return l
}

func (l *lines) send(frame any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.write(frame)
}

func (l *lines) write(frame any) error {
	if l.closed {
		return io.ErrClosedPipe
	}
	l.timer.Reset(heartbeatEvery)
	if err := l.encoder.Encode(frame); err != nil {
		return err
	}
	return l.flush()
}

// close sends the last frames. No heartbeat follows them.
func (l *lines) close(last ...any) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, frame := range last {
		err = errors.Join(err, l.write(frame))
	}
	l.closed = true
	l.timer.Stop()
	return err
}

// Package inprocess lets a handler answer by calling Mayfly's API, as a client would, with no connection.
package inprocess

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync/atomic"

	"github.com/mayfly-vm/mayfly/client"
)

type transport struct {
	handler http.Handler
	origin  *http.Request
	log     *slog.Logger
	calls   atomic.Int64
}

// Client returns one whose requests go to handler, as if they came from origin's sender. It is for that request alone.
func Client(handler http.Handler, origin *http.Request, key string, log *slog.Logger) *client.Client {
	c, _ := client.NewWithTransport("http://mayfly", key, &transport{handler: handler, origin: origin, log: log}) // the URL is valid
	c.Impatient = true
	return c
}

type countedKey struct{}

// Counted reports whether a request follows another that was made for the same origin. Only
// the first counts against a rate, so that nothing is refused when it is half done.
func Counted(ctx context.Context) bool { return ctx.Value(countedKey{}) == true }

func (t *transport) RoundTrip(outgoing *http.Request) (*http.Response, error) {
	if err := context.Cause(outgoing.Context()); err != nil {
		return nil, err
	}
	// The context's values stay behind: by one of them, the local socket's requests need no key.
	ctx, cancel := context.WithCancelCause(context.WithValue(context.Background(), countedKey{}, t.calls.Add(1) > 1))
	stop := context.AfterFunc(outgoing.Context(), func() { cancel(context.Cause(outgoing.Context())) })
	r := outgoing.Clone(ctx)
	if r.RemoteAddr = t.origin.RemoteAddr; r.Body == nil {
		r.Body = http.NoBody
	}
	body, pipe := io.Pipe()
	w := &pipedAnswer{PipeWriter: pipe, header: http.Header{}, begun: make(chan *http.Response, 1)}
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		defer func() {
			fault := recover()
			if fault == nil {
				w.WriteHeader(http.StatusOK)
				_ = pipe.Close()
				return
			}
			if fault != any(http.ErrAbortHandler) {
				t.log.Error("panic serving a request", "path", r.URL.Path, "panic", fault, "stack", string(debug.Stack()))
			}
			_ = pipe.CloseWithError(io.ErrUnexpectedEOF)
			w.WriteHeader(http.StatusInternalServerError)
		}()
		t.handler.ServeHTTP(w, r)
	}()
	response := <-w.begun
	response.Body = answerBody{body, func() {
		stop()
		cancel(nil)
		_ = body.Close()
		<-returned
	}}
	return response, nil
}

// pipedAnswer is an http.ResponseWriter.
type pipedAnswer struct {
	*io.PipeWriter
	header http.Header
	begun  chan *http.Response
	sent   bool
}

func (w *pipedAnswer) Header() http.Header { return w.header }

func (w *pipedAnswer) WriteHeader(status int) {
	if w.sent {
		return
	}
	w.sent = true
	length, _ := strconv.ParseInt(cmp.Or(w.header.Get("Content-Length"), "-1"), 10, 64)
	w.begun <- &http.Response{StatusCode: status, Status: http.StatusText(status), Header: w.header.Clone(), ContentLength: length}
}

func (w *pipedAnswer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.PipeWriter.Write(p)
}

// answerBody's Close hangs up, and waits for the handler to return.
type answerBody struct {
	io.Reader
	hangUp func()
}

func (b answerBody) Close() error {
	b.hangUp()
	return nil
}

//go:build linux

package eqvps

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
)

// inProcess carries a client's requests to a handler, as a connection from peer would.
type inProcess struct {
	handler http.Handler
	peer    string
	log     *slog.Logger
}

func (t inProcess) RoundTrip(outgoing *http.Request) (*http.Response, error) {
	if err := context.Cause(outgoing.Context()); err != nil {
		return nil, err
	}
	// The context's values stay behind: by one of them, the local socket's requests need no key.
	ctx, cancel := context.WithCancelCause(context.Background())
	stop := context.AfterFunc(outgoing.Context(), func() { cancel(context.Cause(outgoing.Context())) })
	r := outgoing.Clone(ctx)
	if r.RemoteAddr = t.peer; r.Body == nil {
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
				t.log.Error("panic serving an EQVPS request", "path", r.URL.Path, "panic", fault, "stack", string(debug.Stack()))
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

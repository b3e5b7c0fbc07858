//go:build linux

package bucket

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var errStalled = errors.New("it stopped answering")

// meter adds up the Stats of one call. It travels in the context, as does a
// request's patience, since nothing else passes through the S3 client.
type meter struct{ sent, received, chunks atomic.Int64 }

type (
	meterKey    struct{}
	patienceKey struct{}
)

func withMeter(ctx context.Context) (context.Context, *meter) {
	m := new(meter)
	return context.WithValue(ctx, meterKey{}, m), m
}

func meterOf(ctx context.Context) *meter {
	if m, ok := ctx.Value(meterKey{}).(*meter); ok {
		return m
	}
	return new(meter)
}

func (m *meter) stats() Stats {
	return Stats{Sent: m.sent.Load(), Received: m.received.Load(), Chunks: int(m.chunks.Load())}
}

// transport meters requests, and ends one that makes no progress. A limit on its
// whole time would fail a link that is merely slow.
type transport struct{ next http.RoundTripper }

func newTransport() transport {
	dialer := net.Dialer{Timeout: 15 * time.Second, Control: func(_, _ string, conn syscall.RawConn) error {
		// Otherwise the kernel takes a whole chunk at once, and a slow upload looks like silence.
		return conn.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 128<<10) })
	}}
	return transport{&http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, DisableCompression: true,
		MaxIdleConnsPerHost: 48, IdleConnTimeout: 15 * time.Second, TLSHandshakeTimeout: 15 * time.Second,
	}}
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	patience, _ := ctx.Value(patienceKey{}).(time.Duration)
	timer := time.AfterFunc(patience, func() { cancel(errStalled) })
	progress := func(total *atomic.Int64) func(int) {
		return func(n int) {
			total.Add(int64(n))
			timer.Reset(patience)
		}
	}
	finish := func() {
		timer.Stop()
		cancel(nil)
	}
	request = request.WithContext(ctx)
	if request.Body != nil {
		request.Body = watchedBody{request.Body, progress(&meterOf(ctx).sent), func() {}}
	}
	answer, err := t.next.RoundTrip(request)
	if err != nil {
		finish()
		return nil, err
	}
	timer.Reset(patience)
	answer.Body = watchedBody{answer.Body, progress(&meterOf(ctx).received), finish}
	return answer, nil
}

type watchedBody struct {
	body     io.ReadCloser
	progress func(bytes int)
	closed   func()
}

func (w watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	if n > 0 {
		w.progress(n)
	}
	return n, err
}

func (w watchedBody) Close() error {
	defer w.closed()
	return w.body.Close()
}

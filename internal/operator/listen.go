//go:build linux

package operator

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/console"
	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/server"
)

const (
	// shutdownGrace lets short requests finish. Longer ones are then cancelled,
	// and have as long again to say so.
	shutdownGrace  = 2 * time.Second
	headerTimeout  = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 1 << 20
	// Visitors to URLs need no key, so they get less, and cannot take all the descriptors.
	maxVisitorHeaderBytes = 64 << 10
	maxVisitors           = 8192
)

type listeners struct {
	socket  string
	all     []net.Listener // the API's
	url     string         // of that on the network, if there is one
	ingress net.Listener
	metrics net.Listener // if there is one
}

// listen opens the local socket, and the front unless that has no address. The caller holds
// the data directory's lock, so a socket that is there is stale.
func listen(dataDir string, front *frontOptions) (*listeners, error) {
	l := &listeners{socket: dirs.Socket(dataDir)}
	_ = os.Remove(l.socket)
	umask := unix.Umask(0o177) // whoever can open it is the admin
	local, err := fsutil.ListenUnix(l.socket)
	unix.Umask(umask)
	if err != nil {
		return nil, err
	}
	l.all = append(l.all, local)
	if front.listen != "" {
		remote, url, err := front.open()
		if err != nil {
			l.close()
			return nil, err
		}
		l.all, l.url = append(l.all, remote), url
	}
	return l, nil
}

func (l *listeners) close() {
	for _, listener := range append([]net.Listener{l.ingress, l.metrics}, l.all...) {
		if listener != nil {
			_ = listener.Close()
		}
	}
	_ = os.Remove(l.socket)
}

// serve answers requests until ctx ends, and returns when no handler is running.
func (l *listeners) serve(ctx context.Context, handler, urls, metrics http.Handler, log *slog.Logger) (err error) {
	requests, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	var handling sync.RWMutex // read-locked by each handler
	newServer := func(handler http.Handler, complaints slog.Level) *http.Server {
		return &http.Server{
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !handling.TryRLock() {
					panic(http.ErrAbortHandler)
				}
				defer handling.RUnlock()
				handler.ServeHTTP(w, r)
			}),
			ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
			ErrorLog:    slog.NewLogLogger(log.Handler(), complaints),
			BaseContext: func(net.Listener) context.Context { return requests },
		}
	}
	onlyMetrics := http.NewServeMux()
	onlyMetrics.Handle("GET /metrics", metrics)
	// Strangers' failed handshakes are not for the log.
	s, visited, scraped := newServer(handler, slog.LevelWarn), newServer(urls, slog.LevelDebug), newServer(onlyMetrics, slog.LevelDebug)
	visited.MaxHeaderBytes = maxVisitorHeaderBytes
	s.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if local, ok := conn.(*net.UnixConn); ok {
			return server.WithOwner(withPeer(ctx, local), api.AdminAccount)
		}
		return ctx
	}
	failed := make(chan error, len(l.all)+2)
	go func() { failed <- visited.Serve(l.ingress) }()
	if l.metrics != nil {
		log.Info("serving metrics, with no key", "url", "http://"+l.metrics.Addr().String()+"/metrics")
		go func() { failed <- scraped.Serve(l.metrics) }()
	}
	if l.url != "" {
		log.Info("listening", "url", l.url, "console", l.url+console.Path)
	}
	for _, listener := range l.all {
		go func() { failed <- s.Serve(listener) }()
	}
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	time.AfterFunc(shutdownGrace, func() { cancel(protocol.ErrStopping) })
	bounded, stop := context.WithTimeout(context.WithoutCancel(ctx), 2*shutdownGrace)
	defer stop()
	for _, one := range []*http.Server{s, visited, scraped} {
		if one.Shutdown(bounded) != nil {
			_ = one.Close()
		}
	}
	handling.Lock() // and never unlocked: no handler may start from now on
	return err
}

var errIdle = errors.New("idle")

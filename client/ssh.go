package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"

	"github.com/libp2p/go-yamux/v5"
)

// ErrSSH wraps a failure to reach the daemon at an ssh:// URL. Such an error is also ErrConnect.
var ErrSSH = errors.New("by ssh")

var errSSHEnded = errors.New("ssh ended")

// sshTransport carries all of a client's connections through one ssh, and starts another if that ends.
type sshTransport struct {
	http *http.Transport
	host string
	args []string

	turn    chan struct{} // held to use session, and so while ssh logs in
	session *yamux.Session

	mu       sync.Mutex
	open     int   // connections
	failures int   // logins
	failure  error // the last of those
}

func newOverSSH(u *url.URL, key string) (*Client, error) {
	args, err := sshArguments(u)
	if err != nil {
		return nil, err
	}
	c, t := &Client{base: "http://mayfly", key: key}, &sshTransport{host: u.Hostname(), args: args, turn: make(chan struct{}, 1)}
	c.connectWith(nil, t.dial)
	t.http, c.http.Transport = c.http.Transport.(*http.Transport), t
	return c, nil
}

// RoundTrip logs in first. A dial would outlast its request, and leave ssh asking for a password.
func (t *sshTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if _, err := t.connect(r.Context()); err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		if r.Context().Err() != nil {
			return nil, context.Cause(r.Context())
		}
		return nil, fmt.Errorf("%w: %w", ErrConnect, err)
	}
	return t.http.RoundTrip(r)
}

func (t *sshTransport) lastFailure() (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failures, t.failure
}

func (t *sshTransport) connect(ctx context.Context) (*yamux.Session, error) {
	before, _ := t.lastFailure()
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if t.session != nil && !t.session.IsClosed() {
		return t.session, nil
	}
	if now, err := t.lastFailure(); now != before { // those who waited for a login share its failure
		return nil, err
	}
	conn, err := startRelay(ctx, t.args)
	if err == nil {
		t.session, err = yamux.Client(conn, relayConfig(), nil)
	}
	if err != nil && ctx.Err() == nil {
		err = t.failed(err)
		t.mu.Lock()
		t.failures, t.failure = t.failures+1, err
		t.mu.Unlock()
	}
	return t.session, err
}

func (t *sshTransport) failed(err error) error {
	return fmt.Errorf("%w to %s: %w", ErrSSH, t.host, err)
}

func (t *sshTransport) count(change int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open += change
	return t.open
}

func (t *sshTransport) dial(ctx context.Context, _, _ string) (_ net.Conn, err error) {
	t.count(1)
	release := sync.OnceFunc(func() { t.count(-1) })
	defer func() {
		if err != nil {
			release()
		}
	}()
	session, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := session.OpenStream(ctx)
	if err != nil {
		return nil, t.failed(err)
	}
	conn := sshConn{relayed{stream}, release}
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	// The daemon says nothing before it is asked, so this reads no further than the line.
	refusal, err := bufio.NewReader(io.LimitReader(stream, maxRefusalBytes)).ReadString('\n')
	if err == nil && refusal != "\n" {
		err = errors.New(refusal[:len(refusal)-1])
	}
	if err != nil {
		_ = conn.Close()
		return nil, t.failed(err)
	}
	return conn, nil
}

// CloseIdleConnections also ends ssh, unless a connection is still in use.
func (t *sshTransport) CloseIdleConnections() {
	t.http.CloseIdleConnections()
	select {
	case t.turn <- struct{}{}:
		if t.session != nil && t.count(0) == 0 {
			_ = t.session.Close()
		}
		<-t.turn
	default: // a call is under way
	}
}

type sshConn struct {
	relayed
	release func()
}

func (c sshConn) Read(p []byte) (int, error) {
	n, err := c.relayed.Read(p)
	if errors.Is(err, yamux.ErrStreamReset) && c.Session().IsClosed() {
		err = errSSHEnded
	}
	return n, err
}

func (c sshConn) Close() error {
	defer c.release()
	return c.relayed.Close()
}

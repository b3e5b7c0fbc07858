//go:build linux

package server

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coder/websocket"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	webSocket = "websocket"
	// maxCloseReason is all that a WebSocket's close frame holds.
	maxCloseReason = 123
	// lingerTime is how long a client has to take the last output, and close its side.
	lingerTime = 5 * time.Second
)

// link is an upgraded connection, as a control.Link. It buffers nothing, so a slow
// client slows only its own stream.
type link struct {
	x        *exchange
	protocol string
	cancel   context.CancelFunc
	// lastWords is the reason with which a WebSocket closes, if all went well.
	lastWords  []byte
	halfClosed atomic.Bool

	opened chan struct{} // the fields below are set by then
	conn   net.Conn
	socket *websocket.Conn
	in     io.Reader
	out    io.Writer
}

// newLink makes x's context end when its client is gone.
func newLink(x *exchange, protocol string) *link {
	l := &link{x: x, protocol: protocol, opened: make(chan struct{})}
	x.ctx, l.cancel = context.WithCancel(x.ctx)
	return l
}

func (l *link) Open(processID string) error {
	w := takenOver{l.x.w, l}
	if l.x.begun = true; processID != "" {
		w.Header().Set(api.ProcessIDHeader, processID)
	}
	if l.protocol == webSocket {
		// Any origin may connect, since it must bring the key itself.
		socket, err := websocket.Accept(w, l.x.r, &websocket.AcceptOptions{InsecureSkipVerify: true})
		if err != nil {
			return err
		}
		stream := websocket.NetConn(context.Background(), socket, websocket.MessageBinary)
		l.socket, l.in, l.out = socket, stream, stream
	} else {
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", l.protocol)
		// The answer comes second: until this, net/http takes a client that half-closes for one that has gone.
		conn, buffered, err := w.Hijack()
		if err != nil {
			return err
		}
		answer := http.Response{StatusCode: http.StatusSwitchingProtocols, ProtoMajor: 1, ProtoMinor: 1, Header: w.Header()}
		if err := cmp.Or(answer.Write(buffered), buffered.Flush()); err != nil {
			return err
		}
		early, _ := buffered.Peek(buffered.Reader.Buffered())
		l.in, l.out = io.MultiReader(strings.NewReader(string(early)), conn), conn
	}
	close(l.opened)
	return nil
}

// takenOver gives a link the connection, whoever takes it.
type takenOver struct {
	http.ResponseWriter
	link *link
}

func (w takenOver) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.link.conn = conn
		go w.link.watch()
	}
	return conn, buffered, err
}

// watch notices a client that has gone while nothing is being read from it: after it has
// half-closed, or while the sandbox takes no input. A write of nothing fails then.
func (l *link) watch() {
	probes := time.NewTicker(heartbeatEvery)
	defer probes.Stop()
	context.AfterFunc(l.x.ctx, func() { _ = l.wire().Close() })
	for {
		select {
		case <-l.x.ctx.Done():
			return
		case <-probes.C:
			if l.broken() {
				l.cancel()
			}
		}
	}
}

// broken does not count the failure that every write has once this end has stopped sending.
// A reset or a timeout comes before that.
func (l *link) broken() bool {
	_, err := l.wire().Write(nil)
	return err != nil && (!errors.Is(err, syscall.EPIPE) || !l.halfClosed.Load())
}

// wire is the connection beneath any TLS, which would swallow an empty write, and announce a close as a proper end.
func (l *link) wire() net.Conn {
	if secure, ok := l.conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return l.conn
}

// Hurry gives a client that is not reading a last while to do so.
func (l *link) Hurry() {
	select {
	case <-l.opened:
		_ = l.conn.SetWriteDeadline(time.Now().Add(lingerTime))
	default:
	}
}

func (l *link) Read(p []byte) (int, error) {
	select {
	case <-l.opened:
		return l.in.Read(p)
	case <-l.x.ctx.Done():
		return 0, io.ErrClosedPipe
	}
}

func (l *link) Write(p []byte) (int, error) { return l.out.Write(p) }

func (l *link) CloseWrite() error {
	if half, ok := l.conn.(interface{ CloseWrite() error }); ok {
		l.halfClosed.Store(true)
		return half.CloseWrite()
	}
	return nil
}

// close ends the connection. After a failure it is reset, so that what came cannot look complete.
func (l *link) close(err error) {
	defer l.cancel()
	tcp, _ := l.wire().(*net.TCPConn)
	switch {
	case l.conn == nil:
	case l.socket != nil:
		status, reason := websocket.StatusNormalClosure, string(l.lastWords)
		if err != nil {
			status, reason = websocket.StatusInternalError, cmp.Or(context.Cause(l.x.ctx), err).Error()
		}
		_ = l.socket.Close(status, strings.ToValidUTF8(reason[:min(len(reason), maxCloseReason)], ""))
	case err == nil:
		// Closing with input unread would reset it, and lose the end of the output.
		_, _ = l.CloseWrite(), l.conn.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, struct{ io.Reader }{l.conn})
	case tcp != nil:
		_ = tcp.SetLinger(0)
	}
}

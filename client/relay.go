package client

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// A relay writes relayGreeting, and then speaks yamux. It begins each stream with a line:
// an empty one if the rest of the stream is a connection to the daemon, and otherwise why not.
const (
	relayGreeting    = "mayfly-relay 1\n"
	maxRelayStreams  = 4096
	maxRefusalBytes  = 4 << 10
	relayWindowBytes = 4 << 20
)

func relayConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.MaxIncomingStreams, config.MaxStreamWindowSize, config.LogOutput = maxRelayStreams, relayWindowBytes, io.Discard
	config.ConnectionWriteTimeout = time.Minute
	return config
}

// pipeConn makes a connection, with deadlines, of a process's pipes. Closing it closes out.
func pipeConn(in io.Reader, out io.WriteCloser) net.Conn {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, in)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(out, far)
		_, _ = out.Close(), far.Close()
	}()
	return near
}

// Relay is the far end of an ssh:// URL. Until in ends, it joins the connections that in and
// out carry to the daemon of a client from NewLocal. It calls wake if no daemon answers.
func (c *Client) Relay(ctx context.Context, in io.Reader, out io.WriteCloser, wake func(context.Context) error) error {
	if _, err := io.WriteString(out, relayGreeting); err != nil {
		return err
	}
	config := relayConfig()
	// A client may be suspended for long. It is sshd that notices one that has gone.
	config.EnableKeepAlive, config.ConnectionWriteTimeout = false, 7*24*time.Hour
	session, err := yamux.Server(pipeConn(in, out), config, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() { _ = session.Close() })()
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return context.Cause(ctx)
		}
		go c.relayStream(ctx, relayed{stream}, wake)
	}
}

func (c *Client) relayStream(ctx context.Context, stream relayed, wake func(context.Context) error) {
	defer stream.Close()
	conn, err := fsutil.DialUnix(ctx, c.socket)
	if err != nil {
		if err = wake(ctx); err == nil {
			conn, err = fsutil.DialUnix(ctx, c.socket)
		}
	}
	if err != nil {
		fmt.Fprintf(stream, "%.1000s\n", strings.ReplaceAll(err.Error(), "\n", " "))
		return
	}
	defer conn.Close()
	daemon, answered := conn.(*net.UnixConn), make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = io.Copy(stream, io.MultiReader(strings.NewReader("\n"), daemon))
		_, _ = stream.CloseWrite(), daemon.CloseRead()
	}()
	_, _ = io.Copy(daemon, stream)
	_ = daemon.CloseWrite()
	<-answered
}

// relayed is a stream that closes as a socket does.
type relayed struct{ *yamux.Stream }

// Close lets the other end read what has been sent, and fails its writes, which yamux would leave blocked.
func (r relayed) Close() error {
	_ = r.CloseWrite()
	return r.Reset()
}

// Package wire carries calls from a replica to a host: yamux over mutually authenticated TLS, with a
// stream for each call. Arguments and results are JSON, and a call may have the streams of a guest's.
package wire

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// detached is the code of a reset by a replica that is stopping.
const detached = 1

// opening begins a stream. One with no method is a signal about another stream: from the
// caller that it has left, and from the host that the guest's session has ended.
type opening struct {
	Method string          `json:"method,omitempty"`
	Args   json.RawMessage `json:"args,omitempty"`

	About    uint32 `json:"about,omitempty"`
	Stopping bool   `json:"stopping,omitempty"`

	// Which of its Streams the caller has.
	In, Out, Stderr, Result, Started, Ended, Lost bool          `json:",omitempty"`
	MaxOut                                        int64         `json:",omitempty"`
	Budget                                        time.Duration `json:",omitempty"`
}

// ending is the last frame of a call. It may have both a result and a failure.
type ending struct {
	Result  json.RawMessage `json:"result,omitempty"`
	Failure *api.Error      `json:"failure,omitempty"`
}

// Conn is either end of a connection.
type Conn struct {
	session *yamux.Session
	// signalled has what to do for a signal, by the id of the stream that it is about.
	signalled sync.Map
}

// open makes one that ends if the other side is silent for about patience.
func open(conn net.Conn, patience time.Duration, start func(net.Conn, *yamux.Config, func() (yamux.MemoryManager, error)) (*yamux.Session, error)) (*Conn, error) {
	config := yamux.DefaultConfig()
	config.LogOutput, config.MaxIncomingStreams, config.AcceptBacklog, config.MaxStreamWindowSize = io.Discard, math.MaxInt32, 4096, 4<<20
	config.KeepAliveInterval, config.ConnectionWriteTimeout = patience/4, patience
	session, err := start(conn, config, nil)
	return &Conn{session: session}, err
}

// Close ends the connection and its calls.
func (c *Conn) Close() { _ = c.session.Close() }

// Closed reports whether it has ended.
func (c *Conn) Closed() bool { return c.session.IsClosed() }

// Ping reports whether the other side answers before ctx ends.
func (c *Conn) Ping(ctx context.Context) bool {
	answered := make(chan error, 1)
	go func() {
		_, err := c.session.Ping()
		answered <- err
	}()
	select {
	case err := <-answered:
		return err == nil
	case <-ctx.Done():
		return false
	}
}

// signal needs a stream of its own, since the one that it is about may be full.
func (c *Conn) signal(about *yamux.Stream, stopping bool) {
	if stream, err := c.session.OpenStream(context.Background()); err == nil {
		_ = protocol.NewFrames(stream).WriteJSON(protocol.KindRequest, opening{About: about.StreamID(), Stopping: stopping}) // or the connection has ended
		_ = stream.Close()
	}
}

// greet reads a stream's opening. It deals with a signal itself, and then returns false.
func (c *Conn) greet(frames *protocol.Frames) (o opening, isCall bool) {
	kind, payload, err := frames.Read()
	if err != nil || kind != protocol.KindRequest || json.Unmarshal(payload, &o) != nil {
		return o, false
	}
	if act, ok := c.signalled.Load(o.About); ok && o.Method == "" {
		act.(func(bool))(o.Stopping)
	}
	return o, o.Method != ""
}

// A failure of the connection is one of these. After ErrBroken the call may or may not have been carried out.
var (
	ErrNotSent = errors.New("cannot be reached")
	ErrBroken  = errors.New("stopped answering")
)

package protocol

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	// StallTimeout is how long the host waits for a guest that owes it a sign of life.
	StallTimeout = 60 * time.Second
	// maxStaleBytes bounds what the host discards while it looks for its hello.
	maxStaleBytes = 16 << 20
	never         = 100 * 365 * 24 * time.Hour
)

// Greeting follows the agent's hello, as one line of JSON.
type Greeting struct {
	Version int  `json:"version"`
	Ops     []Op `json:"ops"`
}

func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.MeasureRTTInterval = never
	config.MaxStreamWindowSize = 1 << 20
	config.ReadBufSize = 0
	return config
}

// attach starts a session on the host's end of the pipe.
func attach(ctx context.Context, conn net.Conn) (*yamux.Session, Greeting, error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	reader := bufio.NewReader(conn)
	greeting, err := greet(conn, reader)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, greeting, err
	}
	config := muxConfig()
	config.ConnectionWriteTimeout = StallTimeout
	config.MaxIncomingStreams = 0
	session, err := yamux.Client(&hostLink{Conn: conn, reader: reader}, config, nil)
	return session, greeting, err
}

func greet(w io.Writer, r *bufio.Reader) (greeting Greeting, err error) {
	hello := marker + rand.Text()[:nonceSize]
	if _, err := io.WriteString(w, hello); err != nil {
		return greeting, err
	}
	// The hello's first byte occurs nowhere else in it, so a mismatch never
	// needs to look back.
	for matched, seen := 0, 0; matched < len(hello); seen++ {
		b, err := r.ReadByte()
		switch {
		case err != nil:
			return greeting, err
		case seen > maxStaleBytes:
			return greeting, errors.New("the guest talks but does not answer")
		case b == hello[matched]:
			matched++
		case b == hello[0]:
			matched = 1
		default:
			matched = 0
		}
	}
	line, err := r.ReadSlice('\n')
	if err != nil {
		return greeting, fmt.Errorf("read greeting: %w", err)
	}
	if err := json.Unmarshal(line, &greeting); err != nil {
		return greeting, fmt.Errorf("read greeting: %w", err)
	}
	if greeting.Version > Version {
		return greeting, fmt.Errorf("the agent speaks protocol %d, newer than this host's %d", greeting.Version, Version)
	}
	return greeting, nil
}

// hostLink is the host's end of one session.
type hostLink struct {
	net.Conn
	reader *bufio.Reader
	out    []byte
}

func (l *hostLink) Read(p []byte) (int, error) { return l.reader.Read(p) }

func (l *hostLink) Write(p []byte) (int, error) {
	l.out = appendPackets(l.out[:0], p)
	if _, err := l.Conn.Write(l.out); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Call is the agent's end of one call.
type Call struct {
	*Frames
	Request Request
	stream  *yamux.Stream
	rest    func()
}

// FinishLater has rest run once the reply is on its way, and before any call that follows the reply.
// The host has work of its own to do meanwhile.
func (c *Call) FinishLater(rest func()) { c.rest = rest }

// Begin tells the host that the call has been accepted, and that output follows.
func (c *Call) Begin() error { return c.Write(KindStarted, []byte("{}")) }

// Abandoned blocks until the call is over, and reports whether the host gave up
// on it. The loss of the whole session does not count: processes belong to the
// agent, not to the connection. It must be the call's only reader.
func (c *Call) Abandoned() bool {
	_, err := io.Copy(io.Discard, c.stream)
	return GaveUp(err)
}

// GaveUp reports whether an error from a call means that the host gave up on it.
func GaveUp(err error) bool {
	reset, ok := errors.AsType[*yamux.StreamError](err)
	return ok && reset.Remote && reset.ErrorCode != detached
}

// Over returns an error if the call is over, and reads nothing. Only its reader may ask.
func (c *Call) Over() error {
	_ = c.stream.SetReadDeadline(time.Unix(1, 0))
	defer func() { _ = c.stream.SetReadDeadline(time.Time{}) }()
	if _, err := c.stream.Read(nil); !errors.Is(err, yamux.ErrTimeout) {
		return err
	}
	return nil
}

// Handler serves one kind of call.
type Handler func(*Call) (Reply, error)

// Serve answers one session after another on port, until reading it fails.
func Serve(port io.ReadWriter, handlers map[Op]Handler) error {
	greeting := Greeting{Version: Version}
	for op := range handlers {
		greeting.Ops = append(greeting.Ops, op)
	}
	line, err := json.Marshal(greeting)
	if err != nil {
		return err
	}
	config := muxConfig()
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = never
	config.MaxIncomingStreams = 4*api.MaxCallsPerSandbox + api.MaxConnectionsPerSandbox
	reader, server := newLinkReader(port), &server{handlers: handlers}
	for {
		hello, err := reader.nextHello()
		if err != nil {
			return err
		}
		if _, err := port.Write(append(append(hello, line...), '\n')); err != nil {
			return err
		}
		session, err := yamux.Server(&guestLink{reader: reader, port: port}, config, nil)
		if err != nil {
			return err
		}
		for {
			stream, err := session.AcceptStream()
			if err != nil {
				break
			}
			go server.answer(stream)
		}
		// Close returns once the session has stopped reading and writing.
		_ = session.Close()
	}
}

type server struct {
	handlers map[Op]Handler
	// finishing is held from before a reply until the rest of its call has been done.
	finishing sync.Mutex
}

func (s *server) awaitFinished() {
	s.finishing.Lock()
	defer s.finishing.Unlock()
}

func (s *server) answer(stream *yamux.Stream) {
	defer stream.Close()
	call := &Call{Frames: NewFrames(stream), stream: stream}
	kind, payload, err := call.Read()
	if err != nil || kind != KindRequest {
		return
	}
	var reply Reply
	if err = json.Unmarshal(payload, &call.Request); err == nil {
		if handler, ok := s.handlers[call.Request.Op]; ok {
			s.awaitFinished()
			reply, err = handler(call)
		} else {
			err = fmt.Errorf("unknown operation %q", call.Request.Op)
		}
	}
	if err != nil {
		reply = Reply{Fault: FaultOf(err)}
	}
	if call.rest != nil {
		s.finishing.Lock()
		defer s.finishing.Unlock()
	}
	_ = call.WriteJSON(KindReply, reply) // it fails only if the host has gone
	if call.rest != nil {
		runtime.Gosched() // for the session's goroutine that sends it
		call.rest()
	}
}

// guestLink is the agent's end of one session. The port outlives it.
type guestLink struct {
	net.Conn // nil: yamux uses only the methods below
	reader   *linkReader
	port     io.Writer
}

func (l *guestLink) Read(p []byte) (int, error)       { return l.reader.Read(p) }
func (l *guestLink) Write(p []byte) (int, error)      { return l.port.Write(p) }
func (l *guestLink) Close() error                     { return nil }
func (l *guestLink) SetWriteDeadline(time.Time) error { return nil }

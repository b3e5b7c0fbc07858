package protocol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/mayfly-vm/mayfly/api"
)

// ErrUnreachable wraps every failure of the link or of the guest to keep to the
// protocol. Other errors are a *Fault, or come from the caller's own arguments.
var ErrUnreachable = errors.New("guest unreachable")

// ErrBusy refuses a call over api.MaxCallsPerSandbox.
var ErrBusy = errors.New("too many calls in progress")

// ErrCrowded refuses a connection over api.MaxConnectionsPerSandbox.
var ErrCrowded = errors.New("too many connections")

// ErrStopping is why calls are cancelled when the server stops. A shell outlasts that.
var ErrStopping = api.Errorf(api.ReasonInternal, "the server was stopped")

// detached is the code of a reset after which the agent acts as if it had lost the session.
const detached = 1

// Unhurried is the Budget of a connection, which lasts until its client or its sandbox goes.
const Unhurried = never

var errSilent = errors.New("the agent does not answer")

// Client is the host's end. It attaches on first use, and again if the session
// is lost. It trusts nothing that the guest says.
type Client struct {
	dial               func(context.Context) (net.Conn, error)
	calls, connections atomic.Int32

	lock     chan struct{} // guards the fields below, and can be awaited with a context
	session  *yamux.Session
	greeting Greeting
}

// NewClient makes a client for the guest that dial reaches.
func NewClient(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{dial: dial, lock: make(chan struct{}, 1)}
}

// Attach waits for the agent for as long as ctx allows.
func (c *Client) Attach(ctx context.Context) error {
	_, _, err := c.attached(ctx)
	return err
}

// Require fails with errors.ErrUnsupported if the agent is too old for op.
func (c *Client) Require(ctx context.Context, op Op) error {
	bounded, cancel := context.WithTimeoutCause(ctx, StallTimeout, errSilent)
	defer cancel()
	_, greeting, err := c.attached(bounded)
	if err != nil {
		return unreachable(ctx, err)
	}
	return greeting.require(op)
}

func (g Greeting) require(op Op) error {
	if !slices.Contains(g.Ops, op) {
		return fmt.Errorf("this sandbox's agent predates %q: %w", op, errors.ErrUnsupported)
	}
	return nil
}

func (c *Client) attached(ctx context.Context) (*yamux.Session, Greeting, error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, Greeting{}, context.Cause(ctx)
	}
	if c.session == nil || c.session.IsClosed() {
		conn, err := c.dial(ctx)
		if err != nil {
			return nil, Greeting{}, err
		}
		if c.session, c.greeting, err = attach(ctx, conn); err != nil {
			return nil, Greeting{}, err
		}
	}
	return c.session, c.greeting, nil
}

// Close ends the current session and the calls on it.
func (c *Client) Close() {
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	if c.session != nil {
		_ = c.session.Close()
	}
}

// Leave tells an idle agent that the session is over, and keeps the pipe open.
// Done before a snapshot, that spares each copy from finding it out. Only Close
// may follow.
func (c *Client) Leave() {
	c.lock <- struct{}{}
	defer func() { <-c.lock }()
	if c.session != nil {
		_ = c.session.GoAway() // if it fails, the next hello does the same
	}
}

// Streams are the parts of a call beyond its request and reply. All are optional.
type Streams struct {
	// In is sent after the request. If the agent replies early, a Read of it may
	// still be in progress when the call returns; no other follows.
	In io.Reader
	// Started is called, before any output, once the agent has accepted the call.
	Started func(Reply) error
	// Out and Stderr receive data frames. Where nil, such a frame is an error.
	Out, Stderr io.Writer
	// MaxOut bounds Out and Stderr, each. Zero is no bound.
	MaxOut int64
	// Result receives result frames, and must have a bound of its own.
	Result io.Writer
	// Ended is called if the agent says that no data follows.
	Ended func() error
	// Lost is called, from another goroutine, if the session ends during the call, when Out may be stuck.
	Lost func()
	// Budget, if set, is how long the guest may take over the whole call. Without
	// it the guest has StallTimeout for each step. Time spent waiting for In, Out
	// or Stderr is never held against it.
	Budget time.Duration
}

// Call makes one call. Cancelling ctx abandons it, which kills a command and
// discards an upload.
func (c *Client) Call(ctx context.Context, request Request, streams Streams) (Reply, error) {
	count, limit, refusal := &c.calls, int32(api.MaxCallsPerSandbox), ErrBusy
	if request.Op.connects() { // so that idle clients keep no command from running
		count, limit, refusal = &c.connections, api.MaxConnectionsPerSandbox, ErrCrowded
	} else if request.Op.steers() { // so that a full sandbox can be signalled
		limit *= 3
	}
	if !request.Op.upkeep() && !request.Upkeep {
		defer count.Add(-1)
		if count.Add(1) > limit {
			return Reply{}, refusal
		}
	}
	stream, err := c.open(ctx, request.Op)
	if err != nil {
		return Reply{}, err
	}
	caller := ctx
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel(nil)
	context.AfterFunc(ctx, func() {
		if request.Op == OpShell && errors.Is(context.Cause(caller), ErrStopping) {
			_ = stream.ResetWithError(detached)
		}
		_ = stream.Reset()
	})
	if streams.Lost != nil {
		watcher.Go(func() {
			select {
			case <-stream.Session().CloseChan():
				streams.Lost()
			case <-ctx.Done():
			}
		})
	}

	x := &exchange{Streams: streams, stream: stream, frames: NewFrames(stream)}
	if request.Op != OpList {
		x.frames.maxMessage = maxSmallReplySize
	}
	if err := x.begin(request); err != nil {
		return Reply{}, unreachable(ctx, err)
	}
	if x.In != nil {
		go x.send(ctx, cancel)
	}
	return x.receive(ctx)
}

func (c *Client) open(ctx context.Context, op Op) (*yamux.Stream, error) {
	bounded, cancel := context.WithTimeoutCause(ctx, StallTimeout, errSilent)
	defer cancel()
	session, greeting, err := c.attached(bounded)
	if err != nil {
		return nil, unreachable(ctx, err)
	}
	if err := greeting.require(op); err != nil {
		return nil, err
	}
	stream, err := session.OpenStream(bounded)
	if err != nil {
		return nil, unreachable(ctx, err)
	}
	return stream, nil
}

// unreachable blames the guest for err, unless the caller ended the call.
func unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

// exchange is one call in progress.
type exchange struct {
	Streams
	stream *yamux.Stream
	frames *Frames
}

func (x *exchange) begin(request Request) error {
	_ = x.stream.SetWriteDeadline(time.Now().Add(StallTimeout))
	return x.frames.WriteJSON(KindRequest, request)
}

// send copies In to the guest. While it does, its writes have the deadline that
// the reply otherwise would.
func (x *exchange) send(ctx context.Context, abort context.CancelCauseFunc) {
	patience := max(x.Budget, StallTimeout)
	write := func(kind Kind, payload []byte) bool {
		_ = x.stream.SetWriteDeadline(time.Now().Add(patience))
		err := x.frames.Write(kind, payload)
		if errors.Is(err, yamux.ErrTimeout) {
			abort(unreachable(ctx, err))
		}
		return err == nil && ctx.Err() == nil
	}
	buf := make([]byte, ChunkSize)
	for {
		n, err := x.In.Read(buf)
		if n > 0 && !write(KindData, buf[:n]) {
			return
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			abort(err)
			return
		}
	}
	if write(KindEnd, nil) && x.Budget == 0 {
		_ = x.stream.SetReadDeadline(time.Now().Add(patience))
	}
}

func (x *exchange) receive(ctx context.Context) (Reply, error) {
	var (
		left     = x.Budget
		started  bool
		received [2]int64
	)
	for {
		began := time.Now()
		if x.Budget > 0 {
			_ = x.stream.SetReadDeadline(began.Add(left))
		} else if x.In == nil {
			_ = x.stream.SetReadDeadline(began.Add(StallTimeout))
		}
		kind, payload, err := x.frames.Read()
		if left -= time.Since(began); err == nil && x.Budget > 0 && left < 0 {
			err = yamux.ErrTimeout
		}
		if err != nil {
			return Reply{}, unreachable(ctx, err)
		}
		switch {
		case kind == KindReply:
			return decodeReply(ctx, payload)
		case kind == KindStarted && !started:
			started = true
			var reply Reply
			if reply, err = decodeReply(ctx, payload); err == nil && x.Started != nil {
				err = x.Started(reply)
			}
		case kind == KindData && started && len(payload) > 0:
			err = x.deliver(ctx, x.Out, &received[0], payload)
		case kind == KindStderr && started && len(payload) > 0:
			err = x.deliver(ctx, x.Stderr, &received[1], payload)
		case kind == KindResult && started && len(payload) > 0 && x.Result != nil:
			_, err = x.Result.Write(payload)
		case kind == KindEnd && started && x.Ended != nil:
			err, x.Ended, x.Out = x.Ended(), nil, nil
		default:
			err = unreachable(ctx, fmt.Errorf("unexpected frame of kind %d", kind))
		}
		if err != nil {
			return Reply{}, err
		}
	}
}

func (x *exchange) deliver(ctx context.Context, w io.Writer, received *int64, payload []byte) error {
	*received += int64(len(payload))
	if w == nil || (x.MaxOut > 0 && *received > x.MaxOut) {
		return unreachable(ctx, errors.New("more output than was asked for"))
	}
	_, err := w.Write(payload)
	return err
}

func decodeReply(ctx context.Context, payload []byte) (Reply, error) {
	// Entries are bounded before they are decoded: "{}," grows fortyfold.
	var wire struct {
		Reply
		Entries boundedEntries `json:"entries"`
	}
	if err := json.Unmarshal(payload, &wire); err != nil {
		return Reply{}, unreachable(ctx, err)
	}
	if wire.Fault != nil {
		return Reply{}, wire.Fault
	}
	wire.Reply.Entries = wire.Entries
	return wire.Reply, nil
}

type boundedEntries []api.FileInfo

func (e *boundedEntries) UnmarshalJSON(data []byte) error {
	if *e != nil {
		return errors.New("entries appears twice")
	}
	*e = boundedEntries{}
	// Decoding into an array drops what does not fit.
	slots := new([api.MaxListedEntries]*api.FileInfo)
	if err := json.Unmarshal(data, slots); err != nil {
		return err
	}
	for _, entry := range slots {
		if entry != nil {
			*e = append(*e, *entry)
		}
	}
	return nil
}

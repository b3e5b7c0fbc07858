package wire

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/libp2p/go-yamux/v5"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// Handler answers the calls of a connection.
type Handler func(ctx context.Context, method string, args json.RawMessage, streams protocol.Streams) (any, error)

// Table has the methods of a T.
type Table[T any] map[string]func(context.Context, T, json.RawMessage, protocol.Streams) (any, error)

// Define adds one. Its name, and the JSON of A and R, must outlast a release, since hosts and replicas are upgraded in turn.
func Define[T, A, R any](table Table[T], name string, answer func(context.Context, T, A, protocol.Streams) (R, error)) Method[A, R] {
	table[name] = func(ctx context.Context, on T, text json.RawMessage, streams protocol.Streams) (any, error) {
		var args A
		if err := json.Unmarshal(text, &args); err != nil {
			return nil, err
		}
		return answer(ctx, on, args, streams)
	}
	return Method[A, R]{name}
}

// Of returns the handler for one T.
func (table Table[T]) Of(on T) Handler {
	return func(ctx context.Context, method string, args json.RawMessage, streams protocol.Streams) (any, error) {
		if table[method] == nil {
			return nil, api.Errorf(api.ReasonNotImplemented, "the host is too old for %q; upgrade it", method)
		}
		return table[method](ctx, on, args, streams)
	}
}

// serve answers calls until the connection or ctx ends, and returns when none is in progress.
func (c *Conn) serve(ctx context.Context, handle Handler) {
	defer context.AfterFunc(ctx, c.Close)()
	all, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	var calls sync.WaitGroup
	defer calls.Wait()
	defer stop(protocol.ErrStopping) // to a guest, a replica that has gone is a server that has stopped
	for {
		stream, err := c.session.AcceptStream()
		if err != nil {
			return
		}
		ctx, cancel := context.WithCancelCause(all)
		x := &answering{stream: stream, cancel: cancel}
		c.signalled.Store(stream.StreamID(), x.left) // before any later stream is looked at
		calls.Go(func() {
			defer c.signalled.Delete(stream.StreamID())
			defer cancel(nil)
			defer stream.Close()
			x.frames = protocol.NewFrames(x)
			if o, isCall := c.greet(x.frames); isCall {
				x.finish(handle(ctx, o.Method, o.Args, x.streams(c, o)))
			}
		})
	}
}

// answering is a call on the host's side.
type answering struct {
	stream *yamux.Stream
	frames *protocol.Frames
	cancel context.CancelCauseFunc
	// writing is held for each frame, since a build's log has several writers.
	writing sync.Mutex
}

func (x *answering) left(stopping bool) {
	if stopping {
		x.cancel(protocol.ErrStopping)
	}
	x.cancel(nil)
}

// notice gives the call its cause before its handler sees the failure.
func (x *answering) notice(n int, err error) (int, error) {
	if reset, ok := errors.AsType[*yamux.StreamError](err); err != nil {
		x.left(x.stream.Session().IsClosed() || (ok && reset.ErrorCode == detached))
	}
	return n, err
}

func (x *answering) Read(p []byte) (int, error)  { return x.notice(x.stream.Read(p)) }
func (x *answering) Write(p []byte) (int, error) { return x.notice(x.stream.Write(p)) }

func (x *answering) send(kind protocol.Kind, payload []byte) error {
	x.writing.Lock()
	defer x.writing.Unlock()
	return x.frames.Write(kind, payload)
}

func (x *answering) sendJSON(kind protocol.Kind, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return x.send(kind, text)
}

// output keeps a guest's frames whole.
type output struct {
	*answering
	kind protocol.Kind
}

func (o output) Write(p []byte) (sent int, _ error) {
	for chunk := range slices.Chunk(p, protocol.ChunkSize) {
		if err := o.send(o.kind, chunk); err != nil {
			return sent, err
		}
		sent += len(chunk)
	}
	return sent, nil
}

func (x *answering) streams(c *Conn, o opening) protocol.Streams {
	writer := func(has bool, kind protocol.Kind) io.Writer {
		if !has {
			return nil
		}
		return output{x, kind}
	}
	streams := protocol.Streams{
		Out: writer(o.Out, protocol.KindData), Stderr: writer(o.Stderr, protocol.KindStderr), Result: writer(o.Result, protocol.KindResult),
		MaxOut: o.MaxOut, Budget: o.Budget,
	}
	if o.In {
		streams.In = x.frames.DataReader()
	}
	if o.Started {
		streams.Started = func(reply protocol.Reply) error { return x.sendJSON(protocol.KindRequest, reply) }
	}
	if o.Ended {
		streams.Ended = func() error { return x.send(protocol.KindEnd, nil) }
	}
	if o.Lost {
		streams.Lost = func() { c.signal(x.stream, false) }
	}
	return streams
}

func (x *answering) finish(result any, err error) {
	var end ending
	if known, ok := errors.AsType[*api.Error](err); ok {
		end.Failure = known
	} else if err != nil {
		end.Failure = &api.Error{Message: err.Error()}
	}
	if end.Result, err = json.Marshal(result); err != nil {
		end.Failure = &api.Error{Message: err.Error()}
	}
	_ = x.sendJSON(protocol.KindReply, end) // or the caller has left
}

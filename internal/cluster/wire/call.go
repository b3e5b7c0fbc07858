package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/libp2p/go-yamux/v5"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// Method is a call that takes A and gives R.
type Method[A, R any] struct{ name string }

// Stream makes it. Cancelling ctx cancels it on the host, and the streams behave as they do for a guest on this machine.
func (m Method[A, R]) Stream(ctx context.Context, c *Conn, args A, streams protocol.Streams) (result R, _ error) {
	text, err := json.Marshal(args)
	if err != nil {
		return result, err
	}
	end, err := c.call(ctx, opening{
		Method: m.name, Args: text, MaxOut: streams.MaxOut, Budget: streams.Budget, In: streams.In != nil, Out: streams.Out != nil,
		Stderr: streams.Stderr != nil, Result: streams.Result != nil, Started: streams.Started != nil, Ended: streams.Ended != nil, Lost: streams.Lost != nil,
	}, streams)
	if err == nil && end.Result != nil {
		err = json.Unmarshal(end.Result, &result)
	}
	switch {
	case end.Failure == nil:
		return result, err
	case end.Failure.Reason == "":
		return result, errors.New(end.Failure.Message)
	}
	return result, end.Failure
}

// hearSignals is the caller's side's only use for the streams that a host opens.
func (c *Conn) hearSignals() {
	for {
		stream, err := c.session.AcceptStream()
		if err != nil {
			c.signalled.Range(func(_, lost any) bool {
				lost.(func(bool))(false)
				return true
			})
			return
		}
		go func() {
			defer stream.Close()
			c.greet(protocol.NewFrames(stream))
		}()
	}
}

func (c *Conn) call(caller context.Context, o opening, streams protocol.Streams) (end ending, err error) {
	stream, err := c.session.OpenStream(caller)
	if err != nil {
		return end, cmp.Or(context.Cause(caller), ErrNotSent)
	}
	ctx, abort := context.WithCancelCause(caller)
	defer abort(nil)
	leave := func() {
		stopping, code := errors.Is(context.Cause(caller), protocol.ErrStopping), uint32(0)
		if stopping {
			code = detached
		}
		_ = stream.ResetWithError(code)
		c.signal(stream, stopping)
	}
	stay := context.AfterFunc(ctx, leave)
	if streams.Lost != nil {
		defer c.onSignal(stream, streams.Lost)()
	}
	frames := protocol.NewFrames(stream)
	if err = frames.WriteJSON(protocol.KindRequest, o); err != nil {
		return end, cmp.Or(context.Cause(ctx), ErrBroken)
	}
	if streams.In != nil {
		go send(ctx, abort, frames, streams.In)
	}
	if end, err = receive(ctx, frames, streams); err == nil && stay() {
		_ = stream.Reset()
	}
	return end, err
}

// onSignal has lost called for a signal about a stream, but never after stop has returned.
func (c *Conn) onSignal(stream *yamux.Stream, lost func()) (stop func()) {
	turn := make(chan struct{}, 1)
	c.signalled.Store(stream.StreamID(), func(bool) {
		select {
		case turn <- struct{}{}:
			lost()
			<-turn
		default:
		}
	})
	return func() {
		c.signalled.Delete(stream.StreamID())
		turn <- struct{}{}
	}
}

func send(ctx context.Context, abort context.CancelCauseFunc, frames *protocol.Frames, in io.Reader) {
	for buf := make([]byte, protocol.ChunkSize); ctx.Err() == nil; {
		n, err := in.Read(buf)
		if n > 0 && frames.Write(protocol.KindData, buf[:n]) != nil {
			return // the host's answer says why
		}
		if errors.Is(err, io.EOF) {
			_ = frames.Write(protocol.KindEnd, nil)
			return
		} else if err != nil {
			abort(err)
		}
	}
}

func receive(ctx context.Context, frames *protocol.Frames, streams protocol.Streams) (end ending, _ error) {
	writers := map[protocol.Kind]io.Writer{protocol.KindData: streams.Out, protocol.KindStderr: streams.Stderr, protocol.KindResult: streams.Result}
	for {
		kind, payload, err := frames.Read()
		switch {
		case err != nil:
			return end, cmp.Or(context.Cause(ctx), ErrBroken)
		case kind == protocol.KindReply:
			err = json.Unmarshal(payload, &end)
			return end, err
		case kind == protocol.KindRequest && streams.Started != nil: // which, unlike KindStarted, may be of any size
			var reply protocol.Reply
			if err = json.Unmarshal(payload, &reply); err == nil {
				err = streams.Started(reply)
			}
		case kind == protocol.KindEnd && streams.Ended != nil:
			err = streams.Ended()
		case writers[kind] != nil:
			_, err = writers[kind].Write(payload)
		default:
			err = fmt.Errorf("a host sent an unexpected frame, of kind %d", kind)
		}
		if err != nil {
			return end, err
		}
	}
}

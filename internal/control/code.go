//go:build linux

package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// maxResultBytes has room for the figures in base64, and for four texts with every byte escaped.
const maxResultBytes = api.MaxFiguresBytes*4/3 + 4*6*api.MaxCodeTextBytes + 64<<10

var pngSignature = []byte("\x89PNG\r\n\x1a\n")

// RunCode runs Python in a sandbox's interpreter. Cancelling ctx interrupts it.
func (c *Control) RunCode(ctx context.Context, owner, id string, request api.CodeRequest) (api.CodeResult, error) {
	timeout, err := timeoutOf(request.TimeoutMS)
	if err != nil {
		return api.CodeResult{}, err
	}
	if len(request.Code) > api.MaxCodeBytes {
		return api.CodeResult{}, api.Errorf(api.ReasonTooLarge, "code is over the limit of %d bytes; upload data as a file", api.MaxCodeBytes)
	}
	var stdout, stderr, answer bytes.Buffer
	began := time.Now()
	call := protocol.Request{Op: protocol.OpCode, TimeoutMS: timeout.Milliseconds()}
	reply, err := c.callAs(ctx, owner, id, deed{kind: api.EventCode, text: request.Code}, call, protocol.Streams{
		In: strings.NewReader(request.Code), Out: &stdout, Stderr: &stderr, MaxOut: api.MaxOutputBytes + 1,
		Result: &exactWriter{w: &answer, left: maxResultBytes},
		Budget: 2*timeout + api.InterruptGrace + guestGrace, // it may first wait as long for its turn
	})
	if err != nil {
		return api.CodeResult{}, err
	}
	result, err := resultOf(reply, answer.Bytes())
	for text, from := range map[*string]*bytes.Buffer{&result.Stdout: &stdout, &result.Stderr: &stderr} {
		if *text = from.String(); from.Len() > api.MaxOutputBytes {
			*text, result.Truncated = strings.ToValidUTF8((*text)[:api.MaxOutputBytes], ""), true
		}
	}
	result.TimedOut, result.StateLost, result.ExecMS = reply.TimedOut, reply.StateLost || reply.Exit != nil, api.Millis(time.Since(began))
	return result, err
}

// resultOf reads what the interpreter said, which the code that it ran may have written.
func resultOf(reply protocol.Reply, answer []byte) (api.CodeResult, error) {
	if reply.Exit != nil {
		exit, err := exitOf(reply)
		return api.CodeResult{Figures: []api.Figure{}, Error: &api.CodeError{Name: api.InterpreterDied, Message: causeOf(exit, reply.TimedOut)}}, err
	}
	var wire struct {
		api.CodeResult
		Figures [api.MaxFigures]api.Figure `json:"figures"` // an array drops what does not fit
	}
	if json.Unmarshal(answer, &wire) != nil {
		return api.CodeResult{}, api.Errorf(api.ReasonGuestUnreachable, "the interpreter's answer makes no sense; reset it with DELETE on this route")
	}
	wire.CodeResult.Figures = []api.Figure{}
	for _, figure := range wire.Figures {
		if bytes.HasPrefix(figure.PNG, pngSignature) {
			wire.CodeResult.Figures = append(wire.CodeResult.Figures, figure)
		}
	}
	return wire.CodeResult, nil
}

func causeOf(exit api.Exit, timedOut bool) string {
	cause := "the interpreter ended with " + cmp.Or(exit.Signal, fmt.Sprint("status ", exit.ExitCode))
	if exit.OOMKilled {
		cause = "the interpreter ran out of memory"
	} else if timedOut {
		cause = fmt.Sprint("the interpreter was killed, since the code ran on for ", api.InterruptGrace, " after its timeout")
	}
	return cause + "; the next call starts a new one"
}

// InterruptCode raises KeyboardInterrupt in the code that is running, if any is.
func (c *Control) InterruptCode(ctx context.Context, owner, id string) (api.Interrupted, error) {
	reply, err := c.call(ctx, owner, id, protocol.Request{Op: protocol.OpInterrupt}, protocol.Streams{})
	return api.Interrupted{WasRunning: reply.WasRunning}, err
}

// ResetInterpreter kills a sandbox's interpreter and all that it started.
func (c *Control) ResetInterpreter(ctx context.Context, owner, id string) error {
	_, err := c.call(ctx, owner, id, protocol.Request{Op: protocol.OpReset}, protocol.Streams{})
	return err
}

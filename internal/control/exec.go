//go:build linux

package control

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"io"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// guestGrace is how long past a command's timeout a guest may take to report it.
const guestGrace = 30 * time.Second

// maxExitTextBytes bounds what a guest may say about a command's end.
const maxExitTextBytes = 2 * api.MaxPathBytes

// Output receives what a command prints.
type Output struct {
	// Started, if set, is told the command's id before any output. It is not
	// called for a command that fails to start.
	Started        func(execID string) error
	Stdout, Stderr io.Writer
	// Limit, if set, is how much of each stream is delivered. The command runs on.
	Limit int64
}

// Exec runs a command to its end. Cancelling ctx kills its process tree.
func (c *Control) Exec(ctx context.Context, owner, id string, request api.ExecRequest, out Output) (api.Exit, error) {
	spec, stdin, err := execSpec(request)
	if err != nil {
		return api.Exit{}, err
	}
	spec.MaxOutput = out.Limit
	streams := protocol.Streams{
		Out: out.Stdout, Stderr: out.Stderr, MaxOut: out.Limit,
		Budget: time.Duration(spec.TimeoutMS)*time.Millisecond + guestGrace,
	}
	if spec.HasStdin = len(stdin) > 0; spec.HasStdin {
		streams.In = bytes.NewReader(stdin)
	}
	if out.Started != nil {
		spec.ID = "exec_" + strings.ToLower(rand.Text())
		streams.Started = func(protocol.Reply) error { return out.Started(spec.ID) }
	}
	reply, err := c.call(ctx, owner, id, protocol.Request{Op: protocol.OpExec, Exec: spec}, streams)
	if err != nil {
		return api.Exit{}, err
	}
	return exitOf(reply)
}

func exitOf(reply protocol.Reply) (api.Exit, error) {
	exit := reply.Exit
	if exit == nil || exit.ExitCode < -1 || exit.ExitCode > 255 || len(exit.Error)+len(exit.Signal)+len(exit.Errno) > maxExitTextBytes {
		return api.Exit{}, errNonsense
	}
	return *exit, nil
}

var errNonsense = api.Errorf(api.ReasonGuestUnreachable, "the sandbox's agent gave an answer that makes no sense; destroy the sandbox")

func (c *Control) call(ctx context.Context, owner, id string, request protocol.Request, streams protocol.Streams) (protocol.Reply, error) {
	return c.callAs(ctx, owner, id, deedOf(request), request, streams)
}

func (c *Control) callAs(ctx context.Context, owner, id string, d deed, request protocol.Request, streams protocol.Streams) (protocol.Reply, error) {
	sb, err := c.record(ctx, owner, id)
	if err == nil {
		sb, err = c.awaitMove(ctx, sb)
	}
	if err != nil {
		return protocol.Reply{}, err
	}
	if sb.Status != api.StatusRunning {
		return protocol.Reply{}, wrongStatus(sb, api.StatusRunning)
	}
	c.activity.touch(id, 1)
	defer c.activity.touch(id, -1)
	if d.kind != "" {
		return c.perform(ctx, sb, d, request, streams)
	}
	reply, err := c.host.Call(ctx, refOf(sb), request, streams)
	if p := reply.Process; p != nil && p.LeaderExited { // whoever hears so may start another at once
		c.commands.free(slot{refOf(sb), p.ID})
	}
	return reply, err
}

func timeoutOf(millis int64) (time.Duration, error) {
	if millis < 0 || millis > api.MaxExecTimeout.Milliseconds() {
		return 0, invalid("timeout_ms must be between 1 and %d (24 hours)", api.MaxExecTimeout.Milliseconds())
	}
	return cmp.Or(time.Duration(millis)*time.Millisecond, api.DefaultExecTimeout), nil
}

func execSpec(request api.ExecRequest) (spec *protocol.Exec, stdin []byte, err error) {
	timeout, err := timeoutOf(request.TimeoutMS)
	spec = &protocol.Exec{
		Argv: append([]string{request.Cmd}, request.Args...), Env: request.Env, Cwd: request.Cwd, User: request.User,
		TimeoutMS: timeout.Milliseconds(), KeepStdin: request.KeepStdin,
	}
	switch {
	case request.Cmd == "":
		err = invalid("cmd is empty; name the program to run")
	case request.Cwd != "" && !strings.HasPrefix(request.Cwd, "/"):
		err = invalid("cwd %.256q must be an absolute path", request.Cwd)
	case request.KeepStdin && !request.Stream:
		err = invalid("keep_stdin needs stream, which gives the command's id")
	}
	err = cmp.Or(err, checkText("cmd", request.Cmd, api.MaxPathBytes), checkArgs(request.Args), checkEnv("env", request.Env),
		checkText("cwd", request.Cwd, api.MaxPathBytes), checkText("user", request.User, api.MaxUserBytes))
	if err != nil {
		return nil, nil, err
	}
	if request.Encoding != api.EncodingBase64 {
		return spec, []byte(request.Stdin), nil
	}
	if stdin, err = base64.StdEncoding.DecodeString(request.Stdin); err != nil {
		return nil, nil, invalid("stdin must be standard base64 when encoding is base64: %v", err)
	}
	return spec, stdin, nil
}

func checkArgs(args []string) error {
	const pointerSize = 8 // which Linux counts too
	total := 0
	for _, arg := range args {
		if err := checkText("an argument", arg, api.MaxArgBytes); err != nil {
			return err
		}
		total += len(arg) + 1 + pointerSize
	}
	if total > api.MaxArgsBytes {
		return invalid("args takes %d bytes; the limit is %d, so send large input as stdin or a file", total, api.MaxArgsBytes)
	}
	return nil
}

// WriteStdin feeds a streamed command, and closes its stdin after that unless told not to.
func (c *Control) WriteStdin(ctx context.Context, owner, id, execID string, in io.Reader, keepOpen bool) error {
	request := protocol.Request{Op: protocol.OpStdin, Input: &protocol.Input{ExecID: execID, KeepOpen: keepOpen}}
	// A command may take as long as it likes to read.
	_, err := c.call(ctx, owner, id, request, protocol.Streams{In: in, Budget: api.MaxExecTimeout + guestGrace})
	return err
}

// Signal signals a streamed command's process group.
func (c *Control) Signal(ctx context.Context, owner, id, execID, signal string) error {
	request := protocol.Request{Op: protocol.OpSignal, Input: &protocol.Input{ExecID: execID, Signal: signal}}
	_, err := c.call(ctx, owner, id, request, protocol.Streams{})
	return err
}

//go:build linux

package control

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// maxRecordBytes is more than a process's record takes, with every byte escaped.
const maxRecordBytes = 128 << 10

// Process names a managed process in one of an owner's sandboxes. Its record and its
// output are in the guest.
type Process struct{ Owner, Sandbox, ID string }

func processSpec(request api.ProcessRequest) (*protocol.Exec, error) {
	prefix, cmd := "proc_", request.Cmd
	if request.PTY != nil {
		if cmd == "" && len(request.Args) > 0 {
			return nil, invalid("args needs cmd; name the program to run")
		}
		prefix, cmd = "pty_", cmp.Or(cmd, "a shell")
	}
	spec, _, err := execSpec(api.ExecRequest{Cmd: cmd, Args: request.Args, Env: request.Env, Cwd: request.Cwd, User: request.User})
	if err != nil {
		return nil, err
	}
	if request.Cmd == "" {
		spec.Argv = nil
	}
	random := make([]byte, 16)
	_, _ = rand.Read(random) // it never fails
	spec.ID, spec.Terminal, spec.TimeoutMS = prefix+base64.RawURLEncoding.EncodeToString(random), request.PTY, 0
	return spec, nil
}

// processOf makes an error of a process that could not start.
func processOf(reply protocol.Reply, err error) (api.Process, error) {
	switch {
	case err != nil:
		return api.Process{}, err
	case reply.Process != nil:
		return *reply.Process, nil
	}
	exit, err := exitOf(reply)
	return api.Process{}, cmp.Or[error](err, &api.Error{Reason: api.ReasonInvalid, Message: exit.Error, Errno: exit.Errno})
}

// StartProcess starts a process that runs until it ends or is stopped.
func (c *Control) StartProcess(ctx context.Context, owner, id string, request api.ProcessRequest) (api.Process, error) {
	spec, err := processSpec(request)
	if err != nil {
		return api.Process{}, err
	}
	return processOf(c.call(ctx, owner, id, protocol.Request{Op: protocol.OpSpawn, Exec: spec}, protocol.Streams{}))
}

// Processes lists a sandbox's managed processes, oldest first.
func (c *Control) Processes(ctx context.Context, owner, id string) ([]api.Process, error) {
	return listProcesses(func(request protocol.Request, streams protocol.Streams) (protocol.Reply, error) {
		return c.call(ctx, owner, id, request, streams)
	})
}

func listProcesses(call func(protocol.Request, protocol.Streams) (protocol.Reply, error)) ([]api.Process, error) {
	var lines bytes.Buffer
	streams := protocol.Streams{Out: &lines, MaxOut: api.MaxProcesses * maxRecordBytes, Budget: protocol.StallTimeout}
	if _, err := call(protocol.Request{Op: protocol.OpProcesses}, streams); err != nil {
		return nil, err
	}
	all := []api.Process{}
	for line := range bytes.Lines(lines.Bytes()) {
		var one api.Process
		if len(line) > maxRecordBytes || len(all) == api.MaxProcesses || json.Unmarshal(line, &one) != nil || len(one.Args) > api.MaxShownArgsBytes+1 {
			return nil, errNonsense
		}
		all = append(all, one)
	}
	return all, nil
}

func (c *Control) processCall(ctx context.Context, op protocol.Op, p Process, request protocol.Process, streams protocol.Streams) (protocol.Reply, error) {
	request.ID = p.ID
	if streams.Budget == 0 {
		streams.Budget = time.Duration(request.WaitMS)*time.Millisecond + protocol.StallTimeout
	}
	return c.call(ctx, p.Owner, p.Sandbox, protocol.Request{Op: op, Process: &request}, streams)
}

// Process describes a managed process.
func (c *Control) Process(ctx context.Context, p Process) (api.Process, error) {
	return processOf(c.processCall(ctx, protocol.OpAwait, p, protocol.Process{}, protocol.Streams{}))
}

// WaitForProcess waits for a process to exit, or with tree for all that it started too.
func (c *Control) WaitForProcess(ctx context.Context, p Process, tree bool, wait time.Duration) (api.Process, error) {
	view, err := processOf(c.processCall(ctx, protocol.OpAwait, p, protocol.Process{Tree: tree, WaitMS: wait.Milliseconds()}, protocol.Streams{}))
	if err == nil && (!view.LeaderExited || (tree && !view.TreeExited)) {
		err = api.Errorf(api.ReasonRequestTimeout, "%s is still running after %v; wait again", p.ID, wait)
	}
	return view, err
}

// StopProcess asks a process's whole tree to end, and kills what is left after grace.
func (c *Control) StopProcess(ctx context.Context, p Process, grace time.Duration) (api.Process, error) {
	return processOf(c.processCall(ctx, protocol.OpStop, p, protocol.Process{WaitMS: grace.Milliseconds()}, protocol.Streams{}))
}

// FeedProcess returns once a process's pipe or terminal has taken all of data.
func (c *Control) FeedProcess(ctx context.Context, p Process, data []byte) (api.InputTaken, error) {
	if len(data) > api.MaxProcessInputBytes {
		return api.InputTaken{}, api.Errorf(api.ReasonTooLarge, "the input is over the limit of %d bytes; send it in parts", api.MaxProcessInputBytes)
	}
	reply, err := c.processCall(ctx, protocol.OpFeed, p, protocol.Process{}, protocol.Streams{In: bytes.NewReader(data), Budget: api.MaxExecTimeout})
	return api.InputTaken{InputSeq: reply.Seq}, err
}

// CloseProcessStdin ends the input of a process that has pipes.
func (c *Control) CloseProcessStdin(ctx context.Context, p Process) error {
	_, err := c.processCall(ctx, protocol.OpCloseStdin, p, protocol.Process{}, protocol.Streams{})
	return err
}

// ResizeProcess sets the size of a process's terminal.
func (c *Control) ResizeProcess(ctx context.Context, p Process, size api.TerminalSize) error {
	_, err := c.processCall(ctx, protocol.OpResize, p, protocol.Process{Size: size}, protocol.Streams{})
	return err
}

// SignalProcess signals a process's group, or the group that has its terminal.
func (c *Control) SignalProcess(ctx context.Context, p Process, signal string) error {
	_, err := c.processCall(ctx, protocol.OpKill, p, protocol.Process{Signal: signal}, protocol.Streams{})
	return err
}

// FollowProcess calls begin, and then each for the output that comes after a seq, until the process exits.
// It calls hurry if the sandbox goes meanwhile.
func (c *Control) FollowProcess(ctx context.Context, p Process, after int64, begin, hurry func(), each func(api.ProcessFrame) error) (api.Process, error) {
	reply, err := c.processCall(ctx, protocol.OpFollow, p, protocol.Process{After: after}, protocol.Streams{
		Out: pieceWriter(each), Budget: protocol.Unhurried, Started: starting(begin), Lost: hurry,
	})
	if err == nil && reply.Process == nil {
		err = api.OutputExpired(reply.Seq)
	}
	return processOf(reply, err)
}

// pieceWriter takes whole data frames.
type pieceWriter func(api.ProcessFrame) error

var streamNames = [...]string{protocol.Stdout: api.StreamStdout, protocol.Stderr: api.StreamStderr, protocol.Terminal: api.StreamTerminal}

func (each pieceWriter) Write(frame []byte) (int, error) {
	for rest := frame; len(rest) > 0; {
		piece, more, err := protocol.CutPiece(rest)
		if rest = more; err != nil {
			return 0, errNonsense
		}
		if err := each(api.ProcessFrame{Type: api.FrameData, Seq: piece.Seq, Stream: streamNames[piece.Stream], Data: piece.Data}); err != nil {
			return 0, err
		}
	}
	return len(frame), nil
}

package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const detachHelp = "\n\nCtrl-C leaves it running. In a terminal, Ctrl-C is the program's: to leave, type\n" + escapeHelp + "."

// process is a managed one.
type process struct {
	client      *client.Client
	sandbox, id string
}

func stdinIsTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// whileRunning returns when ctx ends, even if work is stuck reading stdin.
func whileRunning(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p process) feed(ctx context.Context, in io.Reader) error {
	for buf := make([]byte, 1<<20); ; {
		n, err := in.Read(buf)
		if err = cmp.Or(p.client.WriteProcess(ctx, p.sandbox, p.id, buf[:n]), err); err == io.EOF { //nolint:errorlint // the reader's own
			return nil
		} else if err != nil {
			return err
		}
	}
}

func runProcess(ctx context.Context, p process, started api.Process) error {
	if started.Kind == api.KindPipes {
		go func() {
			err := p.feed(ctx, stdinReader{})
			if err == nil {
				err = p.client.CloseProcessStdin(ctx, p.sandbox, p.id)
			}
			if err != nil && api.ReasonOf(err) != api.ReasonConflict && ctx.Err() == nil { // it need not read it all
				warn("send stdin: %v", err)
			}
		}()
	}
	return p.attach(ctx, started.Kind == api.KindTerminal, 0, false)
}

// attach shows a process's output until it exits. With keys, it has the user's terminal.
func (p process) attach(ctx context.Context, keys bool, after int64, asJSON bool) (err error) {
	var exit api.ProcessFrame
	show := func(ctx context.Context) (err error) {
		exit, err = p.follow(ctx, after, asJSON)
		return err
	}
	if keys {
		err = remoteTerminal{
			write:  func(typed []byte) error { return p.client.WriteProcess(ctx, p.sandbox, p.id, typed) },
			resize: func(size api.TerminalSize) error { return p.client.ResizeProcess(ctx, p.sandbox, p.id, size) },
		}.drive(ctx, show)
	} else {
		err = show(ctx)
	}
	if err == nil {
		return processStatus(exit.ExitCode, exit.Signal, exit.OOMKilled)
	}
	if warn("to go back to it: mayfly sandbox process attach %s %s", p.sandbox, p.id); errors.Is(err, errEscaped) {
		return nil
	}
	return err
}

func (p process) follow(ctx context.Context, after int64, asJSON bool) (api.ProcessFrame, error) {
	show := func(frame api.ProcessFrame) (err error) {
		switch {
		case asJSON:
			err = json.NewEncoder(os.Stdout).Encode(frame)
		case frame.Stream == api.StreamStderr:
			_, err = os.Stderr.Write(frame.Data)
		case frame.Type == api.FrameData:
			_, err = os.Stdout.Write(frame.Data)
		}
		return err
	}
	for {
		exit, err := p.client.FollowProcess(ctx, p.sandbox, p.id, after, show)
		if err == nil {
			return exit, show(exit)
		}
		oldest := api.OldestSeq(err)
		if oldest-1 <= after {
			return exit, err
		}
		warn("some output is no longer kept; going on from seq %d", oldest)
		after = oldest - 1
	}
}

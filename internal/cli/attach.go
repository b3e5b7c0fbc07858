package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// signalWait is how long a guest has to take a signal before the CLI gives up on it.
const signalWait = 10 * time.Second

// attach runs a command as if it were local: it gets the CLI's stdin, stdout,
// stderr and signals, and its end becomes the returned error.
func attach(ctx context.Context, c *client.Client, id string, request api.ExecRequest, format *format) error {
	// From here on, signals are the command's.
	signals := make(chan os.Signal, 4)
	notifyUnlessIgnored(signals, slices.Collect(maps.Keys(forwarded))...)
	defer signal.Stop(signals)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	survivePipe()
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)

	relay := &relay{started: make(chan *client.Command, 1)}
	go relay.forward(ctx, cancel, signals)
	request.KeepStdin = hasStdin()
	began := time.Now()
	command, err := c.Start(ctx, id, request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	relay.started <- command
	if request.KeepStdin {
		go func() {
			// The command may close its stdin, or end, before all of it is sent.
			// Any other failure would leave it waiting for the rest.
			err := command.Feed(ctx, stdinReader{})
			if slices.Contains([]api.Reason{api.ReasonBusy, api.ReasonInternal, api.ReasonInvalid}, api.ReasonOf(err)) ||
				errors.Is(err, client.ErrConnect) || errors.Is(err, client.ErrNotMayfly) {
				cancel(fmt.Errorf("send stdin: %w", err))
			}
		}()
	}

	var captured [2]cappedBuffer
	var stdout, stderr io.Writer = os.Stdout, os.Stderr
	if format.json {
		stdout, stderr = &captured[0], &captured[1]
	}
	exit, err := command.Wait(stdout, stderr)
	if errors.Is(err, syscall.EPIPE) {
		return signalStatus("SIGPIPE")
	}
	if err != nil {
		return err
	}
	if format.json {
		err := format.print(api.ExecResponse{ExecMS: api.Millis(time.Since(began)), Result: api.ExecResult{
			Stdout: captured[0].kept.String(), Stderr: captured[1].kept.String(), Truncated: captured[0].cut || captured[1].cut, Exit: exit,
		}}, nil)
		if err != nil {
			return err
		}
	}
	if exit.Signal == "SIGINT" && relay.interrupted.Load() {
		return interrupted{os.Interrupt}
	}
	return statusOf(exit, request)
}

// relay passes the CLI's signals to a command.
type relay struct {
	started     chan *client.Command
	interrupted atomic.Bool
}

func (r *relay) forward(ctx context.Context, giveUp context.CancelCauseFunc, signals <-chan os.Signal) {
	var command *client.Command
	for {
		select {
		case command = <-r.started:
		case <-ctx.Done():
			return
		case received := <-signals:
			if received == os.Interrupt {
				r.interrupted.Store(true)
			}
			if command == nil {
				select {
				case command = <-r.started:
				default:
				}
			}
			if command == nil || !deliver(ctx, command, received) {
				giveUp(interrupted{received})
			}
		}
	}
}

func deliver(ctx context.Context, command *client.Command, s os.Signal) bool {
	ctx, cancel := context.WithTimeout(ctx, signalWait)
	defer cancel()
	err := command.Signal(ctx, forwarded[s])
	return err == nil || api.ReasonOf(err) == api.ReasonNotFound // it has just ended
}

// hasStdin spares a request when there can be no input.
func hasStdin() bool {
	stdin, err := os.Stdin.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return err == nil && (nullErr != nil || !os.SameFile(stdin, null))
}

// stdinReader ends the command's input if the CLI's cannot be read, rather than leave it waiting.
type stdinReader struct{}

func (stdinReader) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		warn("%v", err)
		err = io.EOF
	}
	return n, err
}

type cappedBuffer struct {
	kept bytes.Buffer
	cut  bool
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	room := api.MaxOutputBytes - b.kept.Len()
	b.cut = b.cut || len(p) > room
	b.kept.Write(p[:min(len(p), room)])
	return len(p), nil
}

// statusOf gives a command's end as a shell would, saying what a number cannot.
func statusOf(exit api.Exit, request api.ExecRequest) error {
	if exit.OOMKilled {
		warn("the sandbox ran out of memory and killed a process; a larger --shape has more")
	}
	switch {
	case exit.Error != "" && exit.Errno == "":
		return errors.New(exit.Error)
	case exit.Errno == "ENOENT":
		if strings.Contains(request.Cmd, " ") {
			exit.Error += "; for a shell's command line, use sh -c"
		}
		warn("%s", exit.Error)
		return exitStatus(exitNotFound)
	case exit.Error != "":
		warn("%s", exit.Error)
		return exitStatus(exitCannotRun)
	case exit.TimedOut:
		warn("timed out after %v; --timeout sets the limit", cmp.Or(time.Duration(request.TimeoutMS)*time.Millisecond, api.DefaultExecTimeout))
		return exitStatus(exitTimedOut)
	case exit.Signal != "":
		return signalStatus(exit.Signal)
	case exit.ExitCode < 0:
		return fmt.Errorf("the sandbox gave %d as the command's status", exit.ExitCode)
	case exit.ExitCode > 0:
		return exitStatus(exit.ExitCode)
	}
	return nil
}

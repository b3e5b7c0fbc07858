//go:build linux

package agent

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

func (a *agent) exec(call *protocol.Call) (protocol.Reply, error) {
	spec := call.Request.Exec
	var stdin []byte
	if spec.HasStdin {
		// Taken whole, so that the stream is free to show the host giving up.
		var err error
		if stdin, err = io.ReadAll(call.DataReader()); err != nil {
			return protocol.Reply{}, err
		}
	}
	p, err := a.start(spec)
	if err != nil {
		return failedStart(err), nil
	}
	defer func() { go a.cgroups.release(p.group) }()
	defer p.stdin.Close()

	p.stdinTurn.Lock()
	go func() {
		defer p.stdinTurn.Unlock()
		if len(stdin) > 0 {
			_, _ = p.stdin.Write(stdin) // a command need not read its input
		}
		if !spec.KeepStdin {
			_ = p.stdin.Close()
		}
	}()
	if spec.ID != "" {
		a.setRunning(spec.ID, p)
		defer a.setRunning(spec.ID, nil)
	}
	abandoned := whenAbandoned(call)
	_ = call.Begin() // a lost host is no reason to stop
	output := forwardOutput(p, call.Write, spec.MaxOutput)
	exit := p.wait(time.Duration(spec.TimeoutMS)*time.Millisecond, abandoned)
	output.flush()
	return protocol.Reply{Exit: &exit}, nil
}

func (a *agent) setRunning(id string, p *process) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p == nil {
		delete(a.running, id)
	} else {
		a.running[id] = p
	}
}

func (a *agent) lookup(id string) (*process, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p, ok := a.running[id]; ok {
		return p, nil
	}
	return nil, faultf(unix.ESRCH, "no command %q is running", id)
}

func (a *agent) stdin(call *protocol.Call) (protocol.Reply, error) {
	input := call.Request.Input
	p, err := a.lookup(input.ExecID)
	if err != nil {
		return protocol.Reply{}, err
	}
	p.stdinTurn.Lock()
	defer p.stdinTurn.Unlock()
	n, err := io.Copy(patientWriter{call, p.stdin}, call.DataReader())
	if errors.Is(err, os.ErrClosed) || errors.Is(err, unix.EPIPE) {
		return protocol.Reply{}, faultf(unix.EPIPE, "the command's stdin is closed; to keep it open, start the command with keep_stdin")
	}
	if err == nil && !input.KeepOpen {
		_ = p.stdin.Close()
	}
	return protocol.Reply{Bytes: n}, err
}

func (a *agent) signal(call *protocol.Call) (protocol.Reply, error) {
	input := call.Request.Input
	p, err := a.lookup(input.ExecID)
	if err != nil {
		return protocol.Reply{}, err
	}
	number := unix.SignalNum(input.Signal)
	if number == 0 {
		return protocol.Reply{}, faultf(unix.EINVAL, "unknown signal %q", input.Signal)
	}
	return protocol.Reply{}, unix.Kill(-p.pid, number)
}

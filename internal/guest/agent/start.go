//go:build linux

package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	startLog   = "/var/log/mayfly-start.log"
	readyEvery = 200 * time.Millisecond
	// uncheckedWait is how long a command with no readiness check is watched for an early failure.
	uncheckedWait = 2 * time.Second
	tailBytes     = 2 << 10
)

// startCommand runs a template's start command, and returns once that is ready.
func (a *agent) startCommand(call *protocol.Call) (protocol.Reply, error) {
	spec, said := call.Request.Start, new(tail)
	_ = os.MkdirAll(filepath.Dir(startLog), 0o755)
	log, _ := os.OpenFile(startLog, os.O_CREATE|os.O_WRONLY|os.O_TRUNC|os.O_APPEND|unix.O_NONBLOCK, 0o644) // it runs without
	p, err := a.start(&protocol.Exec{Argv: spec.Command})
	if err != nil {
		return protocol.Reply{}, faultf(unix.EINVAL, "the start command cannot be run: %v", err)
	}
	// Its stdin stays open, so that an interpreter waits.
	forwardOutput(p, func(kind protocol.Kind, text []byte) error {
		_, _ = log.Write(text)
		return said.add(kind, text)
	}, api.MaxStartOutputBytes)
	a.mu.Lock()
	a.started = p
	a.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), spec.Timeout())
	defer cancel()
	wait := readyEvery
	if spec.ReadyPort == 0 && len(spec.ReadyCommand) == 0 {
		wait = uncheckedWait
	}
	for {
		select {
		case status := <-p.status:
			if status.ExitStatus() != 0 { // otherwise it may have left a daemon
				time.Sleep(readyEvery) // for its last words
				return protocol.Reply{}, faultf(unix.EINVAL, "the start command ended with %s before it was ready%s", describeStatus(status), said)
			}
		case <-time.After(wait):
		}
		unready := a.checkReady(ctx, spec)
		if unready == nil {
			// As after a pause, each copy thaws it once it has its own clock and randomness.
			a.sleep.Lock()
			defer a.sleep.Unlock()
			a.sleep.asleep = true
			a.cgroups.freeze()
			return protocol.Reply{}, nil
		}
		if ctx.Err() != nil {
			return protocol.Reply{}, faultf(unix.EINVAL, "the start command was not ready after %v%s\n%v", spec.Timeout(), said, unready)
		}
	}
}

func describeStatus(status unix.WaitStatus) string {
	if status.Signaled() {
		return unix.SignalName(status.Signal())
	}
	return fmt.Sprint("status ", status.ExitStatus())
}

func (a *agent) checkReady(ctx context.Context, spec *api.Start) error {
	if spec.ReadyPort != 0 {
		conn, err := dialOwn(spec.ReadyPort)
		if err != nil {
			return err
		}
		_ = conn.Close()
	}
	if len(spec.ReadyCommand) == 0 {
		return nil
	}
	p, err := a.start(&protocol.Exec{Argv: spec.ReadyCommand})
	if err != nil {
		return fmt.Errorf("the readiness check cannot be run: %w", err)
	}
	defer a.cgroups.release(p.group)
	_ = p.stdin.Close()
	said := new(tail)
	output := forwardOutput(p, said.add, 0)
	deadline, _ := ctx.Deadline()
	exit := p.wait(max(time.Until(deadline), uncheckedWait), nil)
	switch output.flush(); {
	case exit.TimedOut:
		return fmt.Errorf("the readiness check did not end%s", said)
	case exit.ExitCode != 0:
		return fmt.Errorf("the readiness check last ended with status %d%s", exit.ExitCode, said)
	}
	return nil
}

// tail keeps the end of some output, to add to a sentence.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) add(_ protocol.Kind, text []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = appendTail(t.text, text, tailBytes)
	return nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if text := strings.TrimSpace(string(t.text)); text != "" {
		return "; it said:\n" + text
	}
	return ""
}

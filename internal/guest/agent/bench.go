//go:build linux

package agent

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/account"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	trialID     = 65534
	trialUser   = "65534:65534"
	warmTimeout = time.Hour // the host gives up sooner
)

var trialAccount = account.Account{Credential: syscall.Credential{Uid: trialID, Gid: trialID}}

// bench is the state of a guest that runs the judge's programs.
type bench struct {
	mu     sync.Mutex // held for the whole of each operation
	env    map[string]string
	user   string
	pad    *scratchpad // nil unless it is confined
	forker *forker
	next   *attempt // forked ahead, so that a program does not pay for it
	last   *attempt // it may still be running
}

func (a *agent) equip(call *protocol.Call) (reply protocol.Reply, err error) {
	b, spec := &a.bench, call.Request.Runner
	b.mu.Lock()
	defer b.mu.Unlock()
	b.env, b.user = a.environment(), account.Root
	maps.Copy(b.env, spec.Env)
	if !spec.Confined {
		return reply, nil
	}
	b.env["HOME"], b.user = "/tmp", trialUser
	b.pad, err = confine(func() (err error) {
		if reply.Version, err = a.runAhead(spec.Version...); err == nil && spec.Warm != "" {
			_, err = a.runAhead("sh", "-ec", spec.Warm)
		}
		return err
	})
	if err == nil && spec.Forker != nil {
		b.forker, err = a.startForker(spec.Forker)
	}
	if err != nil {
		return reply, err
	}
	// The forker's imports may have left files.
	if err := a.readyBench(); err != nil {
		return reply, err
	}
	return reply, b.pad.remember()
}

// runAhead runs a command as programs will be, and returns the first line that it prints.
func (a *agent) runAhead(argv ...string) (string, error) {
	p, err := a.startWith(a.bench.env, &protocol.Exec{Argv: argv, User: trialUser, Cwd: "/tmp"})
	if err != nil {
		return "", faultf(unix.EINVAL, "the image cannot run this language (%v); choose a rootfs that has it", err)
	}
	defer a.cgroups.release(p.group)
	_ = p.stdin.Close()
	said := new(tail)
	output := forwardOutput(p, said.add, 0)
	exit := p.wait(warmTimeout, nil)
	if output.flush(); exit.ExitCode != 0 {
		return "", faultf(unix.EINVAL, "the image's tools do not work for an unprivileged user: %s ended with status %d%s", argv[0], exit.ExitCode, said)
	}
	first, _, _ := strings.Cut(string(said.text), "\n")
	return first, nil
}

func (a *agent) renew(*protocol.Call) (protocol.Reply, error) {
	b := &a.bench
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pad == nil {
		return protocol.Reply{}, errors.New("this guest is not confined")
	}
	if err := a.clearLast(); err != nil {
		return protocol.Reply{}, err
	}
	if err := b.pad.check(); err != nil {
		return protocol.Reply{}, err
	}
	return protocol.Reply{}, a.readyBench()
}

// readyBench replaces the scratch filesystem, and forks the next program's process in it.
func (a *agent) readyBench() (err error) {
	b := &a.bench
	if b.next != nil {
		b.last, b.next = b.next, nil
	}
	if err = errors.Join(a.clearLast(), b.pad.replace()); err == nil && b.forker != nil {
		b.next, err = a.fork()
	}
	return err
}

// clearLast ends the last step's process, and all that it started.
func (a *agent) clearLast() error {
	t := a.bench.last
	if a.bench.last = nil; t == nil {
		return nil
	}
	defer a.cgroups.release(t.group)
	defer t.close()
	if !t.exited {
		_ = unix.Kill(t.pid, unix.SIGKILL)
		select {
		case <-t.status:
		case <-time.After(killWait):
			return errors.New("a program's process does not end")
		}
	}
	if t.group.populated() { // which is rare, and means that the cgroup cannot be used again
		if t.group.kill(); !t.group.emptied() {
			return errors.New("a program's children do not end")
		}
	}
	return nil
}

// halt gives the last step a moment to flush its output, and describes it.
func (b *bench) halt(*protocol.Call) (protocol.Reply, error) {
	const grace = time.Second
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.last
	if t == nil {
		return protocol.Reply{}, fmt.Errorf("no step has begun: %w", os.ErrNotExist)
	}
	if !t.exited {
		_ = unix.Kill(t.pid, unix.SIGVTALRM)
		select {
		case <-t.status:
			t.exited = true
		case <-time.After(grace):
		}
	}
	return protocol.Reply{Ended: t.end(nil)}, nil
}

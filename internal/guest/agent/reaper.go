//go:build linux

package agent

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/timers"
)

// reaper collects every child that exits, adopted orphans included. Nothing
// else in the agent may wait for a process.
type reaper struct {
	mu      sync.Mutex // held across a fork, so that no exit is seen before its waiter
	waiters map[int]chan<- unix.WaitStatus
}

func newReaper() *reaper {
	r := &reaper{waiters: map[int]chan<- unix.WaitStatus{}}
	exited := make(chan os.Signal, 1)
	signal.Notify(exited, unix.SIGCHLD)
	go func() {
		for range exited {
			for r.reapOne() {
			}
		}
	}()
	return r
}

func (r *reaper) reapOne() (more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var status unix.WaitStatus
	pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
	if waiter, ok := r.waiters[pid]; ok {
		delete(r.waiters, pid)
		waiter <- status
	}
	return pid > 0 || errors.Is(err, unix.EINTR)
}

// start runs a program, and returns a channel that yields its status once.
func (r *reaper) start(path string, argv []string, attr *syscall.ProcAttr) (int, <-chan unix.WaitStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var pid int
	var err error
	timers.WithNormal(func() { pid, err = syscall.ForkExec(path, argv, attr) })
	if err != nil {
		return 0, nil, err
	}
	status := make(chan unix.WaitStatus, 1)
	r.waiters[pid] = status
	return pid, status, nil
}

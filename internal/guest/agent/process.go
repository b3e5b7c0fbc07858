//go:build linux

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// killWait bounds the wait for a killed tree to be gone.
	killWait = 5 * time.Second
)

// process is a started command.
type process struct {
	pid                   int
	status                <-chan unix.WaitStatus
	group                 *cgroup
	stdin, stdout, stderr *os.File
	stdinTurn             sync.Mutex // keeps each caller's input in one piece
}

// unrunnable is a program that could not be run, as opposed to a bad directory or user.
type unrunnable struct {
	name  string
	errno syscall.Errno
}

func (e *unrunnable) Error() string {
	if e.errno == unix.ENOENT && !strings.Contains(e.name, "/") {
		return e.name + ": command not found"
	}
	return e.name + ": " + e.errno.Error()
}

func (a *agent) start(spec *protocol.Exec) (_ *process, err error) {
	if len(spec.Argv) == 0 {
		return nil, errors.New("no command")
	}
	image := a.defaults()
	user := cmp.Or(spec.User, image.User)
	acct, err := lookupAccount(user)
	if err != nil {
		return nil, err
	}
	dir := spec.Cwd
	if dir == "" {
		if dir = workDir(image); dir != "/" && !acct.canEnter(dir) {
			dir = "/"
		}
	} else if _, err := os.Stat(dir + "/."); err != nil {
		return nil, fmt.Errorf("working directory %s: %w", dir, errors.Unwrap(err))
	}
	env := map[string]string{"PATH": defaultPath, "HOME": acct.home, "USER": acct.name, "LANG": "C.UTF-8"}
	maps.Copy(env, image.Env)
	a.mu.Lock()
	maps.Copy(env, a.env)
	a.mu.Unlock()
	maps.Copy(env, spec.Env)
	path, err := lookPath(spec.Argv[0], dir, env["PATH"])
	if err != nil {
		return nil, err
	}

	a.cgroups.forking.RLock()
	defer a.cgroups.forking.RUnlock()
	p := new(process)
	if p.group, err = a.cgroups.take(); err != nil {
		return nil, err
	}
	attr := &syscall.ProcAttr{Dir: dir, Env: environ(env), Sys: &syscall.SysProcAttr{
		Setsid: true, UseCgroupFD: true, CgroupFD: p.group.dir,
	}}
	if user != "" {
		attr.Sys.Credential = &acct.Credential
	}
	defer func() {
		for _, fd := range attr.Files {
			_ = unix.Close(int(fd))
		}
		if err != nil {
			_, _, _ = p.stdin.Close(), p.stdout.Close(), p.stderr.Close()
			a.cgroups.release(p.group)
		}
	}()
	for i, ours := range []**os.File{&p.stdin, &p.stdout, &p.stderr} {
		var theirs int
		if *ours, theirs, err = pipe(i == 0, acct); err != nil {
			return nil, err
		}
		attr.Files = append(attr.Files, uintptr(theirs))
	}
	p.pid, p.status, err = a.reaper.start(path, spec.Argv, attr)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return nil, &unrunnable{spec.Argv[0], errno}
	}
	return p, err
}

// pipe returns the agent's end, which does not block, and the child's, which does.
func pipe(childReads bool, owner account) (ours *os.File, theirs int, err error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, err
	}
	if childReads {
		fds[0], fds[1] = fds[1], fds[0]
	}
	if owner.Uid != 0 {
		// Opening /dev/stdout checks the pipe's owner.
		err = unix.Fchown(fds[0], int(owner.Uid), int(owner.Gid))
	}
	if err = errors.Join(err, unix.SetNonblock(fds[0], true)); err != nil {
		return nil, 0, errors.Join(err, unix.Close(fds[0]), unix.Close(fds[1]))
	}
	return os.NewFile(uintptr(fds[0]), "pipe"), fds[1], nil
}

func environ(env map[string]string) []string {
	list := make([]string, 0, len(env))
	for key, value := range env {
		list = append(list, key+"="+value)
	}
	slices.Sort(list)
	return list
}

// lookPath finds name as a shell would, on the command's PATH and not the agent's.
func lookPath(name, dir, searchPath string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	errno := unix.ENOENT
	for _, entry := range filepath.SplitList(searchPath) {
		if !filepath.IsAbs(entry) {
			entry = filepath.Join(dir, entry)
		}
		path := filepath.Join(entry, name)
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			if info.Mode()&fs.FileMode(0o111) != 0 {
				return path, nil
			}
			errno = unix.EACCES
		}
	}
	return "", &unrunnable{name, errno}
}

// wait returns when the command's own process has exited. If the timeout or
// abandoned comes first, it kills the whole tree.
func (p *process) wait(timeout time.Duration, abandoned <-chan struct{}) api.Exit {
	var (
		exit   api.Exit
		status unix.WaitStatus
	)
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case status = <-p.status:
	case <-timer.C:
		exit.TimedOut = true
		status = p.kill()
	case <-abandoned:
		status = p.kill()
	}
	exit.ExitCode = status.ExitStatus()
	if status.Signaled() {
		if exit.Signal = unix.SignalName(status.Signal()); exit.Signal == "" {
			exit.Signal = fmt.Sprintf("SIG%d", status.Signal())
		}
	}
	exit.OOMKilled = p.group.sawOOMKill()
	return exit
}

func (p *process) kill() unix.WaitStatus {
	p.group.kill()
	_ = unix.Kill(-p.pid, unix.SIGKILL) // in case it left its cgroup
	status := <-p.status
	for deadline := time.Now().Add(killWait); p.group.populated() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	return status
}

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
	"github.com/mayfly-vm/mayfly/internal/guest/account"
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
	argv                  []string
	dir                   string
	stdin, stdout, stderr *os.File   // with a terminal, the first two are its master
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

// start runs a command, which gets any more descriptors from 3 on. They are closed.
func (a *agent) start(spec *protocol.Exec, more ...uintptr) (*process, error) {
	return a.startWith(a.environment(), spec, more...)
}

// startHelper runs another copy of this program as root, with none of the sandbox's
// variables. Its memory counts as a command's does, and it cannot crash the agent.
func (a *agent) startHelper(args ...string) (*process, error) {
	return a.startWith(nil, &protocol.Exec{Argv: append([]string{"/proc/1/exe"}, args...), User: account.Root, Cwd: "/"})
}

// environment is what the image and the sandbox set for every command.
func (a *agent) environment() map[string]string {
	env := map[string]string{"PATH": defaultPath, "LANG": "C.UTF-8"}
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.Copy(env, a.image.Env)
	maps.Copy(env, a.env)
	return env
}

func closeAll(fds []uintptr) {
	for _, fd := range fds {
		_ = unix.Close(int(fd))
	}
}

func (a *agent) startWith(common map[string]string, spec *protocol.Exec, more ...uintptr) (*process, error) {
	var theirs []uintptr
	defer func() { closeAll(slices.Concat(theirs, more)) }()
	return a.launch(common, spec, func(p *process, owner account.Account) (_ []uintptr, err error) {
		if spec.Terminal != nil {
			theirs, err = p.openTerminal(*spec.Terminal, owner)
			return slices.Repeat(theirs, 3), err
		}
		theirs, err = p.openPipes(owner)
		return slices.Concat(theirs, more), err
	})
}

// launch runs a command with the descriptors that open returns, which stay the caller's.
func (a *agent) launch(common map[string]string, spec *protocol.Exec, open func(*process, account.Account) ([]uintptr, error)) (_ *process, err error) {
	image := a.defaults()
	user := cmp.Or(spec.User, image.User)
	acct, err := account.Lookup(user)
	if err != nil {
		return nil, err
	}
	p := &process{argv: spec.Argv, dir: spec.Cwd}
	if p.dir == "" {
		if p.dir = workDir(image); p.dir != "/" && !acct.CanEnter(p.dir) {
			p.dir = "/"
		}
	} else if _, err := os.Stat(p.dir + "/."); err != nil {
		return nil, fmt.Errorf("working directory %s: %w", p.dir, errors.Unwrap(err))
	}
	env := map[string]string{"HOME": acct.Home, "USER": acct.Name}
	if spec.Terminal != nil {
		env["TERM"], env["SHELL"] = defaultTerminal, acct.Shell()
	}
	if len(p.argv) == 0 {
		if p.argv = []string{env["SHELL"], "-l"}; p.argv[0] == "" {
			return nil, errors.New("this image has no shell; name the program to run")
		}
	}
	maps.Copy(env, common)
	maps.Copy(env, spec.Env)
	path, err := lookPath(p.argv[0], p.dir, env["PATH"])
	if err != nil {
		return nil, err
	}

	a.cgroups.forking.RLock()
	defer a.cgroups.forking.RUnlock()
	if p.group, err = a.cgroups.take(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.closeFiles()
			a.cgroups.release(p.group)
		}
	}()
	files, err := open(p, acct)
	if err != nil {
		return nil, err
	}
	attr := &syscall.ProcAttr{Dir: p.dir, Env: environ(env), Files: files, Sys: &syscall.SysProcAttr{
		Setsid: true, Setctty: spec.Terminal != nil, UseCgroupFD: true, CgroupFD: p.group.dir,
	}}
	if user != "" {
		attr.Sys.Credential = &acct.Credential
	}
	p.pid, p.status, err = a.reaper.start(path, p.argv, attr)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return nil, &unrunnable{p.argv[0], errno}
	}
	return p, err
}

// failedStart words an error from start for the host.
func failedStart(err error) protocol.Reply {
	exit := api.Exit{ExitCode: -1, Error: err.Error()}
	if cause, ok := errors.AsType[*unrunnable](err); ok {
		exit.Errno = unix.ErrnoName(cause.errno)
	}
	return protocol.Reply{Exit: &exit}
}

func (p *process) closeFiles() { _, _, _ = p.stdin.Close(), p.stdout.Close(), p.stderr.Close() }

// openPipes returns the child's ends, even if it fails.
func (p *process) openPipes(owner account.Account) (theirs []uintptr, err error) {
	for i, ours := range []**os.File{&p.stdin, &p.stdout, &p.stderr} {
		var fd int
		if *ours, fd, err = pipe(i == 0, owner); err != nil {
			break
		}
		theirs = append(theirs, uintptr(fd))
	}
	return theirs, err
}

// pipe returns the agent's end, which does not block, and the child's, which does.
func pipe(childReads bool, owner account.Account) (ours *os.File, theirs int, err error) {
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
		status   unix.WaitStatus
		timedOut bool
	)
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case status = <-p.status:
	case <-timer.C:
		status, timedOut = p.kill(), true
	case <-abandoned:
		status = p.kill()
	}
	exit := p.exit(status)
	exit.TimedOut = timedOut
	return exit
}

func (p *process) exit(status unix.WaitStatus) (exit api.Exit) {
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
	p.group.emptied()
	return status
}

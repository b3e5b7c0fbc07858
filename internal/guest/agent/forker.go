//go:build linux

package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/account"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

var errForkerGone = errors.New("the interpreter that starts programs has ended")

// forker is the agent's end of protocol.Runner.Forker.
type forker struct {
	*process
	conn *net.UnixConn
}

func (a *agent) startForker(argv []string) (*forker, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours := os.NewFile(uintptr(pair[0]), "forker")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	f := &forker{conn: conn.(*net.UnixConn)}
	var theirs []uintptr
	f.process, err = a.launch(a.bench.env, &protocol.Exec{Argv: argv, User: account.Root, Cwd: "/"}, func(p *process, owner account.Account) (_ []uintptr, err error) {
		if theirs, err = p.openPipes(owner); err != nil {
			return nil, err
		}
		return []uintptr{uintptr(pair[1]), theirs[1], theirs[2]}, nil
	})
	closeAll(append(theirs, uintptr(pair[1])))
	if err != nil {
		return nil, err
	}
	said := new(tail)
	output := forwardOutput(f.process, said.add, 0)
	if _, err := f.receive(); err != nil {
		output.flush()
		return nil, faultf(unix.EINVAL, "%s ended before it was ready%s", argv[0], said)
	}
	// Out of reach of the out-of-memory killer, when a program fills the memory with files.
	return f, os.WriteFile(cgroupRoot+"/cgroup.procs", []byte(strconv.Itoa(f.pid)), 0)
}

func (f *forker) receive() (int, error) {
	var text [32]byte
	n, err := f.conn.Read(text[:])
	if err != nil {
		return 0, errForkerGone
	}
	return strconv.Atoi(string(text[:n]))
}

// fork returns a process that is waiting for its job.
func (a *agent) fork() (_ *attempt, err error) {
	f, t := a.bench.forker, &attempt{process: new(process)}
	if f == nil {
		return nil, errors.New("this guest has no forker")
	}
	if t.group, err = a.cgroups.take(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			t.close()
			a.cgroups.release(t.group)
		}
	}()
	t.peak = watchPeak(t.group)
	stdin, theirs, err := t.openStreams()
	defer func() { closeAll(theirs) }()
	if err != nil {
		return nil, err
	}
	var job int
	if t.job, job, err = pipe(true, account.Account{}); err != nil {
		return nil, err
	}
	theirs = append(theirs, uintptr(job))
	procs, err := unix.Openat(t.group.dir, "cgroup.procs", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs = append(theirs, uintptr(procs))
	if _, _, err := f.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(procs, int(stdin), int(theirs[0]), int(theirs[1]), job), nil); err != nil {
		return nil, errForkerGone
	}
	// A child that dies before it is ready has only a status.
	if t.pid, err = f.receive(); err != nil || t.pid <= 0 {
		return nil, fmt.Errorf("fork: %w", errors.Join(err, errForkerGone))
	}
	status := make(chan unix.WaitStatus, 1)
	t.status = status
	go func() {
		defer close(status)
		if negated, err := f.receive(); err == nil {
			status <- unix.WaitStatus(-negated)
		}
	}()
	return t, nil
}

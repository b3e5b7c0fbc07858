//go:build linux

package agent

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/guest/replay"
	"github.com/mayfly-vm/mayfly/internal/guest/terminal"
)

// managed is a process that belongs to no call.
type managed struct {
	*process
	terminal             bool
	log                  *replay.Log
	leaderGone, treeGone chan struct{}
	inputs               int64 // under stdinTurn

	mu     sync.Mutex // guards the cgroup too, which is another command's once the tree has exited
	record api.Process
}

// attend keeps the output and the record until the whole tree has ended.
func (m *managed) attend(groups *cgroups) {
	sources := map[protocol.Stream]*os.File{protocol.Stdout: m.stdout, protocol.Stderr: m.stderr}
	if m.terminal {
		sources = map[protocol.Stream]*os.File{protocol.Terminal: m.stdout}
	}
	var taps []*tap
	for stream, file := range sources {
		taps = append(taps, newTap(file, func(data []byte) { m.log.Write(stream, data) }))
	}
	exit := m.wait(protocol.Unhurried, nil)
	m.log.Exited()
	for _, t := range taps {
		t.flush(t.sink)
	}
	m.update(func(r *api.Process) {
		r.State, r.LeaderExited, r.FinishedAt = api.ProcessExited, true, &api.Time{Time: time.Now()}
		if r.Signal, r.OOMKilled, r.TreeExited = exit.Signal, exit.OOMKilled, !m.group.populated(); exit.Signal == "" {
			r.ExitCode = &exit.ExitCode
		}
	})
	m.log.End()
	close(m.leaderGone)

	m.group.awaitEmpty()
	for _, t := range taps {
		t.flush(nil)
	}
	m.closeFiles()
	m.update(func(r *api.Process) { r.TreeExited = true })
	close(m.treeGone)
	groups.release(m.group)
}

func (m *managed) update(change func(*api.Process)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.record)
}

func (m *managed) describe() (view api.Process) {
	m.update(func(r *api.Process) { view = *r })
	if view.Output = m.log.Extent(); m.terminal && !view.LeaderExited {
		view.Foreground = m.foreground()
	}
	return view
}

func (m *managed) reply() protocol.Reply { return protocol.Reply{Process: new(m.describe())} }

// needs refuses a process that has exited, or that is not of the kind given, if one is.
func (m *managed) needs(kind api.ProcessKind, instead string) (err error) {
	m.update(func(r *api.Process) {
		if kind != "" && r.Kind != kind {
			err = faultf(unix.EBUSY, "%s %s", r.ID, instead)
		} else if r.LeaderExited {
			err = faultf(unix.EPIPE, "%s has already exited", r.ID)
		}
	})
	return err
}

func (m *managed) await(call *protocol.Call) (protocol.Reply, error) {
	if request := call.Request.Process; request.WaitMS > 0 {
		gone := m.leaderGone
		if request.Tree {
			gone = m.treeGone
		}
		select {
		case <-gone:
		case <-whenOver(call):
		case <-time.After(time.Duration(request.WaitMS) * time.Millisecond):
		}
	}
	return m.reply(), nil
}

func (m *managed) feed(call *protocol.Call) (protocol.Reply, error) {
	m.stdinTurn.Lock()
	defer m.stdinTurn.Unlock()
	if err := m.needs("", ""); err != nil {
		return protocol.Reply{}, err
	}
	_, err := io.Copy(patientWriter{call, m.stdin}, call.DataReader())
	if errors.Is(err, os.ErrClosed) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.EIO) {
		return protocol.Reply{}, m.stdinClosed()
	}
	m.inputs++
	return protocol.Reply{Seq: m.inputs}, err
}

func (m *managed) stdinClosed() error {
	return faultf(unix.EPIPE, "the stdin of %s is closed", m.record.ID)
}

func (m *managed) closeStdin(*protocol.Call) (protocol.Reply, error) {
	err := m.needs(api.KindPipes, "has a terminal, which cannot be closed; send it Ctrl-D, the byte 4")
	if err == nil && m.stdin.Close() != nil {
		err = m.stdinClosed()
	}
	return protocol.Reply{}, err
}

func (m *managed) resize(call *protocol.Call) (protocol.Reply, error) {
	err := m.needs(api.KindTerminal, "has no terminal to resize; start it with pty")
	if err == nil && terminal.Resize(m.stdin, call.Request.Process.Size) != nil {
		err = m.stdinClosed()
	}
	return protocol.Reply{}, err
}

func (m *managed) signal(call *protocol.Call) (protocol.Reply, error) {
	number, group := unix.SignalNum(call.Request.Process.Signal), m.pid
	if number == 0 {
		return protocol.Reply{}, faultf(unix.EINVAL, "unknown signal %q", call.Request.Process.Signal)
	}
	if m.terminal {
		group = cmp.Or(terminal.Foreground(m.stdin), group)
	}
	err := m.needs("", "")
	if err == nil {
		_ = unix.Kill(-group, number) // it may have ended this moment
	}
	return protocol.Reply{}, err
}

// stop asks the whole tree to end, and kills what is left after the grace.
func (m *managed) stop(call *protocol.Call) (protocol.Reply, error) {
	signals := []unix.Signal{unix.SIGTERM, unix.SIGCONT}
	if m.terminal {
		signals = append(signals, unix.SIGHUP) // an interactive shell ignores SIGTERM
	}
	for _, step := range []struct {
		act  func()
		wait time.Duration
	}{
		{func() { _ = signalAll(m.group.path, signals...) }, time.Duration(call.Request.Process.WaitMS) * time.Millisecond},
		{m.killTree, killWait},
	} {
		m.update(func(r *api.Process) {
			if !r.LeaderExited {
				r.State = api.ProcessTerminating
			}
			if !r.TreeExited {
				step.act()
			}
		})
		select {
		case <-m.treeGone:
			return m.reply(), nil
		case <-time.After(step.wait):
		}
	}
	return m.reply(), nil
}

func (m *managed) killTree() {
	if m.group.kill(); !m.record.LeaderExited {
		_ = unix.Kill(-m.pid, unix.SIGKILL) // in case it left its cgroup
	}
}

func (m *managed) follow(call *protocol.Call) (protocol.Reply, error) {
	reader, err := m.log.Follow(call.Request.Process.After)
	if err == nil {
		defer reader.Close()
		_ = call.Begin() // the next write fails too
		err = sendOutput(call, reader, whenOver(call), protocol.Piece.Append)
	}
	if oldest, expired := errors.AsType[replay.Expired](err); expired {
		return protocol.Reply{Seq: int64(oldest)}, nil
	}
	return m.reply(), err
}

// sendOutput sends what reader yields until the process exits, with each piece as add words it.
func sendOutput(call *protocol.Call, reader *replay.Reader, cancel <-chan struct{}, add func(protocol.Piece, []byte) []byte) error {
	var frame []byte
	for {
		pieces, err := reader.Read(cancel)
		if errors.Is(err, io.EOF) {
			return nil
		}
		frame = frame[:0]
		for _, piece := range pieces {
			frame = add(piece, frame)
		}
		if err == nil {
			err = call.Write(protocol.KindData, frame)
		}
		if err != nil {
			return err
		}
	}
}

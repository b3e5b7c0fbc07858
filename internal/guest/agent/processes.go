//go:build linux

package agent

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/guest/replay"
)

// processes is the table of managed processes. Being in the guest's memory, it goes
// through pauses and forks, and needs no host.
type processes struct {
	output replay.Pool

	mu       sync.Mutex
	all      []*managed // oldest first
	starting int
}

func (a *agent) spawn(call *protocol.Call) (protocol.Reply, error) {
	m, refusal, err := a.manage(call.Request.Exec)
	if m == nil {
		return refusal, err
	}
	started := m.reply()
	go m.attend(a.cgroups)
	return started, nil
}

// manage starts a process and records it, or says why not. The caller must attend to it.
func (a *agent) manage(spec *protocol.Exec) (*managed, protocol.Reply, error) {
	t := &a.processes
	if err := t.reserve(); err != nil {
		return nil, protocol.Reply{}, err
	}
	p, err := a.start(spec)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.starting--; err != nil {
		return nil, failedStart(err), nil
	}
	m := &managed{
		process: p, log: t.output.NewLog(), leaderGone: make(chan struct{}), treeGone: make(chan struct{}),
		record: api.Process{
			ID: spec.ID, Kind: api.KindPipes, PID: p.pid, State: api.ProcessRunning, Cmd: p.argv[0], Cwd: p.dir, CreatedAt: api.Time{Time: time.Now()},
		},
	}
	if m.terminal = spec.Terminal != nil; m.terminal {
		m.record.Kind = api.KindTerminal
	}
	m.record.Args, m.record.ArgsCut = shownArgs(p.argv[1:])
	p.argv = nil // it may be large
	t.all = append(t.all, m)
	return m, protocol.Reply{}, nil
}

// reserve makes room for one more record, at the cost of the oldest that has wholly ended.
func (t *processes) reserve() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.all)+t.starting >= api.MaxProcesses {
		i := slices.IndexFunc(t.all, func(m *managed) bool { return isClosed(m.treeGone) })
		if i < 0 {
			return faultf(unix.EAGAIN, "the sandbox has %d managed processes and shells running; stop one", api.MaxProcesses)
		}
		t.all[i].log.Drop()
		t.all = slices.Delete(t.all, i, i+1)
	}
	t.starting++
	return nil
}

func shownArgs(args []string) (shown []string, cut bool) {
	room := api.MaxShownArgsBytes
	for _, arg := range args {
		if len(arg) >= room {
			return append(shown, string([]byte(arg[:room]))), true
		}
		shown, room = append(shown, arg), room-len(arg)-1
	}
	return shown, false
}

// list sends a line of JSON for each.
func (t *processes) list(call *protocol.Call) (protocol.Reply, error) {
	t.mu.Lock()
	all := slices.Clone(t.all)
	t.mu.Unlock()
	var lines []byte
	for _, m := range all {
		line, err := json.Marshal(m.describe())
		if err != nil {
			return protocol.Reply{}, err
		}
		lines = append(append(lines, line...), '\n')
	}
	if err := call.Begin(); err != nil {
		return protocol.Reply{}, err
	}
	_, err := call.DataWriter().Write(lines)
	return protocol.Reply{}, err
}

// handler finds the process that a call addresses.
func (t *processes) handler(op func(*managed, *protocol.Call) (protocol.Reply, error)) protocol.Handler {
	return func(call *protocol.Call) (protocol.Reply, error) {
		t.mu.Lock()
		all := slices.Clone(t.all)
		t.mu.Unlock()
		for _, m := range all {
			if m.record.ID == call.Request.Process.ID {
				return op(m, call)
			}
		}
		return protocol.Reply{}, faultf(unix.ESRCH, "the sandbox has no process %q; it keeps the records of the last %d", call.Request.Process.ID, api.MaxProcesses)
	}
}

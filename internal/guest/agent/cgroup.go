//go:build linux

package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	workloadPath = cgroupRoot + "/workload"
	// agentReserve is the memory that commands cannot take from the agent and the kernel.
	agentReserve = 24 << 20
)

// cgroups gives each command a cgroup, by which its whole tree is killed and its
// out-of-memory kills are counted. Together they stop short of the guest's memory
// and process table, so that the agent outlives whatever they do.
type cgroups struct {
	// forking is read-locked from taking a cgroup until a program runs in it. Frozen
	// before that, a child would keep the agent's thread waiting in vfork for good.
	forking sync.RWMutex

	mu     sync.Mutex
	serial int
	idle   *cgroup  // as good as new: making one costs more than a small command does
	busy   []string // those of commands that have not ended
	spent  []string // each is removed once it is empty
	frozen []string
}

func newCgroups() (*cgroups, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return nil, err
	}
	text, err := os.ReadFile("/proc/sys/kernel/threads-max")
	if err != nil {
		return nil, err
	}
	threads, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, err
	}
	write := func(path string, value any) error { return os.WriteFile(path, fmt.Append(nil, value), 0) }
	return &cgroups{}, errors.Join(
		write(cgroupRoot+"/cgroup.subtree_control", "+cpu +memory +pids"),
		os.Mkdir(workloadPath, 0o755),
		write(workloadPath+"/memory.max", info.Freeram*uint64(info.Unit)-agentReserve),
		write(workloadPath+"/pids.max", min(threads/2, 16384)),
		write(workloadPath+"/cgroup.subtree_control", "+memory"),
	)
}

type cgroup struct {
	path string
	// Descriptors of the directory, cgroup.events and memory.events.
	dir, events, memory int
	tainted             bool // something in it was killed
}

// take returns an empty cgroup.
func (c *cgroups) take() (*cgroup, error) {
	g, err := c.obtain()
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.busy = append(c.busy, g.path)
	}
	return g, err
}

func (c *cgroups) obtain() (*cgroup, error) {
	c.mu.Lock()
	g := c.idle
	c.idle = nil
	c.serial++
	path := workloadPath + "/" + strconv.Itoa(c.serial)
	c.mu.Unlock()
	if g != nil {
		if g.empty() {
			return g, nil
		}
		c.release(g) // a command has deleted it, or moved into it
	}
	if err := unix.Mkdir(path, 0o755); err != nil {
		return nil, fmt.Errorf("make a cgroup: %w", err)
	}
	g = &cgroup{path: path, dir: -1, events: -1, memory: -1}
	for name, fd := range map[string]*int{"/": &g.dir, "/cgroup.events": &g.events, "/memory.events": &g.memory} {
		var err error
		if *fd, err = unix.Open(path+name, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			g.tainted = true
			c.release(g)
			return nil, fmt.Errorf("open a cgroup: %w", err)
		}
	}
	return g, nil
}

// release gives up g. Background processes keep it alive until a later release.
func (c *cgroups) release(g *cgroup) {
	reusable := !g.tainted && g.empty() && !g.sawOOMKill()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy = slices.DeleteFunc(c.busy, func(path string) bool { return path == g.path })
	if reusable && c.idle == nil && !slices.Contains(c.frozen, g.path) {
		c.idle = g
		return
	}
	_, _, _ = unix.Close(g.dir), unix.Close(g.events), unix.Close(g.memory)
	c.spent = slices.DeleteFunc(append(c.spent, g.path), func(path string) bool {
		return !errors.Is(unix.Rmdir(path), unix.EBUSY)
	})
}

// freeze stops every command that has been started. Later ones run.
func (c *cgroups) freeze() {
	c.forking.Lock()
	defer c.forking.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, path := range slices.Concat(c.spent, c.busy) {
		if setFrozen(path, "1") == nil {
			c.frozen = append(c.frozen, path)
		}
	}
}

func (c *cgroups) thaw() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, path := range c.frozen {
		_ = setFrozen(path, "0") // it may have been removed since
	}
	c.frozen = nil
}

func setFrozen(path, value string) error {
	fd, err := unix.Open(path+"/cgroup.freeze", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(value))
	return err
}

// terminate sends SIGTERM to every process that a command has started.
func terminate(*protocol.Call) (protocol.Reply, error) {
	return protocol.Reply{}, signalAll(workloadPath, unix.SIGTERM)
}

// signalAll signals every process in a cgroup, and in those beneath it.
func signalAll(group string, signals ...unix.Signal) error {
	var pids []string
	err := filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			text, _ := os.ReadFile(path + "/cgroup.procs")
			pids = append(pids, strings.Fields(string(text))...)
		}
		return nil
	})
	for _, field := range pids {
		if pid, _ := strconv.Atoi(field); pid > 1 {
			for _, signal := range signals {
				_ = unix.Kill(pid, signal)
			}
		}
	}
	return err
}

// awaitEmpty returns when no process is left in g. Nothing else may read its events meanwhile.
func (g *cgroup) awaitEmpty() {
	for g.populated() {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(g.events), Events: unix.POLLPRI}}, -1)
	}
}

// emptied waits for a cgroup that has been killed, and reports whether it is empty.
func (g *cgroup) emptied() bool {
	for deadline := time.Now().Add(killWait); g.populated() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	return !g.populated()
}

func (g *cgroup) kill() {
	g.tainted = true
	_ = os.WriteFile(g.path+"/cgroup.kill", []byte("1"), 0)
}

// says reports whether the file open at fd has a line, and whether it could be read.
func says(fd int, line string) (has, ok bool) {
	var text [256]byte
	n, err := unix.Pread(fd, text[:], 0)
	return err == nil && bytes.Contains(text[:n], []byte(line)), err == nil
}

func (g *cgroup) empty() bool {
	empty, _ := says(g.events, "populated 0\n")
	return empty
}

func (g *cgroup) populated() bool {
	populated, _ := says(g.events, "populated 1\n")
	return populated
}

func (g *cgroup) sawOOMKill() bool {
	none, ok := says(g.memory, "\noom_kill 0\n")
	return ok && !none
}

//go:build linux

package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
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
	mu     sync.Mutex
	serial int
	spent  []string // of finished commands; each is removed once it is empty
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
	fd   int
}

func (c *cgroups) create() (*cgroup, error) {
	c.mu.Lock()
	c.serial++
	path := workloadPath + "/" + strconv.Itoa(c.serial)
	c.mu.Unlock()
	if err := unix.Mkdir(path, 0o755); err != nil {
		return nil, fmt.Errorf("make a cgroup: %w", err)
	}
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a cgroup: %w", err)
	}
	return &cgroup{path: path, fd: fd}, nil
}

// release gives up g. Background processes keep it alive until a later release.
func (c *cgroups) release(g *cgroup) {
	_ = unix.Close(g.fd)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spent = slices.DeleteFunc(append(c.spent, g.path), func(path string) bool {
		return !errors.Is(unix.Rmdir(path), unix.EBUSY)
	})
}

func (g *cgroup) kill() { _ = os.WriteFile(g.path+"/cgroup.kill", []byte("1"), 0) }

func (g *cgroup) populated() bool {
	text, _ := os.ReadFile(g.path + "/cgroup.events")
	return bytes.Contains(text, []byte("populated 1\n"))
}

func (g *cgroup) sawOOMKill() bool {
	text, err := os.ReadFile(g.path + "/memory.events")
	return err == nil && !bytes.Contains(text, []byte("\noom_kill 0\n"))
}

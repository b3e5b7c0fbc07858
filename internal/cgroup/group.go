//go:build linux

// Package cgroup limits the host processes of VMs, on cgroup v1 and v2.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	cpuPeriodMicros = 100_000
	// A group is busy until its last process has finished exiting.
	emptyWait, emptyPoll = 30 * time.Second, 2 * time.Millisecond
)

// Group names a cgroup, which need not exist. On v2 its directories are the same.
type Group struct {
	V2     bool   `json:"v2"`
	CPU    string `json:"cpu"`
	Memory string `json:"memory"`
	PIDs   string `json:"pids"`
}

// Child names a cgroup directly beneath g.
func (g Group) Child(name string) Group {
	return Group{g.V2, filepath.Join(g.CPU, name), filepath.Join(g.Memory, name), filepath.Join(g.PIDs, name)}
}

// Dirs returns g's distinct directories.
func (g Group) Dirs() []string {
	dirs := []string{g.CPU, g.Memory, g.PIDs}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// Create makes g, unless it exists.
func (g Group) Create() error {
	for _, dir := range g.Dirs() {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("make cgroup: %w", err)
		}
	}
	return nil
}

func write(dir, file string, value any) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(f, value)
	return errors.Join(err, f.Close())
}

// read returns the number after key in a file of "key value" lines, or the
// file's only number if key is empty.
func read(dir, file, key string) (int64, bool) {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, key); ok {
			if n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil {
				return n, true
			}
		}
	}
	return 0, false
}

// LimitMemory caps g's memory, page cache included.
func (g Group) LimitMemory(bytes int64) error {
	if g.V2 {
		return write(g.Memory, "memory.max", bytes)
	}
	return write(g.Memory, "memory.limit_in_bytes", bytes)
}

// LimitPIDs caps g's processes and threads.
func (g Group) LimitPIDs(n int) error { return write(g.PIDs, "pids.max", n) }

// LimitCPU caps g at a percentage of one core.
func (g Group) LimitCPU(percent int) error {
	quota := percent * cpuPeriodMicros / 100
	if g.V2 {
		return write(g.CPU, "cpu.max", fmt.Sprint(quota, cpuPeriodMicros))
	}
	err := write(g.CPU, "cpu.cfs_quota_us", quota)
	if errors.Is(err, unix.EINVAL) {
		return nil // v1 refuses a quota above an ancestor's, which then holds
	}
	return err
}

// SetWeight sets g's share of a busy CPU, as a percentage of the default.
func (g Group) SetWeight(percent int) error {
	if g.V2 {
		return write(g.CPU, "cpu.weight", percent)
	}
	return write(g.CPU, "cpu.shares", percent*1024/100)
}

// MemoryInUse returns the memory of g that cannot be reclaimed.
func (g Group) MemoryInUse() int64 {
	key := "total_rss "
	if g.V2 {
		key = "anon "
	}
	n, _ := read(g.Memory, "memory.stat", key)
	return n
}

// InheritedMemoryLimit returns the lowest memory limit among g's ancestors.
func (g Group) InheritedMemoryLimit() (int64, bool) {
	parent := filepath.Dir(g.Memory)
	if !g.V2 {
		return read(parent, "memory.stat", "hierarchical_memory_limit ")
	}
	var limits []int64
	for dir := parent; dir != "/"; dir = filepath.Dir(dir) {
		if n, ok := read(dir, "memory.max", ""); ok {
			limits = append(limits, n)
		}
	}
	if len(limits) == 0 {
		return 0, false
	}
	return slices.Min(limits), true
}

// SawOOMKill reports whether the kernel killed a process of g for memory.
func (g Group) SawOOMKill() bool {
	file := "memory.oom_control"
	if g.V2 {
		file = "memory.events"
	}
	n, _ := read(g.Memory, file, "oom_kill ")
	return n > 0
}

// Adopt arranges for a child started with attr to be born in g. On v1 it does so
// by moving the calling thread, which must be locked and then left to die.
// Neither way takes the kernel's global lock on migration, which costs an RCU
// grace period. Call done after the start.
func (g Group) Adopt(attr *syscall.SysProcAttr) (done func(), err error) {
	if !g.V2 {
		for _, dir := range g.Dirs() {
			if err := write(dir, "tasks", 0); err != nil {
				return nil, err
			}
		}
		return func() {}, nil
	}
	fd, err := unix.Open(g.PIDs, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", g.PIDs, err)
	}
	attr.UseCgroupFD, attr.CgroupFD = true, fd
	return func() { _ = unix.Close(fd) }, nil
}

// Processes lists the processes in g, leaving out the caller, and the kernel's own
// threads, of which KVM puts one beside each VM.
func (g Group) Processes() (pids []int) {
	text, _ := os.ReadFile(filepath.Join(g.PIDs, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(text)) {
		// 0 stands for a process in another PID namespace.
		if pid, err := strconv.Atoi(field); err == nil && pid > 0 && pid != os.Getpid() && !IsKernelThread(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// IsKernelThread reports whether a process is one of the kernel's own.
func IsKernelThread(pid int) bool {
	const kernelThread = 0x00200000 // PF_KTHREAD
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.Flags&kernelThread != 0
}

// Children lists the names of the cgroups directly beneath g.
func (g Group) Children() (names []string) {
	for _, dir := range g.Dirs() {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.IsDir() && !slices.Contains(names, entry.Name()) {
				names = append(names, entry.Name())
			}
		}
	}
	return names
}

// Remove kills whatever is in g, which must have no children, and deletes it.
func (g Group) Remove() error {
	deadline := time.Now().Add(emptyWait)
	for _, dir := range g.Dirs() {
		for {
			err := unix.Rmdir(dir)
			if err == nil || errors.Is(err, unix.ENOENT) {
				break
			}
			if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
				return fmt.Errorf("remove cgroup %s: %w", dir, err)
			}
			for _, pid := range g.Processes() {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
			time.Sleep(emptyPoll)
		}
	}
	return nil
}

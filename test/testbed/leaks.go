//go:build linux

package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/nftables"
	"github.com/prometheus/procfs"
	"github.com/vishvananda/netlink"

	"github.com/mayfly-vm/mayfly/internal/cgroup"
	"github.com/mayfly-vm/mayfly/internal/network/firewall"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// These look at the machine itself, not at what the server says of it.

// cgroupName is in the name of every cgroup of this server's.
func (s *Server) cgroupName() string {
	id, err := os.ReadFile(filepath.Join(s.DataDir(), "id"))
	if err != nil {
		return cmp.Or(s.launchedAs, "a server that never started has none")
	}
	return "mayfly-" + string(id)
}

// Monitors returns the processes of the server's VMs, by the VM's name.
func (s *Server) Monitors() map[string]int {
	monitors := map[string]int{}
	inVM := regexp.MustCompile("/" + s.cgroupName() + `/(\w+)\n`)
	all, _ := procfs.AllProcs()
	for _, p := range all {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", p.PID))
		if match := inVM.FindSubmatch(text); match != nil && !cgroup.IsKernelThread(p.PID) {
			monitors[string(match[1])] = p.PID
		}
	}
	return monitors
}

// Guests is Monitors without those that are standing by.
func (s *Server) Guests() map[string]int {
	monitors := s.Monitors()
	maps.DeleteFunc(monitors, func(name string, _ int) bool {
		_, err := os.Stat(filepath.Join(s.DataDir(), "vms", name, "disk"))
		return err != nil
	})
	return monitors
}

// MonitorOf returns the process of a sandbox's VM, and the VM's directory.
func (s *Server) MonitorOf(sandboxID string) (pid int, dir string, err error) {
	if s.cluster != nil {
		for _, h := range s.cluster.Hosts {
			if pid, dir, err := h.MonitorOf(sandboxID); err == nil {
				return pid, dir, nil
			}
		}
	}
	for name, pid := range s.Monitors() {
		dir := filepath.Join(s.DataDir(), "vms", name)
		if record, _ := os.ReadFile(filepath.Join(dir, "sandbox.json")); strings.Contains(string(record), `"id":"`+sandboxID) {
			return pid, dir, nil
		}
	}
	return 0, "", fmt.Errorf("sandbox %s has no VM", sandboxID)
}

// Cgroups lists the server's cgroups, each parent before its children.
func (s *Server) Cgroups() (dirs []string) {
	name := s.cgroupName()
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.Contains(path+"/", "/"+name+"/") {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// lasting matches what a data directory holds once its daemon has stopped with no sandboxes.
var lasting = regexp.MustCompile(`^(\.|id|boot|ingress|emulating|admin\.key|secret\.key|mayfly\.db|join\.token|host\.key|cluster\.json|lease|migrated|daemon\.(lock|log)|vms|uploads|layers(/\w+)?|assets(/\.\w+-[\w.+-]+\.lock|/\w+-[\w.+-]+(/.*)?)?|` +
	`snapshots(/base-\w+(/(manifest\.json|sums\.json|memory|state|disk))?)?)$`)

// Leaks lists the processes, cgroups, mounts, devices, rules and files that a stopped server with
// no sandboxes should not have.
func (s *Server) Leaks() (leaks []string) {
	for name, pid := range s.Monitors() {
		leaks = append(leaks, fmt.Sprintf("process %d, of VM %s", pid, name))
	}
	for _, dir := range s.Cgroups() {
		leaks = append(leaks, "cgroup "+dir)
	}
	leaks = append(leaks, s.networkLeaks()...)
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if args, _ := p.CmdLine(); strings.Contains(strings.Join(args, " "), s.Dir) {
			leaks = append(leaks, fmt.Sprintf("process %d: %q", p.PID, args))
		}
		if mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", p.PID)); strings.Contains(string(mounts), filepath.Base(s.Dir)) {
			leaks = append(leaks, fmt.Sprintf("a mount that process %d sees", p.PID))
		}
	}
	_ = fs.WalkDir(os.DirFS(s.DataDir()), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && !lasting.MatchString(path) {
			leaks = append(leaks, "file "+path)
		} else if s, _ := snapshot.Read(filepath.Join(s.DataDir(), path)); s != nil && s.Parent != "" {
			leaks = append(leaks, "a base made from "+s.Parent)
		}
		return nil
	})
	return leaks
}

func (s *Server) networkLeaks() (leaks []string) {
	id, ok := strings.CutPrefix(s.cgroupName(), "mayfly-")
	if !ok {
		return nil
	}
	prefix := firewall.Firewall{ID: id}.Links()
	links, _ := netlink.LinkList()
	for _, link := range links {
		if strings.HasPrefix(link.Attrs().Name, prefix) {
			leaks = append(leaks, "network device "+link.Attrs().Name)
		}
	}
	tables, _ := new(nftables.Conn).ListTables()
	for _, table := range tables {
		if strings.Contains(table.Name, id) {
			leaks = append(leaks, "nftables table "+table.Name)
		}
	}
	return leaks
}

// Halt ends the daemon and its VMs, and removes their cgroups, as a reboot would.
func (s *Server) Halt() error {
	s.Kill()
	return s.sweep()
}

// sweep ends what a failed test left running.
func (s *Server) sweep() (err error) {
	dirs := s.Cgroups()
	for i := range dirs {
		dir := dirs[len(dirs)-1-i]
		err = errors.Join(err, cgroup.Group{CPU: dir, Memory: dir, PIDs: dir}.Remove())
	}
	return err
}

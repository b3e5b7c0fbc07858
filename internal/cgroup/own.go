//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

var controllers = []string{"cpu", "memory", "pids"}

// Own returns the calling process's cgroup.
func Own() (Group, error) {
	self, err := procfs.Self()
	if err != nil {
		return Group{}, err
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return Group{}, err
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return Group{}, err
	}
	return locate(memberships, mounts)
}

func locate(memberships []procfs.Cgroup, mounts []*procfs.MountInfo) (Group, error) {
	// find returns the process's directory in a controller's v1 hierarchy, or
	// for "" in the v2 hierarchy.
	find := func(controller string) string {
		for _, member := range memberships {
			if !slices.Contains(member.Controllers, controller) && (controller != "" || member.HierarchyID != 0) {
				continue
			}
			for _, mount := range mounts {
				_, has := mount.SuperOptions[controller]
				if (mount.FSType == "cgroup" && has) || (mount.FSType == "cgroup2" && controller == "") {
					if rel, err := filepath.Rel(mount.Root, member.Path); err == nil && filepath.IsLocal(rel) {
						return filepath.Join(mount.MountPoint, rel)
					}
				}
			}
		}
		return ""
	}
	v1 := Group{CPU: find("cpu"), Memory: find("memory"), PIDs: find("pids")}
	if !slices.Contains(v1.Dirs(), "") {
		return v1, nil
	}
	if dir := find(""); dir != "" && v1 == (Group{}) {
		return unified(dir), nil
	}
	return Group{}, errors.New("the cpu, memory and pids cgroup controllers are not all mounted; mount cgroup2 on /sys/fs/cgroup")
}

func unified(dir string) Group { return Group{V2: true, CPU: dir, Memory: dir, PIDs: dir} }

// delegate lets the children of a v2 group have limits. The kernel allows that
// only while the group itself has no process, so those it has move to a leaf.
func (g Group) delegate() error {
	enable := func() error { return write(g.PIDs, "cgroup.subtree_control", "+"+strings.Join(controllers, " +")) }
	available, err := os.ReadFile(filepath.Join(g.PIDs, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for _, name := range controllers {
		if !slices.Contains(strings.Fields(string(available)), name) {
			return fmt.Errorf("cgroup %s lacks the %s controller; enable it in its parent's cgroup.subtree_control", g.PIDs, name)
		}
	}
	if enable() == nil {
		return nil
	}
	return g.vacate(enable)
}

// vacate moves g's processes to its leaf until enable no longer finds g busy. One may fork
// while the others are being moved, and one that is exiting cannot be moved, only waited for.
func (g Group) vacate(enable func() error) error {
	leaf := g.Child(leafName)
	if err := leaf.Create(); err != nil {
		return err
	}
	for deadline := time.Now().Add(emptyWait); ; time.Sleep(emptyPoll) {
		text, _ := os.ReadFile(filepath.Join(g.PIDs, "cgroup.procs"))
		for pid := range strings.FieldsSeq(string(text)) {
			_ = write(leaf.PIDs, "cgroup.procs", pid)
		}
		err := enable()
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return fmt.Errorf("enable cgroup controllers: %w", err)
		}
	}
}

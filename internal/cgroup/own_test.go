//go:build linux

package cgroup

import (
	"errors"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func TestLocate(t *testing.T) {
	v1 := func(point string, controllers ...string) *procfs.MountInfo {
		mount := &procfs.MountInfo{FSType: "cgroup", Root: "/", MountPoint: point, SuperOptions: map[string]string{}}
		for _, name := range controllers {
			mount.SuperOptions[name] = ""
		}
		return mount
	}
	v2 := []*procfs.MountInfo{{FSType: "cgroup2", Root: "/outer", MountPoint: "/cg"}}
	members := []procfs.Cgroup{
		{Path: "/outer/me"},
		{HierarchyID: 1, Controllers: []string{"cpu", "cpuacct"}, Path: "/"},
		{HierarchyID: 2, Controllers: []string{"memory"}, Path: "/m"},
		{HierarchyID: 3, Controllers: []string{"pids"}, Path: "/p"},
	}
	hybrid := append([]*procfs.MountInfo{v1("/c", "cpu", "cpuacct"), v1("/mem", "memory"), v1("/pids", "pids")}, v2...)
	if got, err := locate(members, hybrid); err != nil || got != (Group{CPU: "/c", Memory: "/mem/m", PIDs: "/pids/p"}) {
		t.Errorf("hybrid: %+v, %v", got, err)
	}
	if got, err := locate(members[:1], v2); err != nil || got != unified("/cg/me") {
		t.Errorf("unified: %+v, %v", got, err)
	}
	if got, err := locate(members, hybrid[1:]); err == nil {
		t.Errorf("with no cpu controller: %+v", got)
	}
}

func TestVacateOutwaitsAnExitingProcess(t *testing.T) {
	g, gone := unified(t.TempDir()), time.Now().Add(200*time.Millisecond)
	err := g.vacate(func() error {
		if time.Now().Before(gone) {
			return unix.EBUSY
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	calls := 0
	if err := g.vacate(func() error { calls++; return unix.EINVAL }); !errors.Is(err, unix.EINVAL) || calls != 1 {
		t.Fatalf("a refusal gave %v after %d calls", err, calls)
	}
}

//go:build linux

// Command jailcheck takes a jailed process through a daemon's life: limits,
// adoption, and removal. The end-to-end suite runs it inside a sandbox, which has
// cgroup v2 whatever the host has.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/mayfly-vm/mayfly/internal/cgroup"
	"github.com/mayfly-vm/mayfly/internal/vmm/jail"
)

const record = "/tmp/jailcheck.json"

func main() {
	steps := map[string]func() error{"start": start, "adopt": adopt, "sleep": func() error { time.Sleep(time.Hour); return nil }} //nolint:unparam // a step returns an error
	if err := steps[os.Args[1]](); err != nil {
		fmt.Fprintln(os.Stderr, "jailcheck:", err)
		os.Exit(1)
	}
}

// start leaves a process running in a jail, and prints its cgroup.
func start() error {
	tree, err := cgroup.OpenTree("mayfly-check", record)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	group := tree.Child("vm")
	err = errors.Join(err, tree.LimitMemory(200<<20), group.Create(),
		group.LimitMemory(100<<20), group.LimitPIDs(50), group.LimitCPU(25), group.SetWeight(5))
	if err != nil {
		return err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	process, err := jail.Start(jail.Spec{
		Argv: []string{"/program", "sleep"}, Files: []*os.File{null, null, null}, UID: 0x7000_0000, Cgroup: group,
		Scratch: "/mnt", Binds: []jail.Bind{{Source: self, Target: "/program", Executable: true}},
	})
	if err != nil {
		return err
	}
	process.Detach()
	fmt.Println(filepath.Clean(group.PIDs))
	return tree.Close()
}

// adopt finds that process, ends it and removes the cgroups.
func adopt() error {
	tree, err := cgroup.OpenTree("mayfly-check", record)
	if err != nil {
		return err
	}
	group := tree.Child("vm")
	process, err := jail.Find(group)
	if err != nil {
		return err
	}
	limit, _ := group.InheritedMemoryLimit()
	fmt.Println(limit>>20, tree.MemoryInUse() > 0, group.SawOOMKill())
	process.Kill()
	return errors.Join(group.Remove(), tree.Close())
}

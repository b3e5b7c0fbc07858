//go:build linux

package cgroup

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// leafName holds the processes that would otherwise sit in a v2 parent.
const leafName = "mayfly-processes"

// Tree is the parent of one daemon's VMs.
type Tree struct {
	Group
	record  string
	release func() error
}

// OpenTree returns the tree with the given name. The file record remembers where
// it is, because VMs outlive the daemon and its successor may start elsewhere.
//
// Under systemd with cgroup v2 the tree is in a delegated scope of its own, which
// a restart of the daemon's unit spares. Elsewhere it is beneath the caller's cgroup.
func OpenTree(name, record string) (*Tree, error) {
	tree := &Tree{record: record, release: func() error { return nil }}
	if text, err := os.ReadFile(record); err == nil && json.Unmarshal(text, &tree.Group) == nil {
		if tree.inUse() {
			return tree, tree.hold()
		}
		if err := tree.remove(); err != nil {
			return nil, err
		}
	}
	parent, err := Own()
	if err != nil {
		return nil, err
	}
	if parent.V2 {
		if parent, err = tree.delegatedParent(name, parent); err != nil {
			return nil, errors.Join(err, tree.release())
		}
	}
	tree.Group = parent.Child(name)
	if err := tree.create(); err != nil {
		return nil, errors.Join(err, tree.release())
	}
	return tree, nil
}

func (t *Tree) create() error {
	text, err := json.Marshal(t.Group)
	if err != nil {
		return err
	}
	if err := fsutil.WriteFile(t.record, text); err != nil {
		return err
	}
	if err := t.Create(); err != nil || !t.V2 {
		return err
	}
	return t.delegate()
}

func underSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

func (t *Tree) delegatedParent(name string, own Group) (parent Group, err error) {
	parent = own
	if underSystemd() {
		// The process id keeps clear of a predecessor's scope that is still closing.
		unit := fmt.Sprintf("--unit=%s-%d", name, os.Getpid())
		if parent, err = t.startHolder("systemd-run", "--scope", "--quiet", "--collect", "--property=Delegate=yes", unit); err != nil {
			return parent, err
		}
	} else if filepath.Base(own.PIDs) == leafName {
		parent = unified(filepath.Dir(own.PIDs))
	}
	return parent, parent.delegate()
}

// hold keeps a predecessor's scope alive, which systemd would remove with its last VM.
func (t *Tree) hold() error {
	if !t.V2 || !underSystemd() {
		return nil
	}
	procs := filepath.Join(filepath.Dir(t.PIDs), leafName, "cgroup.procs")
	_, err := t.startHolder("sh", "-c", `echo $$ >"$0" && exec "$@"`, procs)
	return err
}

// startHolder runs, through wrapper, a process that does nothing until the daemon
// is gone, and returns its cgroup.
func (t *Tree) startHolder(wrapper ...string) (Group, error) {
	cmd := exec.Command(wrapper[0], append(wrapper[1:], "sh", "-c", "grep ^0:: /proc/self/cgroup && exec cat")...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return Group{}, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return Group{}, err
	}
	if err := cmd.Start(); err != nil {
		return Group{}, fmt.Errorf("make a systemd scope for the VMs: %w", err)
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		err = cmd.Wait()
		return Group{}, fmt.Errorf("make a systemd scope for the VMs: %w: %s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	t.release = func() error { return errors.Join(stdin.Close(), cmd.Wait()) }
	return unified(filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(strings.TrimSpace(line), "0::"))), nil
}

func (t *Tree) inUse() bool {
	for _, name := range t.Children() {
		if len(t.Child(name).Processes()) > 0 {
			return true
		}
	}
	return false
}

func (t *Tree) remove() (err error) {
	for _, name := range t.Children() {
		err = errors.Join(err, t.Child(name).Remove())
	}
	if err := errors.Join(err, t.Remove()); err != nil {
		return err
	}
	return os.Remove(t.record)
}

// Close removes the tree, unless VMs are left running in it.
func (t *Tree) Close() (err error) {
	if !t.inUse() {
		err = t.remove()
	}
	return errors.Join(err, t.release())
}

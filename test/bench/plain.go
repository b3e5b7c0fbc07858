//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/mayfly-vm/mayfly/internal/cgroup"
	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/vmm"
	"github.com/mayfly-vm/mayfly/internal/vmm/jail"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// plainVM is the baseline: a copy of a sandbox's guest, on Mayfly's QEMU in its
// jail, but with ordinary memory that a migration saves and loads whole. It is
// QEMU, on KVM, even where the sandboxes are Firecracker's.
type plainVM struct {
	dir     string
	jailed  jail.Spec
	cgroups *cgroup.Tree

	process *jail.Process
	monitor *qmp
	agent   *protocol.Client
}

var mappedMemory = regexp.MustCompile(`^memory-backend-file,(id=ram,size=\d+M),.*`)

// newPlainVM copies a new sandbox, on a server that is stopped before and after.
func newPlainVM(ctx context.Context, s *testbed.Server, shape string) (*plainVM, error) {
	flags := onQEMU("--pool-max", "0")
	if err := s.Start(flags...); err != nil {
		return nil, err
	}
	id, err := lightlyUsed(ctx, s, shape)
	if err != nil {
		return nil, err
	}
	pid, vmDir, err := s.MonitorOf(id)
	if err != nil {
		return nil, err
	}
	p := &plainVM{dir: filepath.Join(s.Dir, "plain-"+shape)}
	if err := errors.Join(p.describe(ctx, s, pid), s.Stop()); err != nil {
		return nil, err
	}
	original, err := dialQMP(ctx, filepath.Join(vmDir, "qmp.sock"))
	if err != nil {
		return nil, err
	}
	err = errors.Join(original.save(p.path("saved")), fsutil.Clone(p.path("disk"), filepath.Join(vmDir, "disk"), 0o666),
		original.call("cont", nil, nil), original.conn.Close(), s.Start(flags...))
	if err != nil {
		return nil, err
	}
	_, err = s.Client.Destroy(ctx, id)
	return p, errors.Join(err, s.Stop(), p.load(ctx))
}

func (p *plainVM) path(name string) string { return filepath.Join(p.dir, name) }

func (p *plainVM) describe(ctx context.Context, s *testbed.Server, pid int) error {
	images := host.ImageStore(s.DataDir(), dirs.Cache())
	tools, toolsErr := images.Tools(ctx, func(string) {})
	root, rootErr := images.Root(ctx, "base", func(string) {})
	argv, err := commandLine(pid)
	if err := errors.Join(err, toolsErr, rootErr, os.MkdirAll(p.path("jail"), 0o700)); err != nil {
		return err
	}
	if p.cgroups, err = cgroup.OpenTree(fmt.Sprint("mayfly-plain-", pid), p.path("cgroup.json")); err != nil {
		return err
	}
	p.jailed = jail.Spec{
		UID: 0x6fff_ffff, Cgroup: p.cgroups.Child("vm"), Scratch: p.path("jail"), MaxFileBytes: 1 << 40,
		Symlinks: map[string]string{"/lib": "usr/lib", "/lib64": "usr/lib/x86_64-linux-gnu"},
		Binds: []jail.Bind{
			{Source: filepath.Join(tools.QEMURoot(), "usr"), Target: "/usr", Executable: true},
			{Source: root.Path(), Target: "/drive0"},
			{Source: p.path("disk"), Target: "/drive1", Writable: true},
			{Source: tools.ModulesPath(), Target: "/drive2"},
		},
	}
	if _, err := os.Stat(fmt.Sprintf("/proc/%d/root%s", pid, vmm.KVMDevice)); err == nil {
		p.jailed.Devices = []string{vmm.KVMDevice}
	}
	for _, arg := range argv {
		p.jailed.Argv = append(p.jailed.Argv, mappedMemory.ReplaceAllString(arg, "memory-backend-ram,$1"))
	}
	return p.jailed.Cgroup.Create()
}

// load ends, as a resume does, with the call that sets the clock and reseeds.
func (p *plainVM) load(ctx context.Context) error {
	sockets, err := listenForQEMU(p.dir)
	if err != nil {
		return err
	}
	spec := p.jailed
	spec.Files = append([]*os.File{os.Stderr, os.Stderr, os.Stderr}, sockets...)
	p.process, err = jail.Start(spec)
	if err := errors.Join(err, closeAll(sockets)); err != nil {
		return err
	}
	if p.monitor, p.agent, err = dialQEMU(ctx, p.dir); err != nil {
		return err
	}
	if err := errors.Join(p.monitor.load(p.path("saved"), false), p.monitor.call("cont", nil, nil)); err != nil {
		return err
	}
	claim := &protocol.Claim{UnixNano: time.Now().UnixNano(), Entropy: make([]byte, 32)}
	_, err = p.agent.Call(ctx, protocol.Request{Op: protocol.OpClaim, Claim: claim}, protocol.Streams{})
	return err
}

// save ends, as a pause does, with the files synced and QEMU gone.
func (p *plainVM) save() error {
	defer p.kill()
	return p.monitor.save(p.path("saved"))
}

func (p *plainVM) kill() {
	p.process.Kill()
	p.agent.Close()
	_ = p.monitor.conn.Close()
}

func (p *plainVM) measure(ctx context.Context, into *cycleResult) error {
	if err := runIn(ctx, p.agent, "sh", "-c", "pkill sleep; "+lightUse); err != nil {
		return err
	}
	if err := errors.Join(os.Remove(p.path("saved")), into.save.add(p.save)); err != nil {
		return err
	}
	time.Sleep(quiet)
	return into.load.addNow(func() error { return p.load(ctx) })
}

func (p *plainVM) close() {
	p.kill()
	_, _ = p.jailed.Cgroup.Remove(), p.cgroups.Close()
}

//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

const (
	basePrefix  = "base-"
	bootTimeout = 5 * time.Minute
	// settleTime lets the kernel's work after boot finish once, not in every copy.
	settleTime = 5 * time.Second
)

var kernelArgs = strings.Join([]string{
	"quiet", "panic=-1", "pci=off", "audit=0", "cryptomgr.notests",
	"deferred_probe_timeout=0",
	// No periodic work: a host may have hundreds of idle guests.
	"nowatchdog", "sysctl.vm.stat_interval=120", "sysctl.vm.compaction_proactiveness=0",
	// Each page that a guest touches stops being shared with its snapshot.
	"transparent_hugepage=madvise", "init_on_alloc=0",
	// The boundary is the VM, so bookkeeping inside it buys nothing, and a restored
	// guest pays for every path that it takes for the first time.
	"psi=0", "lsm=landlock", "hardened_usercopy=off", "randomize_kstack_offset=off", "preempt=none", "noautogroup", "cgroup.memory=nosocket",
	"GODEBUG=asyncpreemptoff=1", // for the agent: the kernel passes it on
}, " ")

// buildBase opens a template's snapshot, first making whatever is missing.
func (h *Host) buildBase(ctx context.Context, spec Template, progress image.Progress) (_ *base, err error) {
	defer h.holdImage(spec.Image)()
	b, origin, err := h.gather(ctx, spec, progress)
	if err != nil {
		return nil, err
	}
	config, err := b.root.Config()
	if err != nil {
		return nil, err
	}
	// A disk is booted to get at its files, whatever has become of its programs.
	if spec.Saved == "" && spec.Runner == nil {
		b.start = cmp.Or(spec.Start, config.Start)
	}
	dir := h.path(snapshotsDir, basePrefix+digest(origin))
	if b.snapshot, err = snapshot.Open(dir); err == nil {
		return b, b.snapshot.Seal(ctx)
	}
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	shared := h.inCluster() && spec.Saved == ""
	if shared {
		if b.snapshot = (sharing{h}).takeBase(ctx, dir, filepath.Base(dir)); b.snapshot != nil {
			return b, nil
		}
	}

	release, err := acquire(ctx, h.boots)
	if err != nil {
		return nil, err
	}
	release = sync.OnceFunc(release)
	defer release()
	purpose := "to take its snapshot"
	if spec.Runner != nil {
		purpose = "to take a snapshot for the judge"
		if tool := spec.Runner.Version; len(tool) > 0 {
			purpose += ", with " + tool[0] + " ready"
		}
	}
	what := spec.Image
	if image.IsUsers(what) {
		what = "the image"
	}
	if spec.Saved != "" {
		what, purpose = "a saved disk", "which is done once"
	}
	progress(fmt.Sprintf("booting %s with %d vCPU and %d MiB, %s", what, spec.VCPUs, spec.MemMiB, purpose))
	timeout := bootTimeout
	if b.start != nil {
		timeout += b.start.Timeout()
	} else if spec.Runner != nil {
		timeout += api.MaxReadyTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no snapshot after %v", timeout))
	defer cancel()
	v, err := h.boot(ctx, spec, b, nil)
	if err != nil {
		return nil, fmt.Errorf("boot %s: %w", what, err)
	}
	defer h.discard(v)
	if err = v.group.LimitCPU(100 * spec.VCPUs); err == nil {
		err = prime(ctx, v, spec, config.Defaults)
	}
	if err == nil && b.start != nil {
		release() // it may take long
		progress("running the start command until it is ready")
		_, err = v.agent.Call(ctx, protocol.Request{Op: protocol.OpStart, Start: b.start}, protocol.Streams{Budget: timeout})
	}
	var equipped protocol.Reply
	if err == nil && spec.Runner != nil {
		release()
		equipped, err = v.agent.Call(ctx, protocol.Request{Op: protocol.OpEquip, Runner: spec.Runner}, protocol.Streams{Budget: timeout})
	}
	if err == nil {
		err = settle(ctx, v)
	}
	if fault, ok := errors.AsType[*protocol.Fault](err); ok && (b.start != nil || spec.Runner != nil || image.IsUsers(b.root.Name)) {
		return nil, api.Errorf(api.ReasonInvalid, "%.*s", maxFaultBytes, fault.Message)
	} else if err != nil {
		return nil, fmt.Errorf("prepare %s: %w", what, v.explain(err))
	}
	v.saving.Lock()
	defer v.saving.Unlock()
	b.snapshot, err = snapshot.Write(dir, origin, func(s *snapshot.Snapshot) error {
		s.ToolVersion = vmm.Quote(equipped.Version)
		if err := v.Save(ctx, s.Saved()); err != nil {
			return monitorError{err}
		}
		return os.Rename(v.disk(), s.Disk())
	})
	if err != nil {
		return nil, fmt.Errorf("snapshot %s: %w", what, err)
	}
	if err = b.snapshot.Seal(ctx); err == nil && shared {
		release()
		progress("sharing the snapshot with the other hosts")
		b.snapshot = sharing{h}.settleBase(ctx, b.snapshot)
	}
	return b, err
}

// gather returns a base that lacks only its snapshot, and what that would be made of.
func (h *Host) gather(ctx context.Context, spec Template, progress image.Progress) (b *base, origin snapshot.Origin, err error) {
	b = new(base)
	if spec.Saved != "" {
		_, b.root, err = h.openDisk(spec.Saved)
	} else {
		b.root, err = h.root(ctx, spec.Image, progress)
	}
	if err != nil {
		return nil, origin, err
	}
	if b.tools, err = h.images.Tools(ctx, progress); err != nil {
		return nil, origin, err
	}
	h.newestMonitor(b)
	origin = snapshot.Origin{
		VMM: b.driver.Info(), VMMVersion: b.install.Version, Program: h.program,
		Tools:  snapshot.Asset{Name: b.tools.Name, Digest: b.tools.Digest},
		Image:  snapshot.Asset{Name: b.root.Name, Digest: b.root.Digest},
		Kernel: b.tools.Kernel, KernelArgs: kernelArgs, Agent: h.agent.digest,
		VCPUs: spec.VCPUs, MemMiB: spec.MemMiB, DiskMiB: spec.DiskMiB, StartOf: spec.StartOf, Parent: spec.Saved,
	}
	if spec.Runner != nil {
		origin.Preload = digest(spec.Runner)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.version = origin.VMMVersion
	return b, origin, nil
}

// boot starts a VM from nothing, and waits for its agent. equip, if set, may add to it first.
func (h *Host) boot(ctx context.Context, spec Template, b *base, equip func(*vm, *vmm.Spec) error) (*vm, error) {
	return h.launch(ctx, spec, b, true, func(v *vm, monitor vmm.Standby, machine vmm.Spec) (vmm.VM, error) {
		source := vmm.BootSource{Kernel: b.tools.KernelPath(), Initramfs: filepath.Join(v.dir, "initramfs"), Args: kernelArgs}
		agent, err := h.agent.read()
		if err != nil {
			return nil, err
		}
		if err := errors.Join(b.tools.WriteInitramfs(source.Initramfs, agent), h.firstDisk(ctx, v.disk(), spec, b)); err != nil {
			return nil, err
		}
		if equip != nil {
			if err := equip(v, &machine); err != nil {
				return nil, err
			}
		}
		return monitor.Boot(ctx, machine, source)
	})
}

func (h *Host) firstDisk(ctx context.Context, path string, spec Template, b *base) error {
	if spec.Saved == "" {
		return b.tools.MakeDisk(ctx, path, spec.DiskMiB)
	}
	s, _, err := h.openDisk(spec.Saved)
	if err != nil {
		return err
	}
	return h.cloneDisk(path, s.Disk())
}

// TimeColdBoot boots a template as if it had no snapshot, and times that up to a
// first command's result. It is the baseline of the benchmark.
func (h *Host) TimeColdBoot(ctx context.Context, spec Template) (time.Duration, error) {
	b, _, err := h.gather(ctx, spec, func(string) {})
	if err != nil {
		return 0, err
	}
	began := time.Now()
	v, err := h.boot(ctx, spec, b, nil)
	if err != nil {
		return 0, err
	}
	defer h.discard(v)
	if err := v.claim(ctx, protocol.Claim{Hostname: "cold"}); err != nil {
		return 0, err
	}
	err = v.rehearse(ctx, "true")
	return time.Since(began), err
}

// prime brings a booted guest to the state that every copy starts in. Whatever
// is read now is in the page cache, which the copies share.
func prime(ctx context.Context, v *vm, spec Template, defaults protocol.Defaults) error {
	if err := v.claim(ctx, protocol.Claim{Hostname: "mayfly"}); err != nil {
		return err
	}
	if _, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpSetDefaults, Defaults: &defaults}, protocol.Streams{}); err != nil {
		return err
	}
	if spec.Runner == nil { // the judge's guests have no route at all
		if _, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpRaiseNIC}, protocol.Streams{}); err != nil {
			return err
		}
	}
	commands := [][]string{{"true"}}
	if spec.Saved != "" {
		commands = nil // on a user's disk, they might be anything
	} else if spec.Runner == nil {
		commands = append(commands, []string{"sh", "-c", "ls / | cat"}, []string{"bash", "-lc", "echo"}, []string{"python3", "-c", "import json, re"})
	}
	for _, argv := range commands {
		if err := v.rehearse(ctx, argv...); err != nil {
			return err
		}
	}
	return nil
}

// settle comes last before a snapshot.
func settle(ctx context.Context, v *vm) error {
	if _, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpSettle}, protocol.Streams{}); err != nil {
		return err
	}
	v.agent.Leave()
	select {
	case <-time.After(settleTime):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// rehearse runs a command for what it leaves in caches. An image need not have it.
func (v *vm) rehearse(ctx context.Context, argv ...string) error {
	_, err := v.run(ctx, io.Discard, argv...)
	return err
}

// run runs a short command of the host's own.
func (v *vm) run(ctx context.Context, stdout io.Writer, argv ...string) (protocol.Reply, error) {
	const timeout = 2 * time.Minute
	request := protocol.Request{Op: protocol.OpExec, Exec: &protocol.Exec{Argv: argv, TimeoutMS: timeout.Milliseconds()}}
	return v.agent.Call(ctx, request, protocol.Streams{Out: stdout, Stderr: io.Discard, Budget: 2 * timeout})
}

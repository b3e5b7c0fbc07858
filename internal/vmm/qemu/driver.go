//go:build linux

// Package qemu runs VMs on QEMU's microvm machine, in a jail.
package qemu

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/mayfly-vm/mayfly/internal/cgroup"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/vmm"
	"github.com/mayfly-vm/mayfly/internal/vmm/jail"
)

// Files in a VM's directory.
const (
	qmpSocket   = "qmp.sock"
	agentSocket = "agent.sock"
	memoryFile  = "memory"
	stateFile   = "state"
	consoleFile = "console"
	jailDir     = "jail"
)

// Accelerator is how QEMU runs a guest's code.
type Accelerator int

// The accelerators.
const (
	Emulation Accelerator = iota
	KVM
)

// Driver implements vmm.Driver. An install holds QEMU, its libraries and its
// firmware under usr, all of which is visible in the jail.
type Driver struct {
	accelerator Accelerator
	info        vmm.Info
}

// New returns a driver.
func New(accelerator Accelerator) (*Driver, error) {
	// The model matters even to emulation: a guest is told the host's clock rate.
	cpu, err := vmm.HostCPU()
	host := cpu.ModelName
	if accelerator == KVM {
		host, err = vmm.KVMHost()
	}
	devices := sha256.Sum256(fmt.Append(nil, accelerator.restoreArgs(vmm.Spec{Drives: []vmm.Drive{{}, {ReadOnly: true}}})))
	return &Driver{accelerator, vmm.Info{Name: "qemu", Machine: fmt.Sprintf("microvm-%x on %s", devices[:4], host), Emulated: accelerator == Emulation}}, err
}

// Info implements vmm.Driver.
func (d *Driver) Info() vmm.Info { return d.info }

// Prepare implements vmm.Driver. It starts nothing, since QEMU's command line
// describes the guest.
func (d *Driver) Prepare(_ context.Context, slot vmm.Slot) (vmm.Standby, error) {
	return standby{slot, d.accelerator}, os.Mkdir(filepath.Join(slot.Dir, jailDir), 0o700)
}

type standby struct {
	vmm.Slot
	accelerator Accelerator
}

func (standby) Check(context.Context) error { return nil }

func (standby) Kill() {}

// Boot gives the guest a shared file as its memory, so that saving it is a rename.
func (s standby) Boot(ctx context.Context, spec vmm.Spec, source vmm.BootSource) (vmm.VM, error) {
	memory, state := filepath.Join(s.Dir, memoryFile), filepath.Join(s.Dir, stateFile)
	err := errors.Join(os.WriteFile(memory, nil, 0o600), os.Truncate(memory, int64(spec.MemMiB)<<20), os.WriteFile(state, nil, 0o600))
	if err != nil {
		return nil, err
	}
	return s.launch(ctx, spec, s.accelerator.bootArgs(spec, source.Args), []jail.Bind{
		{Source: memory, Target: memoryPath, Writable: true},
		{Source: state, Target: statePath, Writable: true},
		{Source: source.Kernel, Target: kernelPath},
		{Source: source.Initramfs, Target: initrdPath},
	}, nil)
}

func (s standby) Restore(ctx context.Context, spec vmm.Spec, saved vmm.Saved) (vmm.VM, error) {
	binds := []jail.Bind{{Source: saved.Memory, Target: memoryPath}, {Source: saved.State, Target: statePath}}
	listsMemory, err := stateListsMemory(saved.State)
	if err != nil {
		return nil, err
	}
	return s.launch(ctx, spec, s.accelerator.restoreArgs(spec), binds, func(m *monitor) error {
		return m.migrate(ctx, "migrate-incoming", listsMemory)
	})
}

// launch starts QEMU, has load give it a guest if it has none, and runs it.
func (s standby) launch(ctx context.Context, spec vmm.Spec, argv []string, binds []jail.Bind, load func(*monitor) error) (vmm.VM, error) {
	// Stopped, so that no guest code runs before the jail's limits are all set.
	v, err := s.spawn(spec, slices.Concat(argv, s.accelerator.policyArgs(spec), []string{"-S"}), binds)
	if err != nil {
		return nil, fmt.Errorf("start QEMU: %w", err)
	}
	// Connected from the start, as it was at the save, the guest sees no change.
	if v.firstPipe, err = v.pipes.dial(ctx); err == nil {
		err = v.connect(ctx)
	}
	if err == nil && load != nil {
		err = load(v.monitor)
	}
	if err == nil {
		err = v.monitor.call(ctx, "cont", nil, nil)
	}
	go v.supervise()
	if err != nil {
		v.Kill()
		return nil, fmt.Errorf("start QEMU: %w%s", err, v.complaints.Last())
	}
	return v, nil
}

func (s standby) spawn(spec vmm.Spec, argv []string, binds []jail.Bind) (_ *vm, err error) {
	jailed := jail.Spec{
		Argv: argv, UID: s.UID, Cgroup: s.Cgroup, Scratch: filepath.Join(s.Dir, jailDir), MaxFileBytes: s.MaxFileBytes,
		Binds:    slices.Concat(binds, jail.Drives(spec.Drives), []jail.Bind{{Source: filepath.Join(s.Install.Dir, "usr"), Target: "/usr", Executable: true}}),
		Symlinks: map[string]string{"/lib": "usr/lib", "/lib64": "usr/lib/x86_64-linux-gnu"},
	}
	if s.accelerator == KVM {
		jailed.Devices = []string{vmm.KVMDevice}
	}
	if err := jailed.OwnWritable(); err != nil {
		return nil, err
	}
	v := newVM(s.Dir)
	if v.complaints, err = vmm.NewComplaints(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			v.complaints.Close()
		}
	}()
	jailed.Files = slices.Repeat([]*os.File{v.complaints.File}, 3)
	for _, name := range []string{qmpSocket, agentSocket} {
		socket, err := listen(filepath.Join(s.Dir, name))
		if err != nil {
			return nil, err
		}
		defer socket.Close()
		jailed.Files = append(jailed.Files, socket)
	}
	v.process, err = jail.Start(jailed)
	return v, err
}

// listen returns a listening socket for QEMU to inherit. Its path is outside the jail.
func listen(path string) (*os.File, error) {
	listener, err := fsutil.ListenUnix(path)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return listener.File()
}

// Adopt implements vmm.Driver, for either accelerator.
func (d *Driver) Adopt(ctx context.Context, dir string, group cgroup.Group) (vmm.VM, error) {
	_, err := os.Lstat(filepath.Join(dir, qmpSocket))
	if err != nil {
		return nil, vmm.ErrOtherDriver
	}
	v := newVM(dir)
	if v.process, err = jail.Find(group); err != nil {
		return nil, err
	}
	v.complaints = vmm.ComplaintsOf(v.process.PID)
	var state struct {
		Status string `json:"status"`
	}
	if err = v.connect(ctx); err == nil {
		err = v.monitor.call(ctx, "query-status", nil, &state)
	}
	switch {
	case err != nil, state.Status == "running":
	case state.Status == "paused", state.Status == "io-error":
		err = v.Continue(ctx)
	default:
		offer(v.monitor.shutdown, state.Status)
	}
	go v.supervise()
	if err != nil {
		v.Kill()
		return nil, err
	}
	return v, nil
}

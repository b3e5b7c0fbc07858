//go:build linux

// Package qemu runs VMs on QEMU's microvm machine, by emulation, in a jail.
package qemu

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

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

const (
	// stderrBytes is how much of QEMU's own complaints is kept.
	stderrBytes = 16 << 10
	// maxStateBytes is ample for the devices' state, which is some tens of kilobytes.
	maxStateBytes = 64 << 20
)

// Driver implements vmm.Driver. An install holds QEMU, its libraries and its
// firmware under usr.
type Driver struct{ info vmm.Info }

// New returns the driver.
func New() (*Driver, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	cpus, err := proc.CPUInfo()
	if err != nil || len(cpus) == 0 {
		return nil, errors.Join(errors.New("read the CPU's model"), err)
	}
	// The model matters even to emulation: a guest is told the host's clock rate.
	devices := sha256.Sum256(fmt.Append(nil, restoreArgs(vmm.Spec{Drives: []vmm.Drive{{}, {ReadOnly: true}}})))
	return &Driver{
		info: vmm.Info{Name: "qemu", Machine: fmt.Sprintf("microvm-%x on %s", devices[:4], cpus[0].ModelName), Emulated: true},
	}, nil
}

// Info implements vmm.Driver.
func (d *Driver) Info() vmm.Info { return d.info }

// Boot implements vmm.Driver. The guest's memory is a shared file, so that saving
// it is a rename.
func (d *Driver) Boot(ctx context.Context, spec vmm.Spec, source vmm.BootSource) (vmm.VM, error) {
	memory, state := filepath.Join(spec.Dir, memoryFile), filepath.Join(spec.Dir, stateFile)
	err := errors.Join(os.WriteFile(memory, nil, 0o600), os.Truncate(memory, int64(spec.MemMiB)<<20), os.WriteFile(state, nil, 0o600))
	if err != nil {
		return nil, err
	}
	return d.launch(ctx, spec, bootArgs(spec, source.Args), []jail.Bind{
		{Source: memory, Target: memoryPath, Writable: true},
		{Source: state, Target: statePath, Writable: true},
		{Source: source.Kernel, Target: kernelPath},
		{Source: source.Initramfs, Target: initrdPath},
	}, nil)
}

// Restore implements vmm.Driver.
func (d *Driver) Restore(ctx context.Context, spec vmm.Spec, saved vmm.Saved) (vmm.VM, error) {
	binds := []jail.Bind{{Source: saved.Memory, Target: memoryPath}, {Source: saved.State, Target: statePath}}
	listsMemory, err := stateListsMemory(saved.State)
	if err != nil {
		return nil, err
	}
	return d.launch(ctx, spec, restoreArgs(spec), binds, func(m *monitor) error {
		return m.migrate(ctx, "migrate-incoming", listsMemory)
	})
}

// launch starts QEMU, has load give it a guest if it has none, and runs it.
func (d *Driver) launch(ctx context.Context, spec vmm.Spec, argv []string, binds []jail.Bind, load func(*monitor) error) (vmm.VM, error) {
	// Stopped, so that no guest code runs before the jail's limits are all set.
	v, err := d.spawn(spec, slices.Concat(argv, policyArgs, []string{"-S"}), binds)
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
		return nil, fmt.Errorf("start QEMU: %w%s", err, v.lastComplaint())
	}
	return v, nil
}

func (d *Driver) spawn(spec vmm.Spec, argv []string, binds []jail.Bind) (_ *vm, err error) {
	jailed := jail.Spec{
		Argv: argv, UID: spec.UID, Cgroup: spec.Cgroup, Scratch: filepath.Join(spec.Dir, jailDir),
		Binds:        append(binds, jail.Bind{Source: filepath.Join(spec.Install.Dir, "usr"), Target: "/usr", Executable: true}),
		Symlinks:     map[string]string{"/lib": "usr/lib", "/lib64": "usr/lib/x86_64-linux-gnu"},
		MaxFileBytes: max(maxStateBytes, spec.MaxDriveBytes),
	}
	for i, drive := range spec.Drives {
		jailed.Binds = append(jailed.Binds, jail.Bind{Source: drive.Path, Target: drivePath(i), Writable: !drive.ReadOnly})
	}
	for _, bind := range jailed.Binds {
		if bind.Writable {
			info, err := os.Stat(bind.Source)
			if err := errors.Join(err, os.Chown(bind.Source, spec.UID, spec.UID)); err != nil {
				return nil, err
			}
			jailed.MaxFileBytes = max(jailed.MaxFileBytes, info.Size())
		}
	}
	if err := os.Mkdir(jailed.Scratch, 0o700); err != nil {
		return nil, err
	}
	v := newVM(spec.Dir)
	if v.stderr, err = boundedFile(stderrBytes); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = v.stderr.Close()
		}
	}()
	jailed.Files = []*os.File{v.stderr, v.stderr, v.stderr}
	for _, name := range []string{qmpSocket, agentSocket} {
		socket, err := listen(filepath.Join(spec.Dir, name))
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

// boundedFile returns a file in memory that cannot grow. Unlike a pipe, it needs
// no reader while the daemon is down.
func boundedFile(size int64) (*os.File, error) {
	fd, err := unix.MemfdCreate("stderr", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "stderr")
	if err = file.Truncate(size); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Adopt implements vmm.Driver.
func (d *Driver) Adopt(ctx context.Context, dir string, group cgroup.Group) (vmm.VM, error) {
	v := newVM(dir)
	var err error
	if v.process, err = jail.Find(group); err != nil {
		return nil, err
	}
	// Without it, only QEMU's complaints are lost.
	v.stderr, _ = os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", v.process.PID), os.O_RDONLY|unix.O_NONBLOCK, 0)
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

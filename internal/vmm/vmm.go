//go:build linux

// Package vmm is the interface between a host and a virtual machine monitor.
//
// It asks only for what both QEMU and Firecracker can do. Files have fixed names
// inside a jail and cannot be swapped; every device is there from boot; the host
// always dials the guest; and a VM's process outlives the one that started it.
package vmm

import (
	"context"
	"io"
	"net"

	"github.com/mayfly-vm/mayfly/internal/cgroup"
)

// Driver starts VMs on one monitor. The context of a call bounds that call, not
// the VM's life.
type Driver interface {
	Info() Info
	// Boot starts a kernel. It returns without waiting for the guest.
	Boot(ctx context.Context, spec Spec, source BootSource) (VM, error)
	// Restore runs a saved VM. It maps the memory file privately, so any number
	// of VMs can share it, and it must not change while one does. The drives
	// must be as they were at the save.
	Restore(ctx context.Context, spec Spec, saved Saved) (VM, error)
	// Adopt takes over the VM that an earlier daemon left running in dir and group.
	// One that it left stopped is continued.
	Adopt(ctx context.Context, dir string, group cgroup.Group) (VM, error)
}

// Info identifies a driver. A saved VM restores only where this and the
// monitor's version are the same.
type Info struct {
	Name string `json:"name"`
	// Machine covers the CPU and the devices that a guest sees.
	Machine  string `json:"machine"`
	Emulated bool   `json:"emulated"`
}

func (i Info) String() string {
	if i.Emulated {
		return i.Name + " emulating " + i.Machine
	}
	return i.Name + " running " + i.Machine
}

// Install is one version of a monitor on disk. All of Dir is visible in the jail.
type Install struct{ Dir, Version string }

// Spec describes a VM. Besides its drives it gets a console, a channel to the
// agent, and a NIC on a tap in a network namespace of its own.
type Spec struct {
	Install Install
	// Dir is the VM's own directory. The caller makes and removes it.
	Dir string
	// UID is the monitor's user and group. No other VM has it.
	UID int
	// Cgroup exists, and has its limits.
	Cgroup cgroup.Group
	VCPUs  int
	MemMiB int
	// Drives appear in the guest in this order, as vda, vdb and so on.
	Drives []Drive
	// MaxDriveBytes is as far as a drive may ever grow.
	MaxDriveBytes int64
}

// Logs is what a VM has said. The guest may have chosen every byte of it.
type Logs struct {
	// Console is the end of the guest's console.
	Console []byte
	// Monitor is the monitor's own complaints.
	Monitor []byte
}

// Drive is a raw disk image. A read-only one must be readable by all.
type Drive struct {
	Path     string
	ReadOnly bool
}

// BootSource is what a VM boots. The files must be readable by all.
type BootSource struct {
	Kernel    string // uncompressed ELF
	Initramfs string
	// Args is the kernel's command line, to which a driver adds its own needs.
	Args string
}

// Saved names the files of a saved VM.
type Saved struct {
	Memory string
	State  string
}

// VM is a running monitor.
type VM interface {
	// Dial opens a byte pipe to the agent. The last one must have been closed. A
	// new pipe may begin in the middle of what the last one carried.
	Dial(ctx context.Context) (net.Conn, error)
	// Save writes out a VM that was booted, with its drives flushed, and ends it.
	// The files must be on the filesystem of its directory.
	Save(ctx context.Context, to Saved) error
	// Stop halts the guest's CPUs, and leaves its drives' files complete.
	Stop(ctx context.Context) error
	// Capture returns the devices' state of a stopped VM that was restored, and
	// gives pages all the memory that has been written since. Laid over the memory
	// file that it maps, those make a Saved.
	Capture(ctx context.Context, pages io.WriterAt) (state []byte, err error)
	// Continue undoes Stop.
	Continue(ctx context.Context) error
	// Grow enlarges a writable drive, and tells the guest.
	Grow(ctx context.Context, drive int, size int64) error
	// Logs may be called after the VM has ended too.
	Logs() Logs
	// Meter starts measuring the VM's use of time.
	Meter() (*Meter, error)
	// Done is closed when the monitor has exited.
	Done() <-chan struct{}
	// Cause says why it did, once Done is closed.
	Cause() string
	// Kill ends the monitor and waits for it.
	Kill()
	// Detach lets go of the VM and leaves it running. Done is then never closed.
	Detach()
}

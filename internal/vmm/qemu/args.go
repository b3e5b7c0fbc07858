//go:build linux

package qemu

import (
	"fmt"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

// Paths inside the jail.
const (
	program    = "/usr/bin/qemu-system-x86_64"
	firmware   = "/usr/share/qemu"
	memoryPath = "/memory"
	statePath  = "/state"
	kernelPath = "/kernel"
	initrdPath = "/initramfs"
)

// Descriptors that QEMU inherits, after the standard three.
const (
	qmpFD = 3 + iota
	agentFD
	tapFD
)

const (
	consoleID = "console"
	// consoleBytes is the tail of the console that is kept, however much a guest prints.
	consoleBytes = 64 << 10
	vcpuThread   = "CPU 0/TCG"
	// guestMAC is the same in every VM, so that a copy is never readdressed.
	guestMAC = "02:6d:66:00:00:02"
)

func drivePath(i int) string { return fmt.Sprintf("/drive%d", i) }

// machineArgs is the command line that booting and restoring share. Changing it
// changes Info.Machine, so that older snapshots are not restored on it.
func machineArgs(spec vmm.Spec, memoryOptions string) []string {
	args := []string{
		program, "-nodefaults", "-no-user-config", "-display", "none", "-L", firmware,
		"-name", "mayfly,debug-threads=on",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		// Without the PIT and the PIC an idle guest costs next to nothing.
		"-machine", "microvm,rtc=on,acpi=on,pit=off,pic=off,ioapic2=off,memory-backend=ram",
		// SeaBIOS, the default, keeps its ACPI tables at the top of memory, where
		// QEMU then loads the initramfs. Some sizes of initramfs overwrite them.
		"-bios", "qboot.rom",
		"-accel", "tcg,tb-size=128", "-cpu", "max,la57=off", "-smp", fmt.Sprint(spec.VCPUs),
		"-m", fmt.Sprint(spec.MemMiB),
		"-object", fmt.Sprintf("memory-backend-file,id=ram,size=%dM,mem-path=%s,%s", spec.MemMiB, memoryPath, memoryOptions),
		// QEMU stays when the guest ends, so that its last words can be read.
		"-action", "reboot=shutdown,shutdown=pause",
		"-chardev", fmt.Sprintf("ringbuf,id=%s,size=%d", consoleID, consoleBytes), "-serial", "chardev:" + consoleID,
		"-chardev", fmt.Sprintf("socket,id=qmp,fd=%d,server=on,wait=off", qmpFD), "-mon", "qmp,mode=control",
		"-global", "virtio-mmio.force-legacy=false",
		"-chardev", fmt.Sprintf("socket,id=agent,fd=%d,server=on,wait=off", agentFD),
		"-device", "virtio-serial-device,max_ports=2",
		"-device", "virtserialport,chardev=agent,name=" + protocol.PortName,
		"-netdev", fmt.Sprintf("tap,id=net,fd=%d", tapFD),
		"-device", "virtio-net-device,netdev=net,mac=" + guestMAC,
	}
	for i, drive := range spec.Drives {
		options := "werror=report,discard=unmap"
		if drive.ReadOnly {
			options = "readonly=on"
		}
		args = append(args,
			"-drive", fmt.Sprintf("if=none,id=drive%d,format=raw,file=%s,file.locking=off,%s", i, drivePath(i), options),
			"-device", fmt.Sprintf("virtio-blk-device,drive=drive%d", i))
	}
	return args
}

// policyArgs are those that neither a guest nor its saved state depends on, so they
// are no part of Info.Machine. On a full host disk a guest waits, and tries again: a
// failed write would cost it data, and turn its filesystem read-only.
var policyArgs = []string{"-global", "virtio-blk-device.werror=enospc"}

func bootArgs(spec vmm.Spec, kernelArgs string) []string {
	// The guest's mitigations guard against flaws of a CPU that it does not run on.
	kernelArgs += fmt.Sprintf(" console=ttyS0 reboot=t mitigations=off tsc_early_khz=%d tsc=reliable no_timer_check", measureTSC())
	return append(machineArgs(spec, "share=on"), "-kernel", kernelPath, "-initrd", initrdPath, "-append", kernelArgs)
}

func restoreArgs(spec vmm.Spec) []string {
	return append(machineArgs(spec, "share=off,readonly=on,rom=off"), "-incoming", "defer")
}

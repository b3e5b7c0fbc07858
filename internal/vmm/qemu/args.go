//go:build linux

package qemu

import (
	"fmt"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/vmm"
	"github.com/mayfly-vm/mayfly/internal/vmm/jail"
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
	consoleID  = "console"
	vcpuThread = "CPU "
)

// machineArgs is the command line that booting and restoring share. Changing it
// changes Info.Machine, so that older snapshots are not restored on it.
func (a Accelerator) machineArgs(spec vmm.Spec, memoryOptions string) []string {
	accelerator, cpu := "tcg,tb-size=128", "max,la57=off"
	if a == KVM {
		// Nested virtualisation is much of KVM's surface for attack.
		// With the IOAPIC in QEMU, KVM tells it of an interrupt's end only when the CPU next
		// runs. A capture in between loses that, and the device never interrupts again.
		accelerator, cpu = "kvm,kernel-irqchip=on", "host,vmx=off,svm=off,pmu=off"
	}
	args := []string{
		program, "-nodefaults", "-no-user-config", "-display", "none", "-L", firmware,
		"-name", "mayfly,debug-threads=on",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		// Without the PIT and the PIC an idle guest costs next to nothing.
		"-machine", "microvm,rtc=on,acpi=on,pit=off,pic=off,ioapic2=off,memory-backend=ram",
		// SeaBIOS, the default, keeps its ACPI tables at the top of memory, where
		// QEMU then loads the initramfs. Some sizes of initramfs overwrite them.
		"-bios", "qboot.rom",
		"-accel", accelerator, "-cpu", cpu, "-smp", fmt.Sprint(spec.VCPUs),
		"-m", fmt.Sprint(spec.MemMiB),
		"-object", fmt.Sprintf("memory-backend-file,id=ram,size=%dM,mem-path=%s,%s", spec.MemMiB, memoryPath, memoryOptions),
		// QEMU stays when the guest ends, so that its last words can be read.
		"-action", "reboot=shutdown,shutdown=pause",
		"-chardev", fmt.Sprintf("ringbuf,id=%s,size=%d", consoleID, vmm.ConsoleBytes), "-serial", "chardev:" + consoleID,
		"-chardev", fmt.Sprintf("socket,id=qmp,fd=%d,server=on,wait=off", qmpFD), "-mon", "qmp,mode=control",
		"-global", "virtio-mmio.force-legacy=false",
		"-chardev", fmt.Sprintf("socket,id=agent,fd=%d,server=on,wait=off", agentFD),
		"-device", "virtio-serial-device,max_ports=2",
		"-device", "virtserialport,chardev=agent,name=" + protocol.PortName,
		"-netdev", fmt.Sprintf("tap,id=net,fd=%d", tapFD),
		"-device", "virtio-net-device,netdev=net,mac=" + protocol.GuestMAC,
	}
	for i, drive := range spec.Drives {
		options := "werror=report,discard=unmap"
		if drive.ReadOnly {
			options = "readonly=on"
		}
		args = append(args,
			"-drive", fmt.Sprintf("if=none,id=drive%d,format=raw,file=%s,file.locking=off,%s", i, jail.DrivePath(i), options),
			"-device", fmt.Sprintf("virtio-blk-device,drive=drive%d", i))
	}
	return args
}

// policyArgs are those that no saved state depends on, so they are no part of Info.Machine.
func (a Accelerator) policyArgs(spec vmm.Spec) []string {
	// On a full host disk a guest waits, and tries again: a failed write would cost
	// it data, and turn its filesystem read-only.
	args := []string{"-global", "virtio-blk-device.werror=enospc"}
	if a == Emulation {
		// Told that string instructions are fast, Linux and libc copy by those, which QEMU does a byte at a
		// time. They work either way, so a guest that was told otherwise before its snapshot goes on as it was.
		for _, feature := range []string{"erms", "fsrm", "fsrs", "fsrc", "fzrm"} {
			args = append(args, "-global", "max-x86_64-cpu."+feature+"=off")
		}
	}
	for i, drive := range spec.Drives {
		if !drive.ReadOnly {
			// A second's worth may come in a burst, as on Firecracker.
			for name, rate := range map[string]int64{"bps": drive.Rate.Bytes, "iops": drive.Rate.Operations} {
				option := fmt.Sprintf("drive.drive%d.throttling.%s-total", i, name)
				args = append(args, "-set", fmt.Sprint(option, "=", rate), "-set", fmt.Sprint(option, "-max=", rate))
			}
		}
	}
	return args
}

// EmulationKernelArgs is what an emulated Linux needs on this machine.
func EmulationKernelArgs() string {
	// The guest's mitigations guard against flaws of a CPU that it does not run on.
	return fmt.Sprintf("mitigations=off tsc_early_khz=%d tsc=reliable no_timer_check", measureTSC())
}

func (a Accelerator) bootArgs(spec vmm.Spec, kernelArgs string) []string {
	kernelArgs += " console=ttyS0 reboot=t "
	if a == KVM {
		kernelArgs += vmm.KVMKernelArgs
	} else {
		kernelArgs += EmulationKernelArgs()
	}
	return append(a.machineArgs(spec, "share=on"), "-kernel", kernelPath, "-initrd", initrdPath, "-append", kernelArgs)
}

func (a Accelerator) restoreArgs(spec vmm.Spec) []string {
	return append(a.machineArgs(spec, "share=off,readonly=on,rom=off"), "-incoming", "defer")
}

//go:build linux

package operator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/procfs"

	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/vmm"
	"github.com/mayfly-vm/mayfly/internal/vmm/qemu"
)

// choice is the monitor that a host will use.
type choice struct {
	driver  vmm.Driver
	install func(*image.Tools) vmm.Install
	// why says which it is and for what reason.
	why string
}

func chooseDriver(name string) (choice, error) {
	switch name {
	case "auto", "qemu":
	case "firecracker":
		return choice{}, errors.New("this version of Mayfly has no Firecracker driver; use --vmm qemu")
	default:
		return choice{}, fmt.Errorf("unknown --vmm %q; use auto or qemu", name)
	}
	driver, err := qemu.New()
	why := "QEMU, emulating, because this CPU offers no hardware virtualisation (vmx or svm)"
	if hasVirtualisation() {
		why = "QEMU, emulating, because this version of Mayfly does not use KVM"
	}
	return choice{driver: driver, why: why, install: func(tools *image.Tools) vmm.Install {
		return vmm.Install{Dir: tools.QEMURoot(), Version: tools.QEMU}
	}}, err
}

func hasVirtualisation() bool {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	cpus, _ := proc.CPUInfo()
	return len(cpus) > 0 && (slices.Contains(cpus[0].Flags, "vmx") || slices.Contains(cpus[0].Flags, "svm"))
}

//go:build linux

package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/vmm"
	"github.com/mayfly-vm/mayfly/internal/vmm/firecracker"
	"github.com/mayfly-vm/mayfly/internal/vmm/jail"
	"github.com/mayfly-vm/mayfly/internal/vmm/qemu"
)

// The values of --vmm.
const (
	vmmAuto        = "auto"
	vmmFirecracker = "firecracker"
	vmmQEMU        = "qemu"
	vmmEmulate     = "emulate"
)

// vmmVariable sets the default of --vmm, and so reaches a daemon that is started on demand.
const vmmVariable = "MAYFLY_VMM"

const emulationCosts = "guests compute many times slower, and only the jail keeps them from the host"

func defaultVMM() string {
	if name := os.Getenv(vmmVariable); name != "" {
		return name
	}
	return vmmAuto
}

func addVMMFlag(flags *pflag.FlagSet, name *string) {
	flags.StringVar(name, "vmm", defaultVMM(), "virtual machine `monitor`: auto, firecracker, qemu (on KVM if it can) or emulate ($"+vmmVariable+")")
}

func checkVMM(name string) error {
	if !slices.Contains([]string{vmmAuto, vmmFirecracker, vmmQEMU, vmmEmulate}, name) {
		return fmt.Errorf("unknown --vmm or %s %.40q; use auto, firecracker, qemu or emulate", vmmVariable, name)
	}
	return nil
}

// Choice is the monitors that a host will use.
type Choice struct {
	host.Monitors
	// Why says which runs new VMs, and for what reason.
	Why string
	// fellBack says that they are emulated although nobody asked for that.
	fellBack bool
}

// offer is what a machine has. Each error says why it lacks something.
type offer struct {
	kvm error
	// firecracker is called only where it matters.
	firecracker func() (*image.Program, error)
}

// ChooseMonitors looks at this machine. name is a value of --vmm.
func ChooseMonitors(ctx context.Context, name, dataDir, cacheDir string) (Choice, error) {
	return choose(name, offer{vmm.CheckKVM(), func() (*image.Program, error) {
		program, err := host.ImageStore(dataDir, cacheDir).Firecracker(ctx)
		if errors.Is(err, image.ErrNoFirecracker) {
			return nil, errors.New("Firecracker is not installed (`mayfly setup` installs it)") //nolint:staticcheck // a name
		}
		if err != nil {
			return nil, fmt.Errorf("%w (`mayfly setup` installs another)", err)
		}
		if err := jail.CheckJailer(); err != nil && os.Geteuid() == 0 {
			return nil, err
		}
		if !fsutil.HasExactHoles(nearest(dataDir)) {
			return nil, errors.New("the data directory's filesystem does not tell holes from data page by page, as Firecracker's snapshots need (ext4 and XFS do)")
		}
		return program, nil
	}})
}

func choose(name string, has offer) (c Choice, _ error) {
	fire, fireErr := firecracker.New()
	kvm, kvmErr := qemu.New(qemu.KVM)
	emulator, emulatorErr := qemu.New(qemu.Emulation)
	if err := errors.Join(checkVMM(name), fireErr, kvmErr, emulatorErr); err != nil {
		return c, err
	}
	lack := has.kvm
	if lack == nil && (name == vmmAuto || name == vmmFirecracker) {
		c.Program, lack = has.firecracker()
	}
	switch {
	case name == vmmFirecracker && lack != nil:
		return c, fmt.Errorf("--vmm firecracker cannot be used, because %w; --vmm auto would fall back to QEMU", lack)
	case name == vmmEmulate:
		c.Drivers, c.Why = []vmm.Driver{emulator}, "QEMU, emulating, because of --vmm emulate"
	case has.kvm != nil:
		c.Drivers, c.Why, c.fellBack = []vmm.Driver{emulator}, fmt.Sprintf("QEMU, emulating, because %v: %s", has.kvm, emulationCosts), true
	case name == vmmQEMU:
		c.Drivers, c.Why = []vmm.Driver{kvm, emulator}, "QEMU on KVM, because of --vmm qemu"
	case lack != nil:
		c.Drivers, c.Why = []vmm.Driver{kvm, emulator}, fmt.Sprint("QEMU on KVM, because ", lack)
	default:
		c.Drivers, c.Why = []vmm.Driver{fire}, fmt.Sprintf("Firecracker %s from %s, because this machine has KVM", c.Program.Version, c.Program.Dir)
		if name == vmmAuto {
			c.Drivers = append(c.Drivers, kvm, emulator)
		}
	}
	if c.BarredBecause = "the server's --vmm rules out that monitor"; lack != nil && name != vmmEmulate {
		c.BarredBecause = lack.Error()
	}
	c.Barred = slices.DeleteFunc([]vmm.Driver{fire, kvm, emulator}, func(d vmm.Driver) bool { return slices.Contains(c.Drivers, d) })
	return c, nil
}

// noteFallback tells the user of a daemon that was started on demand, whose log
// nobody reads, that it emulates. It does so once for a data directory, and again
// only if that has had KVM since.
func noteFallback(ctx context.Context, p places) {
	mark := filepath.Join(p.data, emulatingFile)
	c, err := ChooseMonitors(ctx, defaultVMM(), p.data, p.cache)
	if err != nil || !c.fellBack {
		_ = os.Remove(mark)
	} else if file, err := os.OpenFile(mark, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
		fmt.Fprintf(os.Stderr, "mayfly: VMs run on %s. This is said once; `mayfly doctor` repeats it.\n", c.Why)
	}
}

//go:build linux

package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/version"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

const maxDiskRate = 10_000_000

// defaultCapacity suits a machine that is mostly Mayfly's.
var defaultCapacity = host.Capacity{HeadroomMiB: 512, Overcommit: 10, MinFreeDiskMiB: 1024}

// machineOptions say how a machine runs VMs, whether for its own server or for a cluster.
type machineOptions struct {
	places
	vmm                 string
	poolMin, poolMax    int
	diskMiBps, diskIOPS int64
	capacity            host.Capacity
	network             networkOptions
	building            buildOptions

	monitors Choice // set by check
}

// flags returns those that mean nothing to a server that runs no VMs.
func (o *machineOptions) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("machine", pflag.ContinueOnError)
	addVMMFlag(flags, &o.vmm)
	flags.Int64Var(&o.diskMiBps, "disk-mib-per-second", 400, "most `MiB` a second that each sandbox may read and write on its disk; 0 for no limit")
	flags.Int64Var(&o.diskIOPS, "disk-iops", 20_000, "most requests a second that each sandbox may make of its disk; 0 for no limit")
	flags.IntVar(&o.poolMin, "pool-min", 2, "warm VMs to keep for the default image and shape")
	flags.IntVar(&o.poolMax, "pool-max", 16, "most warm VMs in all; 0 turns the pool off")
	flags.IntVar(&o.capacity.MaxSandboxes, "max-sandboxes", 0, "most sandboxes at once (default: as many as fit)")
	flags.IntVar(&o.capacity.HeadroomMiB, "memory-headroom-mib", defaultCapacity.HeadroomMiB, "`MiB` of the host's memory that VMs may not use")
	flags.Float64Var(&o.capacity.Overcommit, "overcommit", defaultCapacity.Overcommit, "how many times the host's memory the shapes may add up to")
	flags.IntVar(&o.capacity.MinFreeDiskMiB, "min-free-disk-mib", defaultCapacity.MinFreeDiskMiB, "refuse new sandboxes when the disk has less than this many `MiB` free")
	o.building.addFlags(flags)
	return flags
}

func (o *machineOptions) checkValues() error {
	if min(o.poolMin, o.poolMax, o.capacity.MaxSandboxes, o.capacity.HeadroomMiB, o.capacity.MinFreeDiskMiB) < 0 {
		return errNegative
	}
	if !(o.capacity.Overcommit > 0 && o.capacity.Overcommit <= 1000) {
		return errors.New("--overcommit must be above 0, and at most 1000")
	}
	if min(o.diskMiBps, o.diskIOPS) < 0 || max(o.diskMiBps, o.diskIOPS) > maxDiskRate {
		return fmt.Errorf("--disk-mib-per-second and --disk-iops must be from 0 to %d", maxDiskRate)
	}
	if o.data == "" || o.cache == "" {
		return errors.New("--data-dir and --cache-dir cannot be empty")
	}
	return cmp.Or(checkVMM(o.vmm), keepDescriptors(), o.resolve(), o.building.check())
}

var errNegative = errors.New("counts, sizes and durations cannot be negative; see --help")

// checkMachine follows checkValues, and chooses the monitors.
func (o *machineOptions) checkMachine(ctx context.Context) (err error) {
	if err = preflight(o.places); err == nil {
		o.monitors, err = ChooseMonitors(ctx, o.vmm, o.data, o.cache)
	}
	return err
}

func (o *machineOptions) announce(ctx context.Context, log *slog.Logger) {
	level := slog.LevelInfo
	if o.monitors.fellBack {
		level = slog.LevelWarn
	}
	log.Log(ctx, level, "mayfly "+version.Version+" runs VMs on "+o.monitors.Why, "data", o.data, "cache", o.cache)
}

func (o *machineOptions) openHost(ctx context.Context, b *bucket.Bucket, log *slog.Logger) (*host.Host, error) {
	agent, err := findAgent()
	if err != nil {
		return nil, err
	}
	return host.Open(ctx, host.Config{
		DataDir: o.data, CacheDir: o.cache, Agent: agent, Monitors: o.monitors.Monitors, DiskRate: vmm.Rate{Bytes: o.diskMiBps << 20, Operations: o.diskIOPS},
		Network: o.network.config, NoNetwork: o.network.off, Building: o.building.Building, Bucket: b,
		Default: control.DefaultTemplate(), PoolMin: o.poolMin, PoolMax: o.poolMax, Capacity: o.capacity, Log: log,
	})
}

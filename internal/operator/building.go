//go:build linux

package operator

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/host"
)

const minBuildDiskMiB = 64

type buildOptions struct {
	host.Building
	shape string
}

func (o *buildOptions) addParallelFlag(flags *pflag.FlagSet, usage string) {
	flags.IntVar(&o.Parallel, "max-builds", 2, usage)
}

func (o *buildOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.shape, "build-shape", "s-2vcpu-4gb", "`shape` of the VMs that build and unpack images")
	flags.IntVar(&o.DiskMiB, "build-disk-mib", 30720, "most `MiB` that a build's layers, its context, or an unpacked image may take")
	flags.IntVar(&o.CacheMiB, "image-cache-mib", 51200, "evict pulled images and cached layers while users' images take more than this many `MiB`")
}

func (o *buildOptions) check() error {
	size, err := control.FindShape(o.shape)
	switch o.VCPUs, o.MemMiB = size.VCPU, size.MemMiB; {
	case err != nil:
		return fmt.Errorf("--build-shape: %w", err)
	case o.DiskMiB < minBuildDiskMiB || o.DiskMiB > api.MaxDiskMiB:
		return fmt.Errorf("--build-disk-mib must be from %d to %d", minBuildDiskMiB, api.MaxDiskMiB)
	case o.Parallel < 1 || o.Parallel > api.MaxQueuedBuilds:
		return fmt.Errorf("--max-builds must be from 1 to %d", api.MaxQueuedBuilds)
	case o.CacheMiB < 0 || o.CacheMiB > 1<<30:
		return errors.New("--image-cache-mib must be from 0 to 1 PiB")
	}
	return nil
}

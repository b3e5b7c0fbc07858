//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/image/builder"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

// Building sizes the VMs that images are made in, and the cache of those.
type Building struct {
	VCPUs, MemMiB int
	// DiskMiB is the size of each of a builder's writable drives.
	DiskMiB int
	// Parallel is how many images are converted at once.
	Parallel int
	// CacheMiB is the budget for users' images, their base snapshots and cached layers.
	CacheMiB int
}

// Files in a builder's directory.
const (
	outputFile  = "output"
	layersFile  = "layers"
	basesFile   = "bases"
	stackedFile = "stacked"
)

// workshop is a builder VM, which makes one image. It is booted, and not restored, since
// its drives differ each time.
type workshop struct {
	builder.Builder
	host *Host
	vm   *vm
	// close ends it, and removes its files.
	close func()
}

// openWorkshop boots a builder, once there is room for it. With a policy it has a network.
// drives, if set, returns those that follow the output.
func (h *Host) openWorkshop(ctx context.Context, policy *Policy, log func(string), drives func(*vm, *image.Tools) ([]vmm.Drive, error)) (*workshop, error) {
	spec := Template{Image: image.Builder, VCPUs: h.Building.VCPUs, MemMiB: h.Building.MemMiB, DiskMiB: h.Building.DiskMiB}
	if h.fits(spec) != nil {
		return nil, api.Errorf(api.ReasonInternal, "a builder needs %d MiB of memory, which is more than this host can give; lower the server's --build-shape", spec.MemMiB)
	}
	b, err := h.builderBase(ctx, spec, log)
	if err != nil {
		return nil, err
	}
	size := int64(spec.DiskMiB) << 20
	equip := func(v *vm, machine *vmm.Spec) (err error) {
		var more []vmm.Drive
		if v.wired = policy != nil; drives != nil {
			more, err = drives(v, b.tools)
		}
		machine.Drives = append(append(machine.Drives, vmm.Drive{Path: v.path(outputFile), Rate: h.DiskRate}), more...)
		return cmp.Or(err, os.WriteFile(v.path(outputFile), nil, 0o600), os.Truncate(v.path(outputFile), size))
	}
	log("booting a builder")
	v, err := h.bootWhenRoom(ctx, spec, b, equip, log)
	if err != nil {
		return nil, err
	}
	v.saving.Lock() // so that its files outlast its monitor
	w := &workshop{Builder: builder.Builder{VM: v.agent, DiskBytes: size, Log: log}, host: h, vm: v, close: func() {
		v.saving.Unlock()
		h.discard(v)
	}}
	err = cmp.Or(v.group.LimitCPU(100*spec.VCPUs), v.claim(ctx, protocol.Claim{Hostname: image.Builder}))
	if err == nil && v.port != nil {
		if err = h.configure(v, *policy); err == nil {
			_, err = v.agent.Call(ctx, protocol.Request{Op: protocol.OpRaiseNIC}, protocol.Streams{})
		}
	}
	if err != nil {
		defer w.close()
		return nil, w.explain(ctx, err)
	}
	return w, nil
}

// builderBase lets the first build of the builder's image go on if its caller leaves.
func (h *Host) builderBase(ctx context.Context, spec Template, log func(string)) (*base, error) {
	var mu sync.Mutex // log is not to be called after the return
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		log = func(string) {}
	}()
	return outlasting(ctx, h, func() (*base, error) {
		b, _, err := h.gather(h.ctx, spec, func(step string) {
			mu.Lock()
			defer mu.Unlock()
			log(step)
		})
		return b, err
	})
}

func (h *Host) bootWhenRoom(ctx context.Context, spec Template, b *base, equip func(*vm, *vmm.Spec) error, log func(string)) (*vm, error) {
	for waited := false; ; waited = true {
		bounded, cancel := context.WithTimeoutCause(ctx, bootTimeout, fmt.Errorf("the builder has not booted after %v", bootTimeout))
		v, err := h.boot(bounded, spec, b, equip)
		if cancel(); api.ReasonOf(err) != api.ReasonNoCapacity || errors.Is(err, errClosed) {
			return v, hostError(err)
		}
		if !waited {
			log("waiting for memory: " + err.Error())
		}
		select {
		case <-time.After(poolTick):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// explain words the failure of a builder that has died.
func (w *workshop) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !errors.Is(err, protocol.ErrUnreachable) {
		return hostError(err)
	}
	cause, dead := w.vm.death()
	if !dead {
		return api.Errorf(api.ReasonGuestUnreachable, "the builder does not answer: %v", err)
	}
	w.host.mu.Lock()
	defer w.host.mu.Unlock()
	return api.Errorf(api.ReasonGuestUnreachable, "the builder has failed: %s", cmp.Or(w.vm.condemned, cause))
}

// keep adds the output to the images. The monitor goes first, so that nothing can write to that later.
func (w *workshop) keep(ctx context.Context, name string, size int64, config []byte) error {
	w.vm.Kill()
	if err := os.Truncate(w.vm.path(outputFile), size); err != nil {
		return err
	}
	return hostError(w.host.images.Add(ctx, name, w.vm.path(outputFile), config))
}

//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/procfs"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	// startCost is set aside for each VM whose memory cannot be measured yet.
	startCost = 96 << 20
	// evictWait bounds the wait for a warming VM to become one that can be evicted.
	evictWait = 10 * time.Second
)

// Capacity says how full a host may get.
type Capacity struct {
	// MaxSandboxes is unlimited if zero.
	MaxSandboxes int
	// HeadroomMiB of memory are kept from the VMs.
	HeadroomMiB int
	// Overcommit is how many times the host's memory the VMs' sizes may add up
	// to. A guest costs only the pages that it has written.
	Overcommit float64
	// MinFreeDiskMiB must be free in the data directory for a sandbox to start.
	MinFreeDiskMiB int
}

func readMeminfo() (total, available int64, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, 0, err
	}
	info, err := proc.Meminfo()
	if err != nil || info.MemTotalBytes == nil || info.MemAvailableBytes == nil {
		return 0, 0, errors.Join(errors.New("read /proc/meminfo"), err)
	}
	return int64(*info.MemTotalBytes), int64(*info.MemAvailableBytes), nil
}

func (h *Host) headroom() int64 { return int64(h.Capacity.HeadroomMiB) << 20 }

// limitMemory caps all VMs together, so that guests that grow after their
// admission cannot take the headroom.
func (h *Host) limitMemory() (err error) {
	if h.memoryBytes, _, err = readMeminfo(); err != nil {
		return err
	}
	if limit, ok := h.cgroups.InheritedMemoryLimit(); ok {
		h.memoryBytes = min(h.memoryBytes, limit)
	}
	if h.memoryBytes-h.headroom() < startCost {
		return fmt.Errorf("this host has %d MiB of memory, which leaves none for VMs; lower --memory-headroom-mib from %d",
			h.memoryBytes>>20, h.Capacity.HeadroomMiB)
	}
	return h.cgroups.LimitMemory(h.memoryBytes - h.headroom())
}

func (h *Host) commitLimitMiB() int { return int(float64(h.memoryBytes>>20) * h.Capacity.Overcommit) }

// fits refuses a template that even an empty host could not run.
func (h *Host) fits(spec Template) error {
	if limit := h.commitLimitMiB(); spec.MemMiB > limit {
		return api.Errorf(api.ReasonNoCapacity, "no capacity: the shape has %d MiB of memory and this host can give %d; choose a smaller shape", spec.MemMiB, limit)
	}
	return nil
}

// CheckRoom refuses at once what would be refused later: more sandboxes of a size
// than could fit, or anything that takes disk when that is short.
func (h *Host) CheckRoom(_ context.Context, count, memMiB int) error {
	if err := h.checkDisk(); err != nil || count == 0 {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	committed := 0
	for _, v := range h.sandboxes {
		if v != nil {
			committed += v.MemMiB
		}
	}
	if limit := h.Capacity.MaxSandboxes; limit > 0 && len(h.sandboxes)+count > limit {
		return api.Errorf(api.ReasonNoCapacity, "no capacity: %d more sandboxes would pass this host's limit of %d; ask for fewer, destroy some, or raise --max-sandboxes", count, limit)
	}
	if fit := (h.commitLimitMiB() - committed) / memMiB; count > fit {
		return api.Errorf(api.ReasonNoCapacity, "no capacity: this host has room for %d more sandboxes of %d MiB, not %d; ask for fewer, destroy some, or raise --overcommit", max(fit, 0), memMiB, count)
	}
	return nil
}

// reserve counts a sandbox in before it has a VM. One that is about to replace its
// VM is counted already.
func (h *Host) reserve(ref Ref) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, ok := h.sandboxes[ref]; ok {
		return api.Errorf(api.ReasonConflict, "sandbox %s already has a VM", ref.ID)
	}
	_, replacing := h.sandboxes[Ref{ref.ID, ref.Generation - 1}]
	if limit := h.Capacity.MaxSandboxes; limit > 0 && len(h.sandboxes) >= limit && !replacing {
		return api.Errorf(api.ReasonNoCapacity, "no capacity: this host is at its limit of %d sandboxes; destroy one, or raise --max-sandboxes", limit)
	}
	h.sandboxes[ref] = nil
	return nil
}

func (h *Host) unreserve(ref Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.sandboxes, ref)
}

// admit counts v in, if there is room. For an urgent VM, pooled ones make way.
func (h *Host) admit(v *vm, urgent bool) error {
	if err := h.checkDisk(); err != nil {
		return err
	}
	for deadline := time.Now().Add(evictWait); ; {
		_, available, err := readMeminfo()
		if err != nil {
			return err
		}
		available = min(available, h.memoryBytes-h.cgroups.MemoryInUse())

		h.mu.Lock()
		if err = h.room(v.MemMiB, available); err == nil {
			v.UID, v.starting = h.allocateUID(), true
			h.vms[v] = struct{}{}
		}
		if err == nil || !urgent {
			h.mu.Unlock()
			return err
		}
		victim, more := h.evict()
		h.mu.Unlock()
		switch {
		case victim != nil:
			h.discard(victim)
		case more && time.Now().Before(deadline):
			time.Sleep(20 * time.Millisecond)
		default:
			return err
		}
	}
}

// evict takes a VM out of a pool, and keeps the pools from taking its room back.
// If there is none, more reports whether room may yet appear. The caller holds h.mu.
func (h *Host) evict() (victim *vm, more bool) {
	for _, t := range h.templates {
		t.holdOff = time.Now().Add(poolTick)
		more = more || t.warming > 0
	}
	for v := range h.vms {
		more = more || v.ending
	}
	return h.takeSpare(func(*template) bool { return true }), more
}

// room says why another VM does not fit, if it does not. The caller holds h.mu.
func (h *Host) room(memMiB int, available int64) error {
	committed := 0
	for v := range h.vms {
		committed += v.MemMiB
		if v.starting {
			available -= startCost
		}
	}
	if limit := h.commitLimitMiB(); committed+memMiB > limit {
		return api.Errorf(api.ReasonNoCapacity, "no capacity: sandboxes have been promised %d MiB of the %d allowed, and this one needs %d; destroy one, choose a smaller shape, or raise --overcommit",
			committed, limit, memMiB)
	}
	if available-startCost < h.headroom() {
		return api.Errorf(api.ReasonNoCapacity, "no capacity: the host has %d MiB of memory left and keeps %d for itself; destroy a sandbox, or lower --memory-headroom-mib",
			max(available, 0)>>20, h.Capacity.HeadroomMiB)
	}
	return nil
}

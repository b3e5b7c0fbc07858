//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// maxFaultBytes bounds an error message that comes from a guest.
const maxFaultBytes = 2 * (api.MaxPathBytes + 256)

// Start gives a sandbox a VM that can run commands. Its template must have been prepared.
func (h *Host) Start(ctx context.Context, ref Ref, spec Spec) (err error) {
	t, b, err := h.prepared(ctx, spec.Template, 0)
	if err != nil {
		return err
	}
	if err := h.reserve(ref.ID); err != nil {
		return err
	}
	defer h.pokePool()
	defer func() {
		if err != nil {
			h.unreserve(ref.ID)
		}
	}()
	for v := h.takePooled(t); v != nil; v = h.takePooled(t) {
		err := h.assign(ctx, v, ref, spec)
		if err == nil || ctx.Err() != nil {
			return err
		}
		h.Log.Warn("a pooled VM was unusable", "error", err)
	}
	v, err := h.restore(ctx, t, b, true)
	if err != nil {
		if h.forgetIfDamaged(t, b) {
			return api.Errorf(api.ReasonPreparing, "making a damaged base snapshot again")
		}
		return hostError(err)
	}
	return hostError(h.assign(ctx, v, ref, spec))
}

// hostError gives a full host disk its own reason.
func hostError(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return api.Errorf(api.ReasonDiskFull, "the host's disk is full; free some space in the data directory's filesystem")
	}
	return err
}

// assign makes v the sandbox's VM, or discards it.
func (h *Host) assign(ctx context.Context, v *vm, ref Ref, spec Spec) (err error) {
	defer func() {
		if err != nil {
			h.discard(v)
		}
	}()
	if err := v.group.SetWeight(normalWeight); err != nil {
		return err
	}
	if err := v.claim(ctx, spec.Hostname, spec.Env); err != nil {
		return fmt.Errorf("claim a VM: %w", v.explain(err))
	}
	if spec.CPUPercent > 0 {
		if err := v.group.LimitCPU(spec.CPUPercent); err != nil {
			return err
		}
	}
	if err := v.writeRecord(ref); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	select {
	case <-v.Done(): // and its watcher may have found no sandbox to report
		return errors.New(v.Cause())
	default:
	}
	v.ref, h.sandboxes[ref.ID] = ref, v
	return nil
}

// Stop ends a sandbox's VM, if it has one, and removes all that it held.
func (h *Host) Stop(_ context.Context, ref Ref) error {
	h.mu.Lock()
	v := h.sandboxes[ref.ID]
	h.mu.Unlock()
	if v != nil && v.ref.Generation <= ref.Generation {
		h.discard(v)
	}
	return nil
}

func (h *Host) find(ref Ref) (*vm, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v := h.sandboxes[ref.ID]; v != nil && v.ref == ref && !v.ending {
		return v, nil
	}
	return nil, api.Errorf(api.ReasonConflict, "sandbox %s is no longer running", ref.ID)
}

// Call makes one call to a sandbox's agent.
func (h *Host) Call(ctx context.Context, ref Ref, request protocol.Request, streams protocol.Streams) (protocol.Reply, error) {
	v, err := h.find(ref)
	if err != nil {
		return protocol.Reply{}, err
	}
	reply, err := v.agent.Call(ctx, request, streams)
	return reply, h.callError(v, err)
}

func (h *Host) callError(v *vm, err error) error {
	if fault, ok := errors.AsType[*protocol.Fault](err); ok {
		return &api.Error{
			Reason: reasonOf(fault.Errno), Errno: unix.ErrnoName(fault.Errno),
			Message: fault.Message[:min(len(fault.Message), maxFaultBytes)],
		}
	}
	switch {
	case errors.Is(err, protocol.ErrBusy):
		return api.Errorf(api.ReasonBusy, "sandbox %s has %d commands and transfers in progress; wait for one to end", v.ref.ID, api.MaxCallsPerSandbox)
	case errors.Is(err, errors.ErrUnsupported):
		return api.Errorf(api.ReasonConflict, "%v; create a new sandbox", err)
	case !errors.Is(err, protocol.ErrUnreachable):
		return err
	}
	cause, dead := v.death()
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !dead:
		return api.Errorf(api.ReasonGuestUnreachable, "sandbox %s does not answer (%v); if that lasts, destroy it", v.ref.ID, err)
	case v.ending && !v.died:
		return api.Errorf(api.ReasonConflict, "sandbox %s was destroyed", v.ref.ID)
	default:
		return api.Errorf(api.ReasonGuestUnreachable, "sandbox %s has failed: %s", v.ref.ID, cmp.Or(v.condemned, cause))
	}
}

func reasonOf(errno syscall.Errno) api.Reason {
	switch errno {
	case syscall.ENOENT, syscall.ESRCH:
		return api.ReasonNotFound
	case syscall.EACCES, syscall.EPERM, syscall.EROFS:
		return api.ReasonForbidden
	case syscall.EEXIST, syscall.ENOTEMPTY, syscall.EBUSY, syscall.ETXTBSY, syscall.EPIPE:
		return api.ReasonConflict
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
		return api.ReasonDiskFull
	case syscall.EINVAL, syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.ENXIO:
		return api.ReasonInvalid
	}
	return api.ReasonGuestUnreachable
}

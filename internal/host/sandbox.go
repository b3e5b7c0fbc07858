//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// maxFaultBytes bounds an error message that comes from a guest.
const maxFaultBytes = 2 * (api.MaxPathBytes + 256)

// Start gives a sandbox a VM that can run commands. Its template must have been
// prepared. A VM of an earlier generation is left as it is. It returns the VM's address, if it has one.
func (h *Host) Start(ctx context.Context, ref Ref, spec Spec) (started Started, _ error) {
	if err := h.start(ctx, ref, spec); err != nil {
		return started, err
	}
	if v, gone := h.find(ref); gone == nil { // or its death is on its way
		started = Started{Address: v.address(), Ran: time.Since(v.claimedAt)}
	}
	return started, nil
}

func (h *Host) start(ctx context.Context, ref Ref, spec Spec) (err error) {
	t, b, err := h.prepared(ctx, spec.Template, 0)
	if err != nil {
		return err
	}
	defer h.holdImage(b.root.Name)()
	if err := h.reserve(ref); err != nil {
		return err
	}
	defer func() { time.AfterFunc(refillDelay, h.pokePool) }()
	defer func() {
		if err != nil {
			h.unreserve(ref)
		}
	}()
	for v := h.takePooled(t); v != nil; v = h.takePooled(t) {
		err := h.assign(ctx, v, b, ref, spec)
		if err == nil || ctx.Err() != nil {
			return err
		}
		h.Log.Warn("a pooled VM was unusable", "error", err)
	}
	endTurn, err := takeTurn(ctx, h.restores, longestTurn)
	if err != nil {
		return err
	}
	defer endTurn()
	var v *vm
	if t.resumes() {
		v, err = h.restoreSaved(ctx, t, b)
	} else {
		v, err = h.restore(ctx, t, b, true)
	}
	if err != nil || t.resumes() || b.theirs(t) { // whose claim waits for its user's hooks
		endTurn()
	}
	if err != nil {
		if api.ReasonOf(err) != "" || !h.forgetIfDamaged(t, b) {
			return hostError(err)
		}
		if t.resumes() || (t.Saved != "" && !h.hasSaved(t.Saved)) {
			return h.refusal(t.Saved, err)
		}
		return api.Errorf(api.ReasonPreparing, "making a damaged base snapshot again")
	}
	return hostError(h.assign(ctx, v, b, ref, spec))
}

// hostError gives a full host disk its own reason.
func hostError(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return api.Errorf(api.ReasonDiskFull, "the host's disk is full; free some space in the data directory's filesystem")
	}
	return err
}

// assign makes v the sandbox's VM, or discards it.
func (h *Host) assign(ctx context.Context, v *vm, b *base, ref Ref, spec Spec) (err error) {
	defer func() {
		if err != nil {
			h.discard(v)
		}
	}()
	if err := v.group.SetWeight(normalWeight); err != nil {
		return err
	}
	if v.port != nil { // before any of its user's code runs
		v.port.Continue(spec.Traffic)
		if err := h.configure(v, spec.Policy); err != nil {
			return err
		}
	}
	if v.parked {
		// Its session may have timed out meanwhile, and the clock must not wait for a new one.
		if err := errors.Join(v.Continue(ctx), v.agent.Require(ctx, protocol.OpClaim)); err != nil {
			return err
		}
	}
	v.claimedAt = time.Now()
	if err := v.claim(ctx, protocol.Claim{Hostname: spec.Hostname, Env: spec.Env, Wake: spec.Template.resumes() || b.start != nil, Same: spec.Same}); err != nil {
		return fmt.Errorf("claim a VM: %w", v.explain(err))
	}
	v.keepTime(ctx, v.claimedAt)
	if spec.GrowToMiB > 0 {
		if err := v.grow(ctx, spec.GrowToMiB); err != nil {
			return h.callError(v, err)
		}
	}
	if v.port != nil {
		h.raiseOldNIC(ctx, v, spec.Policy)
	}
	crash.Point("guest claimed")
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
	v.ref, h.sandboxes[ref] = ref, v
	return nil
}

// Stop ends a sandbox's VM, if it has one, and removes all that it held. Calls in
// progress are told its fate, such as "was destroyed".
func (h *Host) Stop(_ context.Context, ref Ref, fate string) (logs Logs, _ error) {
	h.mu.Lock()
	v := h.sandboxes[ref]
	h.mu.Unlock()
	if v != nil {
		logs = h.retire(v, fate)
	}
	return logs, nil
}

// retire discards a sandbox's VM, and returns its logs unless a Death has them.
func (h *Host) retire(v *vm, fate string) Logs {
	logs := v.logs()
	h.mu.Lock()
	died := v.died
	v.ending, v.fate = true, fate
	h.mu.Unlock()
	if h.discard(v); died {
		return Logs{}
	}
	logs.Traffic = v.traffic()
	return logs
}

// Logs returns what a sandbox's VM has said, if it has one.
func (h *Host) Logs(_ context.Context, ref Ref) (logs Logs, _ error) {
	if v, gone := h.find(ref); gone == nil {
		logs = v.logs()
	}
	return logs, nil
}

// Grow enlarges a sandbox's disk and its filesystem. It is safe to repeat.
func (h *Host) Grow(ctx context.Context, ref Ref, mib int) error {
	v, err := h.find(ref)
	if err != nil {
		return err
	}
	return h.callError(v, v.grow(ctx, mib))
}

func (v *vm) grow(ctx context.Context, mib int) error {
	info, err := os.Stat(v.disk())
	if err := cmp.Or(err, v.agent.Require(ctx, protocol.OpGrow)); err != nil {
		return err
	}
	// An attempt that was cut short may have left the file larger, and it must never shrink.
	size := int64(mib) << 20
	if err := v.Grow(ctx, diskDrive, max(size, info.Size())); err != nil {
		return err
	}
	_, err = v.agent.Call(ctx, protocol.Request{Op: protocol.OpGrow, DiskBytes: size}, protocol.Streams{})
	return err
}

func (h *Host) find(ref Ref) (*vm, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v := h.sandboxes[ref]; v != nil && !v.ending {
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
	case errors.Is(err, protocol.ErrCrowded):
		return api.Errorf(api.ReasonBusy, "sandbox %s has %d shells, tunnels and followers connected; close one", v.ref.ID, api.MaxConnectionsPerSandbox)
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
		return api.Errorf(api.ReasonConflict, "sandbox %s %s", v.ref.ID, v.fate)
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
	case syscall.EAGAIN:
		return api.ReasonBusy
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
		return api.ReasonDiskFull
	case syscall.EINVAL, syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.ENXIO:
		return api.ReasonInvalid
	}
	return api.ReasonGuestUnreachable
}

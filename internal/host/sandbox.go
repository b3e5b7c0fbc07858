//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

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
	endTurn, err := h.queue(ctx, t)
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

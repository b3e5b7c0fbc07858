//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

const (
	// A guest has this long to write out its disk. If its memory is saved too, only
	// a cold boot would miss the rest, so the capture goes ahead.
	syncWithMemory = 10 * time.Second
	syncAlone      = 40 * time.Second
	// quiesceSlack is for a guest to kill its hooks and answer.
	quiesceSlack = 10 * time.Second
	wakeRetry    = 5 * time.Second
)

// Pause saves a sandbox's VM durably as ref.PauseName, and ends it. If that fails,
// the VM goes on running. fate is as for Stop.
func (h *Host) Pause(ctx context.Context, ref Ref, fate string) (paused Paused, err error) {
	err = h.capture(ctx, ref, func(v *vm, c *capture) error {
		c.name = ref.PauseName()
		s, err := c.write(ctx, false, func(disk string) error { return os.Link(v.disk(), disk) })
		if err != nil {
			return err
		}
		c.stopped, c.quiesced = false, false
		paused.Ran, paused.Logs = c.ran, h.retire(v, fate)
		h.finish(s) // only now, when the VM no longer has the parent's memory
		return nil
	})
	return paused, err
}

// Save saves a sandbox's VM durably under a new name. The VM is stopped while its
// monitor captures it and its disk is copied, but not while the copies are synced.
func (h *Host) Save(ctx context.Context, ref Ref, name string, diskOnly bool) error {
	return h.capture(ctx, ref, func(v *vm, c *capture) error {
		c.name = name
		s, err := c.write(ctx, diskOnly, func(disk string) error {
			if err := h.cloneDisk(disk, v.disk()); err != nil {
				return err
			}
			crash.Point("disk copied")
			c.release(ctx)
			return nil
		})
		if err == nil {
			h.finish(s)
		}
		return err
	})
}

// capture is one saving of a VM, and what of that must be undone.
type capture struct {
	host              *Host
	vm                *vm
	name              string
	quiesced, stopped bool
	ran               time.Duration // until it was quiesced
}

func (h *Host) capture(ctx context.Context, ref Ref, save func(*vm, *capture) error) error {
	v, err := h.find(ref)
	if err != nil {
		return err
	}
	if v.Origin == nil {
		return api.Errorf(api.ReasonConflict, "sandbox %s cannot be saved: the snapshot that it was started from is gone", ref.ID)
	}
	if err := h.checkDisk(); err != nil {
		return err
	}
	v.saving.Lock()
	defer v.saving.Unlock()
	c := &capture{host: h, vm: v}
	defer c.release(ctx)
	if err = hostError(save(v, c)); err == nil || api.ReasonOf(err) != "" {
		return err
	}
	if cause, dead := v.death(); dead {
		return h.fateOf(v, cause)
	}
	return fmt.Errorf("save sandbox %s: %w", ref.ID, err)
}

// write leaves the VM stopped, unless takeDisk releases it.
func (c *capture) write(ctx context.Context, diskOnly bool, takeDisk func(to string) error) (*snapshot.Snapshot, error) {
	v, dir, began := c.vm, c.host.path(snapshotsDir, c.name), time.Now()
	frozen, synced, err := c.quiesce(ctx, diskOnly)
	if c.ran = time.Since(began); err != nil {
		return nil, err
	}
	crash.Point("guest quiesced")
	disk, err := os.Stat(v.disk())
	if err != nil {
		return nil, err
	}
	origin := *v.Origin
	origin.Parent, origin.DiskMiB = v.Snapshot, int(disk.Size()>>20)
	s, err := snapshot.Write(dir, origin, func(s *snapshot.Snapshot) error {
		s.Frozen, s.Unsynced, c.stopped = frozen, !synced, true
		var err error
		if diskOnly {
			err = v.Stop(ctx)
		} else {
			err = s.WriteDiff(v.path(mappedFile), func(pages io.WriterAt) ([]byte, error) {
				return v.Capture(ctx, &withinRoom{WriterAt: pages, host: c.host, vm: v})
			})
		}
		if err != nil {
			return err
		}
		crash.Point("guest captured")
		defer crash.Point("snapshot written")
		return takeDisk(s.Disk())
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir)) // it may have been renamed but not synced
	}
	crash.Point("snapshot published")
	return s, nil
}

// quiesce readies the guest. One that does not answer is saved as it is, if memory is.
func (c *capture) quiesce(ctx context.Context, diskOnly bool) (frozen, synced bool, _ error) {
	v, patience := c.vm, syncWithMemory
	if diskOnly {
		patience = syncAlone
	}
	if err := os.WriteFile(v.path(quiescedFile), nil, 0o600); err != nil {
		return false, false, err
	}
	c.quiesced = true
	ctx, cancel := context.WithTimeout(ctx, api.MaxPrePauseTime+patience+quiesceSlack)
	defer cancel()
	go c.host.cancelIfDiskFills(ctx, cancel) // the guest would then stand still
	reply, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpQuiesce, SyncMS: patience.Milliseconds()}, protocol.Streams{})
	if errors.Is(err, errors.ErrUnsupported) {
		reply, _ = v.run(ctx, io.Discard, "sync")
		reply.Synced = reply.Exit != nil && reply.Exit.ExitCode == 0
	}
	if err := c.host.checkDisk(); err != nil {
		return false, false, err
	}
	if diskOnly && !reply.Synced {
		return false, false, api.Errorf(api.ReasonGuestUnreachable, "sandbox %s did not write out its disk within %v; try again, or take a full snapshot", v.Sandbox.ID, patience)
	}
	return err == nil, reply.Synced, nil
}

// release lets the VM go on.
func (c *capture) release(ctx context.Context) {
	h, v := c.host, c.vm
	if c.stopped {
		if err := v.Continue(ctx); err != nil {
			// Left so, it would be listed as running and never answer.
			if _, dead := v.death(); !dead {
				h.condemn(v, fmt.Sprintf("it could not be continued after a capture: %v", err))
			}
		}
		_ = v.limitMemory(0) // the guest cannot use what Reserve added
	}
	// On a full disk the guest may not answer for a long time.
	if c.quiesced && (h.checkDisk() != nil || !v.wake(ctx)) {
		h.mu.Lock()
		h.background(func() { h.keepWaking(v) })
		h.mu.Unlock()
	}
	c.stopped, c.quiesced = false, false
}

// wake thaws a guest's commands, and sets its clock. The caller holds v.saving.
func (v *vm) wake(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, api.MaxPostResumeWait+quiesceSlack)
	defer cancel()
	// Attached first, so that the time is not old when it arrives.
	err := v.agent.Require(ctx, protocol.OpWake)
	if err == nil {
		now := time.Now()
		if err = v.setClock(ctx, now); err == nil {
			v.keepTime(ctx, now)
		}
	}
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return false
	}
	_ = os.Remove(v.path(quiescedFile)) // waking it again would do no harm
	return true
}

// keepWaking is for a guest that an earlier daemon quiesced, or that is slow to answer.
func (h *Host) keepWaking(v *vm) {
	for {
		v.saving.Lock()
		woken := v.wake(h.ctx)
		v.saving.Unlock()
		if woken {
			return
		}
		select {
		case <-time.After(wakeRetry):
		case <-v.Done():
			return
		case <-h.ctx.Done():
			return
		}
	}
}

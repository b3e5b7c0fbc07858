//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// reconcile settles what the last daemon left undone, and deletes what no record
// needs. A record that cannot be written yet, as on a full disk, does not stop the
// start: only a running server can be asked to make room.
func (c *Control) reconcile(ctx context.Context) error {
	all, err := c.store.LiveSandboxes(ctx)
	if err != nil {
		return err
	}
	lastSeen, err := c.store.LastAlive(ctx)
	if err != nil {
		return err
	}
	lastSeen = cmp.Or(lastSeen, time.UnixMicro(1)) // zero would mean now
	var running []*store.Sandbox
	strays, keep := c.host.Sandboxes(), map[string]bool{}
	for _, sb := range all {
		at := slices.Index(strays, refOf(sb))
		if at >= 0 {
			strays = slices.Delete(strays, at, at+1)
		}
		if sb.Status == api.StatusRunning && at < 0 && sb.Kind == store.KindUser {
			c.recordLoss(ctx, sb, lastSeen)
		} else if sb, err = c.settleHeld(ctx, sb.ID, lastSeen); err != nil {
			return err
		} else if keep[sb.Saved] = true; sb.Status == api.StatusRunning || sb.Status == api.StatusPausing {
			running = append(running, sb)
		}
	}
	if err := c.reconnect(ctx, running); err != nil {
		return err
	}
	for _, sb := range running {
		c.listenTo(sb)
		c.adoptProcesses(sb, true)
	}
	for _, ref := range strays {
		if err := c.stop(ctx, ref, "was not known"); err != nil {
			return err
		}
	}
	snapshots, err := c.store.AllSnapshots(ctx)
	if err != nil {
		return err
	}
	for _, snap := range snapshots {
		if snap.Status == api.SnapshotReady {
			keep[snap.Saved] = true
		} else if err := c.store.DeleteSnapshot(ctx, snap.ID); err != nil {
			c.log.Error("cannot forget an unfinished snapshot", "snapshot", snap.ID, "error", err)
		}
	}
	return c.machine.KeepOnly(ctx, keep)
}

func (c *Control) settleHeld(ctx context.Context, id string, lastSeen time.Time) (*store.Sandbox, error) {
	sb, unlock, err := c.hold(ctx, id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if sb.Kind == store.KindJudge {
		sb.StoppedAt = lastSeen
		_, err = c.destroy(ctx, sb, "")
	} else {
		err = c.settle(ctx, sb, "the server stopped")
	}
	if err != nil {
		c.log.Error("cannot settle a sandbox yet", "sandbox", id, "error", err)
	}
	return c.store.AnySandbox(ctx, id)
}

// recordLoss is for a running sandbox whose VM the host did not find.
func (c *Control) recordLoss(ctx context.Context, sb *store.Sandbox, lastSeen time.Time) {
	if death := (host.Death{Ref: refOf(sb), Cause: c.lossCause()}); c.lose(ctx, sb, death.Cause, lastSeen) != nil {
		c.workers.Go(func() { c.recordDeath(death) })
	}
}

func (c *Control) lossCause() string {
	if c.host.Status().Rebooted {
		return causeRebooted
	}
	return causeUnseen
}

// settle takes a sandbox that was left between two states to the one that is true.
// why says what interrupted it.
func (c *Control) settle(ctx context.Context, sb *store.Sandbox, why string) (err error) {
	switch sb.Status {
	case api.StatusCreating, api.StatusForking:
		return cmp.Or(c.stop(ctx, refOf(sb), "did not start"), c.fail(ctx, sb.ID, why+" while creating it"), c.release(ctx, sb.Saved, ""))
	case api.StatusDestroying:
		_, err = c.destroy(ctx, sb, sb.StatusReason)
	case api.StatusResuming:
		// Its new VM has a copy of the disk, so the saved state is as it was.
		if err = c.stop(ctx, nextRef(sb), "did not start"); err == nil {
			_, err = c.move(ctx, sb.ID, api.StatusPaused, sb.StatusReason)
		}
	case api.StatusPausing:
		if c.fleet != nil {
			return c.followFate(ctx, sb)
		}
		switch saved, savedErr := c.host.HasSaved(ctx, sb.Saved); {
		case savedErr != nil:
			return savedErr
		case saved:
			_, err = c.move(ctx, sb.ID, api.StatusPaused, sb.StatusReason)
		case slices.Contains(c.host.Sandboxes(), refOf(sb)):
			_, err = c.move(ctx, sb.ID, api.StatusRunning, "")
		default:
			err = c.lose(ctx, sb, c.lossCause(), time.Time{})
		}
	}
	if errors.Is(err, store.ErrWrongStatus) {
		return nil
	}
	return err
}

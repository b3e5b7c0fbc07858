//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Destroy ends a sandbox, and returns once all that it held is gone. Destroying
// one that has ended changes nothing.
func (c *Control) Destroy(ctx context.Context, owner, id string) (api.Sandbox, error) {
	return c.change(ctx, owner, id, func(sb *store.Sandbox) (*store.Sandbox, error) { return c.destroy(ctx, sb, "") })
}

// destroy needs the sandbox's lock, as does all that follows.
func (c *Control) destroy(ctx context.Context, sb *store.Sandbox, reason string) (*store.Sandbox, error) {
	ctx = context.WithoutCancel(ctx)
	fate := "was destroyed"
	if reason != "" {
		fate += ": " + reason
	}
	if sb.Status.Ended() {
		return sb, c.stop(ctx, refOf(sb), fate) // which waits for the clean-up after a death
	}
	// Its files go even if the intent cannot be written: on a full disk, that is
	// the way to make room.
	_, intentErr := c.move(ctx, sb.ID, api.StatusDestroying, reason, stoppedAt(sb.StoppedAt))
	if err := cmp.Or(c.stop(ctx, refOf(sb), fate), c.release(ctx, sb.Saved, sb.ID)); err != nil {
		return nil, err
	}
	ended, err := c.move(ctx, sb.ID, api.StatusDestroyed, reason)
	if err != nil {
		if intentErr != nil { // so nothing else would ever correct its record
			c.workers.Go(func() { c.destroyLater(sb.ID, reason) })
		}
		return nil, err
	}
	// Again, in case another that shared it was leaving at the same time.
	return ended, c.release(ctx, sb.Saved, "")
}

func (c *Control) destroyLater(id, reason string) {
	for c.sleep(time.Second) {
		if sb, unlock, err := c.hold(c.ctx, id); err == nil {
			defer unlock()
			_, _ = c.destroy(c.ctx, sb, reason) // which comes back here if it must
			return
		}
	}
}

// stop ends a VM, and keeps its logs.
func (c *Control) stop(ctx context.Context, ref host.Ref, fate string) error {
	logs, err := c.host.Stop(ctx, ref, fate)
	c.keepLogs(ctx, ref.ID, logs)
	return err
}

// release deletes a saved state, unless a record needs it other than leaving's.
func (c *Control) release(ctx context.Context, saved, leaving string) error {
	if saved == "" {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	needed, err := c.store.Needed(ctx, saved, leaving)
	if err != nil || needed || c.reprieves.grant(saved) {
		return err
	}
	return c.host.Drop(ctx, saved)
}

// releaseLater is for a caller who is waiting for something else.
func (c *Control) releaseLater(saved string) {
	c.workers.Go(func() {
		if err := c.release(c.ctx, saved, ""); err != nil {
			c.log.Error("cannot delete a saved state; the next start will", "name", saved, "error", err)
		}
	})
}

func (c *Control) fail(ctx context.Context, id, reason string, also ...func(*store.Sandbox)) error {
	_, err := c.move(ctx, id, api.StatusFailed, reason, also...)
	if err == nil {
		c.log.Warn("sandbox failed", "sandbox", id, "reason", reason)
	} else {
		c.log.Error("cannot record a sandbox's failure", "sandbox", id, "error", err)
	}
	return err
}

func (c *Control) recordDeaths() {
	for {
		select {
		case death := <-c.machine.Deaths():
			c.workers.Go(func() { c.recordDeath(death) })
		case <-c.ctx.Done():
			return
		}
	}
}

// recordDeath keeps trying: a full disk may be both the cause and the obstacle.
func (c *Control) recordDeath(death host.Death) {
	c.keepLogs(c.ctx, death.Ref.ID, death.Logs)
	for {
		err := c.whileRunning(death.Ref, func(sb *store.Sandbox) error { return c.died(c.ctx, sb, death.Cause) })
		if err == nil || !c.sleep(time.Second) {
			return
		}
	}
}

// whileRunning runs act under a sandbox's lock, if ref is still its VM.
func (c *Control) whileRunning(ref host.Ref, act func(*store.Sandbox) error) error {
	sb, unlock, err := c.hold(c.ctx, ref.ID)
	if api.ReasonOf(err) == api.ReasonNotFound || errors.Is(err, context.Canceled) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	if sb.Status != api.StatusRunning || refOf(sb) != ref {
		return nil
	}
	return act(sb)
}

//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	causeRebooted = "the host was restarted while it was running; only paused sandboxes and snapshots survive that"
	causeUnseen   = "its VM ended while the server was down"
	// reasonStranded begins that of a paused sandbox whose state is only on a host that is lost.
	reasonStranded = "its host was lost before its state reached the bucket"
)

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// lose is for a sandbox whose VM went with its host. If it has a state in the bucket, it waits for its owner to
// say whether it is to go back to that. Otherwise it has failed. It is charged until it was last seen.
func (c *Control) lose(ctx context.Context, sb *store.Sandbox, cause string, lastSeen time.Time) error {
	if sb.Durable == "" {
		return c.fail(ctx, sb.ID, cause, stoppedAt(lastSeen))
	}
	reason := fmt.Sprintf("%s; a resume takes it back to its state of %s, which is in the bucket", cause, stamp(sb.DurableAt))
	_, err := c.move(ctx, sb.ID, api.StatusError, reason, stoppedAt(lastSeen), func(sb *store.Sandbox) { sb.Saved = sb.Durable })
	if err == nil {
		c.commands.freeAll(refOf(sb))
		c.log.Warn("sandbox lost its VM", "sandbox", sb.ID, "reason", reason)
	}
	return err
}

// died is for a VM that was seen to end. Only a guest that ended itself has no more use for its state in the bucket.
func (c *Control) died(ctx context.Context, sb *store.Sandbox, cause string) error {
	if host.IsGuestCause(cause) {
		return c.fail(ctx, sb.ID, cause)
	}
	return c.lose(ctx, sb, cause, time.Time{})
}

// Review makes the record of a VM's sandbox and its host agree.
func (k keeper) Review(ref host.Ref) {
	k.meanwhile(ref.ID, func() {
		if err := k.review(k.ctx, ref); err != nil && !passes(err) {
			k.log.Error("cannot settle a sandbox yet", "sandbox", ref.ID, "error", err)
		}
	})
}

func (c *Control) review(ctx context.Context, ref host.Ref) error {
	sb, err := c.store.AnySandbox(ctx, ref.ID)
	switch {
	case errors.Is(err, store.ErrNotFound):
	case err != nil:
		return err
	case sb.Status == api.StatusRunning && refOf(sb) == ref:
		return c.followFate(ctx, sb)
	case unsettled(sb):
		return c.settle(ctx, sb, causeInterrupted)
	}
	return c.stop(ctx, ref, "was not known")
}

// followFate takes a running or pausing sandbox in a cluster to the status that its host says is true.
func (c *Control) followFate(ctx context.Context, sb *store.Sandbox) error {
	ref := refOf(sb)
	fate, err := c.fleet.Fate(ctx, ref)
	switch {
	case err != nil:
		return err
	case fate.Unused:
		_, err = c.destroy(ctx, sb, "")
		return err
	case fate.Alive && sb.Status == api.StatusPausing:
		_, err = c.move(ctx, sb.ID, api.StatusRunning, "")
		return err
	case fate.Alive:
		return nil
	case fate.Paused: // and the answer was lost
		_, err = c.update(ctx, sb.ID, func(sb *store.Sandbox, now time.Time) error {
			sb.Status, sb.Saved = api.StatusPausing, ref.PauseName()
			return moveTo(api.StatusPaused, sb.StatusReason)(sb, now)
		})
		c.later(taskUpload, sb.Owner, ref.PauseName())
	case fate.Cause != "":
		err = c.died(ctx, sb, fate.Cause)
	case fate.LostHost != "":
		err = c.lose(ctx, sb, fmt.Sprintf("its host, %s, was lost while it was running", fate.LostHost), fate.LastSeen)
	case fate.Rebooted:
		err = c.lose(ctx, sb, causeRebooted, time.Time{})
	default:
		err = c.lose(ctx, sb, "its VM ended while its host's daemon was down", time.Time{})
	}
	if err != nil {
		return err
	}
	return c.stop(ctx, ref, "has ended") // for its logs, and its record
}

// markStranded has the paused sandboxes whose only copy is on a lost host say so, until that has returned and uploaded it.
func (c *Control) markStranded(ctx context.Context) error {
	stranded, err := c.store.Stranded(ctx)
	marked, markedErr := c.store.PausedFor(ctx, api.StatusError, reasonStranded)
	for _, seen := range append(stranded, marked...) {
		to, reason := api.StatusPaused, ""
		if seen.Status == api.StatusPaused {
			to, reason = api.StatusError, reasonStranded+"; it can be resumed if that host, "+seen.Host+", returns"
		} else if seen.Saved != seen.Durable {
			continue
		}
		if to == api.StatusError && seen.Durable != "" {
			reason += ", and a resume with last_durable takes it back to its state of " + stamp(seen.DurableAt)
		}
		c.meanwhile(seen.ID, func() {
			_, _ = c.update(c.ctx, seen.ID, func(sb *store.Sandbox, _ time.Time) error { // or the next sweep will
				if sb.Status != seen.Status || sb.Saved != seen.Saved || sb.Durable != seen.Durable {
					return store.ErrWrongStatus
				}
				sb.Status, sb.StatusReason = to, reason
				return nil
			})
		})
	}
	return cmp.Or(err, markedErr)
}

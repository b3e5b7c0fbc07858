//go:build linux

package control

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	attendEvery = time.Second
	// sigtermWait bounds how long a guest that does not answer holds its lock for that.
	sigtermWait = 10 * time.Second
)

func setExpiry(sb *store.Sandbox, now time.Time) {
	sb.ExpiresAt, sb.SigtermSent = time.Time{}, false
	if sb.TimeoutMinutes > 0 {
		sb.ExpiresAt = now.Add(time.Duration(sb.TimeoutMinutes) * time.Minute)
	}
}

// setDeadline is for timeout_seconds, of which only the expiry is kept.
func setDeadline(sb *store.Sandbox, now time.Time, seconds int) {
	sb.TimeoutMinutes, sb.ExpiresAt, sb.SigtermSent = 0, now.Add(time.Duration(seconds)*time.Second), false
}

// attend does what falls due for each sandbox, until Close.
func (c *Control) attend() {
	pauses := make(chan struct{}, c.parallel)
	for ok := true; ok; ok = c.sleep(attendEvery) {
		if !c.mayAttend() {
			continue
		}
		c.pauseBarred(pauses)
		all, err := c.store.Attended(c.ctx, time.Now().Add(api.SigtermNotice))
		if err != nil && c.ctx.Err() == nil {
			c.log.Error("cannot look for sandboxes that are due", "error", err)
		}
		for _, sb := range all {
			if c.due(sb, pauses) != nil {
				c.meanwhile(sb.ID, func() { c.attendTo(sb.ID, pauses) })
			}
		}
	}
}

func unsettled(sb *store.Sandbox) bool {
	return !sb.Status.Ended() && sb.Status != api.StatusRunning && sb.Status != api.StatusPaused && sb.Status != api.StatusError
}

// attendTo looks again, since it now has the lock.
func (c *Control) attendTo(id string, pauses chan struct{}) {
	sb, err := c.store.AnySandbox(c.ctx, id)
	if err != nil || c.learnUses(id) != nil {
		return // it was refused and forgotten, or is seen again soon
	}
	if act := c.due(sb, pauses); act != nil {
		if err := act(); err != nil && c.ctx.Err() == nil && !passes(err) {
			c.log.Error("cannot do what is due for a sandbox", "sandbox", id, "error", err)
		}
	}
}

// due returns what is to be done for sb now, if anything.
func (c *Control) due(sb *store.Sandbox, pauses chan struct{}) func() error {
	destroy := func(reason string) func() error {
		return func() error {
			_, err := c.destroy(c.ctx, sb, reason)
			return err
		}
	}
	expires, left, born := !sb.ExpiresAt.IsZero(), time.Until(sb.ExpiresAt), cmp.Or(sb.RunningAt, sb.PausedAt)
	switch running := sb.Status == api.StatusRunning; {
	case sb.Status.Ended():
		return nil
	case unsettled(sb) && c.fleet != nil:
		return func() error { return c.settle(c.ctx, sb, causeInterrupted) }
	case unsettled(sb):
		return func() error { return c.settle(c.ctx, sb, "the database could not be written") }
	case expires && left <= 0 && sb.TimeoutMinutes == 0:
		return destroy("its timeout ran out")
	case expires && left <= 0:
		return destroy(fmt.Sprintf("its timeout of %d minutes ran out", sb.TimeoutMinutes))
	case c.activity.idleFor(sb.ID, born, sb.DestroyAfterIdleSeconds) && !heldForAccount(sb) && !moving(sb):
		return func() error {
			if held, err := c.holdIfBarred(sb); held || err != nil {
				return err
			}
			return destroy(fmt.Sprintf("it was idle for %d s", sb.DestroyAfterIdleSeconds))()
		}
	case running && expires && left <= api.SigtermNotice && sb.SigtermBeforeExpiry && !sb.SigtermSent:
		return func() error { return c.warnOfExpiry(sb) }
	// One that has been warned needs its last minute.
	case running && !sb.SigtermSent && c.activity.idleFor(sb.ID, born, sb.AutoPauseAfterSeconds) && c.activity.mayPause(sb.ID):
		return func() error {
			quiet, err := c.host.Quiet(c.ctx, refOf(sb))
			if left := time.Duration(sb.AutoPauseAfterSeconds)*time.Second - quiet; err == nil && left > 0 {
				c.activity.putOffPause(sb.ID, left)
				return nil
			}
			select {
			case pauses <- struct{}{}:
				defer func() { <-pauses }()
				return c.pauseUnasked(sb, fmt.Sprintf("it was idle for %d s", sb.AutoPauseAfterSeconds))
			default:
				return nil // its turn will come
			}
		}
	}
	return nil
}

// warnOfExpiry records the signal first: a second one might cut a clean-up short.
func (c *Control) warnOfExpiry(sb *store.Sandbox) error {
	_, err := c.update(c.ctx, sb.ID, func(sb *store.Sandbox, _ time.Time) error {
		sb.SigtermSent = true
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, sigtermWait)
	defer cancel()
	_, err = c.host.Call(ctx, refOf(sb), protocol.Request{Op: protocol.OpTerminate}, protocol.Streams{})
	return err
}

// pauseUnasked has no caller to tell of a failure, so that goes to the sandbox's logs.
func (c *Control) pauseUnasked(sb *store.Sandbox, reason string) error {
	_, err := c.pause(c.ctx, sb, reason)
	if err != nil {
		c.activity.putOffPause(sb.ID, time.Minute)
		c.keepLogs(c.ctx, sb.ID, host.Logs{Monitor: fmt.Appendf(nil, "not paused, although %s: %v\n", reason, err)})
	}
	return err
}

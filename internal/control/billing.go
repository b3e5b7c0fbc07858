//go:build linux

package control

import (
	"context"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Why a sandbox is paused for its account's sake.
const (
	reasonNoCredit  = "its account ran out of credit"
	reasonSuspended = "its account was suspended"
)

// accountRefusals are the reasons for which an account may be kept from running something.
var accountRefusals = []api.Reason{api.ReasonNoCredit, api.ReasonOverQuota, api.ReasonForbidden}

// heldForAccount reports whether sb was paused for one of those. Its owner cannot use it, so it is not idle.
func heldForAccount(sb *store.Sandbox) bool {
	return sb.Status == api.StatusPaused && (sb.StatusReason == reasonNoCredit || sb.StatusReason == reasonSuspended)
}

// MayRun refuses an owner who is suspended or out of credit.
func (c *Control) MayRun(ctx context.Context, owner string) error {
	return c.store.Admit(ctx, owner, store.Footprint{}, true)
}

// pauseBarred begins to pause the running sandboxes of such owners.
func (c *Control) pauseBarred(pauses chan struct{}) {
	all, err := c.store.Barred(c.ctx)
	if err != nil && c.ctx.Err() == nil {
		c.log.Error("cannot look for accounts that are out of credit", "error", err)
	}
	for _, sb := range all {
		if _, begun := c.barring.LoadOrStore(sb.ID, nil); begun {
			continue
		}
		c.workers.Go(func() {
			defer c.barring.Delete(sb.ID)
			pauses <- struct{}{}
			err := c.whileRunning(refOf(sb), c.pauseIfBarred)
			if <-pauses; err != nil && c.ctx.Err() == nil {
				c.log.Error("cannot pause a sandbox whose account may not run it", "sandbox", sb.ID, "error", err)
				c.sleep(time.Minute)
			}
		})
	}
}

// whyBarred returns why an owner's sandboxes may not run, if they may not.
func (c *Control) whyBarred(owner string) (reason string, _ error) {
	switch err := c.MayRun(c.ctx, owner); api.ReasonOf(err) {
	case api.ReasonNoCredit:
		return reasonNoCredit, nil
	case api.ReasonForbidden:
		return reasonSuspended, nil
	default:
		return "", err
	}
}

// pauseIfBarred looks again, since a top-up may have come.
func (c *Control) pauseIfBarred(sb *store.Sandbox) error {
	reason, err := c.whyBarred(sb.Owner)
	if reason == "" {
		return err
	}
	return c.pauseUnasked(sb, reason)
}

// holdIfBarred keeps a sandbox from being idle while its owner cannot use it. One that is paused already then waits for a resume.
func (c *Control) holdIfBarred(sb *store.Sandbox) (held bool, _ error) {
	reason, err := c.whyBarred(sb.Owner)
	if reason == "" {
		return false, err
	}
	if c.activity.touch(sb.ID, 0); sb.Status == api.StatusPaused {
		_, err = c.update(c.ctx, sb.ID, func(sb *store.Sandbox, _ time.Time) error {
			sb.StatusReason = reason
			return nil
		})
	}
	return true, err
}

// keepBooks writes each hour's running into the ledger when it is over. Meanwhile it notes that
// VMs are being watched, so that one that is lost while the server is down is charged no further.
func (c *Control) keepBooks() {
	var written time.Time
	for open := true; open; {
		open = c.sleep(api.LoadStep)
		if len(c.host.Sandboxes()) == 0 {
			continue
		}
		err := c.store.NoteAlive(c.ctx)
		if hour := time.Now().Truncate(time.Hour); err == nil && hour.After(written) {
			if err = c.store.CutMeters(c.ctx, "", hour); err == nil {
				written = hour
			}
		}
		if err != nil {
			c.log.Warn("cannot bring the ledger up to date yet", "error", err)
		}
	}
}

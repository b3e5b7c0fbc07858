//go:build linux

package control

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Edit changes the labels, the lifetime and the ingress of a sandbox that has not ended.
func (c *Control) Edit(ctx context.Context, owner, id string, request api.EditRequest) (_ api.Sandbox, err error) {
	// Under its lock, so that an extension that is acknowledged has beaten the expiry.
	_, unlock, err := c.holdOwn(ctx, owner, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer unlock()
	if request.AutoPauseAfterSeconds != nil || request.DestroyAfterIdleSeconds != nil {
		if err := c.useNow(ctx, id); err != nil { // a new limit counts from now
			return api.Sandbox{}, err
		}
	}
	var stricter bool
	defer func() {
		if stricter && err == nil {
			c.announce(newsOfIngress, id)
		}
	}()
	return c.viewOf(c.update(ctx, id, func(sb *store.Sandbox, now time.Time) error {
		if err := need(sb, api.StatusRunning, api.StatusPaused, api.StatusError); err != nil {
			return err
		}
		labels := merged(sb.Labels, request.Labels)
		for _, key := range request.RemoveLabels {
			if _, set := request.Labels[key]; set {
				return invalid("label %.64q is both set and removed; do one or the other", key)
			}
			delete(labels, key)
		}
		sb.Labels, stricter = labels, editIngress(sb, request.IngressEnabled, request.IngressTokenRequired)
		return cmp.Or(checkLabels(labels), editLifetime(sb, request, now))
	}))
}

func merged(base, more map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, more)
	return all
}

func override[T any](value, with *T) {
	if with != nil {
		*value = *with
	}
}

func editLifetime(sb *store.Sandbox, request api.EditRequest, now time.Time) error {
	override(&sb.SigtermBeforeExpiry, request.SigtermBeforeExpiry)
	override(&sb.DestroyAfterIdleSeconds, request.DestroyAfterIdleSeconds)
	switch seconds := request.AutoPauseAfterSeconds; {
	case request.DisableAutoPause:
		sb.AutoPauseAfterSeconds = 0
	case seconds != nil:
		sb.AutoPauseAfterSeconds = cmp.Or(*seconds, -1) // zero is out of range here, not "never"
	}
	switch minutes := request.TimeoutMinutes; {
	case request.DisableTimeout:
		sb.TimeoutMinutes, sb.SigtermBeforeExpiry = 0, false
		setExpiry(sb, now)
	case request.TimeoutSeconds > 0:
		setDeadline(sb, now, request.TimeoutSeconds)
	case minutes != nil:
		sb.TimeoutMinutes = cmp.Or(*minutes, -1)
		setExpiry(sb, now)
	}
	return cmp.Or(checkTimeoutSeconds(request.TimeoutSeconds, request.TimeoutMinutes != nil), checkLifetime(sb.Lifetime, !sb.ExpiresAt.IsZero()))
}

// Resize grows a running sandbox's disk, under its commands.
func (c *Control) Resize(ctx context.Context, owner, id string, mib int) (api.Sandbox, error) {
	return c.change(ctx, owner, id, func(sb *store.Sandbox) (*store.Sandbox, error) {
		switch err := cmp.Or(checkDisk(mib), need(sb, api.StatusRunning)); {
		case err != nil:
			return nil, err
		case mib < sb.DiskMiB:
			return nil, invalid("a disk can only grow; give a disk_mib of %d or more", sb.DiskMiB)
		case mib == sb.DiskMiB:
			return sb, nil
		}
		done, err := c.mayGrow(ctx, owner, mib-sb.DiskMiB)
		if err != nil {
			return nil, err
		}
		defer done()
		c.activity.touch(id, 0)
		// The record follows, so that it never promises room that is not there.
		if err := c.host.Grow(context.WithoutCancel(ctx), refOf(sb), mib); err != nil {
			return nil, err
		}
		return c.update(ctx, id, func(sb *store.Sandbox, _ time.Time) error {
			sb.DiskMiB = mib
			return nil
		})
	})
}

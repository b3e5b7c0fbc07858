//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// reprieves puts off the deletion of saved states while a backup is gathering them.
type reprieves struct {
	mu     sync.Mutex
	active bool
	names  []string
}

func (r *reprieves) grant(saved string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.active {
		r.names = append(r.names, saved)
	}
	return r.active
}

func (r *reprieves) set(active bool) (granted []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	granted, r.names, r.active = r.names, nil, active
	return granted
}

// Freeze writes the records, as they are now, to a new database file, and calls gather with the saved
// states that those name. No state or image is deleted until it returns. Sandboxes are left as they
// are; in the copy a running one is paused, or with skipRunning has failed.
func (c *Control) Freeze(ctx context.Context, path string, skipRunning bool, gather func(saved []string) error) (err error) {
	unlock, err := c.locks.take(ctx, "backup")
	if err != nil {
		return err
	}
	defer unlock()
	c.cache.trimming.Lock()
	defer c.cache.trimming.Unlock()
	c.reprieves.set(true)
	defer func() {
		for _, saved := range c.reprieves.set(false) {
			err = errors.Join(err, c.release(ctx, saved, ""))
		}
	}()
	if err := cmp.Or(c.flushNotes(ctx), c.store.CopyTo(ctx, path)); err != nil {
		return err
	}
	copiedAt := time.Now()
	frozen, err := store.Open(ctx, path)
	if err != nil {
		return err
	}
	frozen.Clock = func() time.Time { return copiedAt }
	saved, err := c.settleCopy(ctx, frozen, skipRunning)
	// By the time that it is restored, the bucket may have let go of what it names.
	if err := errors.Join(err, frozen.ForgetDurable(ctx), frozen.Close()); err != nil {
		return err
	}
	return gather(saved)
}

// settleCopy leaves nothing running in a copy of the records, and returns the saved states that they name.
func (c *Control) settleCopy(ctx context.Context, frozen *store.Store, skipRunning bool) (saved []string, _ error) {
	sandboxes, sandboxesErr := frozen.LiveSandboxes(ctx)
	snapshots, snapshotsErr := frozen.AllSnapshots(ctx)
	if err := cmp.Or(sandboxesErr, snapshotsErr); err != nil {
		return nil, err
	}
	for _, snap := range snapshots {
		if snap.Status == api.SnapshotReady {
			saved = append(saved, snap.Saved)
		}
	}
	for _, sb := range sandboxes {
		switch sb.Status {
		case api.StatusPaused, api.StatusResuming, api.StatusError:
			saved = append(saved, sb.Saved)
		case api.StatusRunning, api.StatusPausing:
			name, err := c.pauseInCopy(ctx, frozen, sb.ID, skipRunning)
			if err != nil {
				return nil, fmt.Errorf("save sandbox %s: %w; --skip-running leaves out the sandboxes that are running", sb.ID, err)
			}
			saved = append(saved, name)
		}
	}
	return saved, nil
}

// pauseInCopy gives the copy the state that a sandbox has by now, if it has one.
func (c *Control) pauseInCopy(ctx context.Context, frozen *store.Store, id string, skipRunning bool) (saved string, _ error) {
	sb, unlock, err := c.hold(ctx, id)
	if err != nil {
		return "", err
	}
	defer unlock()
	saved = sb.Saved
	if sb.Status == api.StatusRunning && sb.Kind == store.KindUser && !skipRunning {
		saved = host.NewSaveName()
		c.reprieves.grant(saved) // so that it goes afterwards
		if err := c.host.CheckRoom(ctx, 0, 0); err != nil {
			return "", err
		}
		if err := c.host.Save(context.WithoutCancel(ctx), refOf(sb), saved, false); err != nil {
			return "", err
		}
	}
	if saved == "" {
		_, err := frozen.Update(ctx, moveTo(api.StatusFailed, "it was running when the backup was taken, and was left out of it"), id)
		return "", err
	}
	traffic, err := c.trafficOf(ctx, sb, false)
	if err == nil {
		err = frozen.SetTraffic(ctx, traffic, traffic.Sent, id)
	}
	if err != nil {
		return "", err
	}
	_, err = frozen.Update(ctx, func(copied *store.Sandbox, now time.Time) error {
		copied.Status, copied.Rootfs, copied.DiskMiB, copied.SnapshotID, copied.Saved = api.StatusPausing, sb.Rootfs, sb.DiskMiB, sb.SnapshotID, saved
		copied.Generation = sb.Generation
		return moveTo(api.StatusPaused, "it was running when the backup was taken")(copied, now)
	}, id)
	return saved, err
}

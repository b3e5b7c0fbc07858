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

// sizeWait is how long a new snapshot, which is already durable, is given to
// reach its final size before the answer.
const sizeWait = 15 * time.Second

// CreateSnapshot saves a running or paused sandbox, which stays as it is.
func (c *Control) CreateSnapshot(ctx context.Context, owner, id string, request api.SnapshotRequest) (api.Snapshot, error) {
	if err := checkSnapshotName(request.Name); err != nil {
		return api.Snapshot{}, err
	}
	sb, unlock, err := c.holdOwn(ctx, owner, id)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer unlock()
	if err := cmp.Or(need(sb, api.StatusRunning, api.StatusPaused, api.StatusError), maySnapshot(sb), c.host.CheckRoom(ctx, 0, 0)); err != nil {
		return api.Snapshot{}, err
	}
	ctx = context.WithoutCancel(ctx)
	snap := &store.Snapshot{
		ID: newSnapshotID(), Owner: owner, Name: request.Name, SandboxID: sb.ID, Type: cmp.Or(request.Type, api.SnapshotFull),
		Status: api.SnapshotCreating, Saved: host.NewSaveName(), CreatedAt: time.Now(),
		Shape: sb.Shape, Rootfs: sb.Rootfs, VCPU: sb.VCPU, MemMiB: sb.MemMiB, DiskMiB: sb.DiskMiB,
	}
	if sb.Status != api.StatusRunning && snap.Type == api.SnapshotFull {
		snap.Saved, snap.Durable = sb.Saved, sb.Saved == sb.Durable // they share it
	}
	unlockSnapshot, err := c.locks.try(snap.ID) // nobody else knows the id yet
	if err != nil {
		return api.Snapshot{}, err
	}
	defer unlockSnapshot()
	if err := c.store.AddSnapshot(ctx, snap); errors.Is(err, store.ErrNameTaken) {
		return api.Snapshot{}, api.Errorf(api.ReasonConflict, "a snapshot is already named %q; delete it, or choose another name", snap.Name)
	} else if err != nil {
		return api.Snapshot{}, err
	}
	switch {
	case sb.Status == api.StatusRunning:
		c.activity.touch(sb.ID, 0)
		err = c.host.Save(ctx, refOf(sb), snap.Saved, snap.Type == api.SnapshotDisk)
	case snap.Type == api.SnapshotDisk:
		err = ownState(sb, c.host.CopyDisk(ctx, sb.Saved, snap.Saved))
	default:
		err = ownState(sb, c.host.CheckSaved(ctx, sb.Saved))
	}
	unlock()
	var size int64
	if err == nil {
		size, err = c.host.Size(ctx, snap.Saved, sizeWait)
	}
	if err == nil {
		err = c.store.FinishSnapshot(ctx, snap, size)
	}
	if err != nil {
		return api.Snapshot{}, errors.Join(err, c.deleteSnapshot(ctx, snap))
	}
	c.later(taskUpload, owner, snap.Saved)
	return snapshotView(snap), nil
}

func (c *Control) snapshot(ctx context.Context, owner, idOrName string) (*store.Snapshot, error) {
	snap, err := c.store.Snapshot(ctx, owner, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		return nil, api.Errorf(api.ReasonNotFound, "no snapshot has the id or name %.64q; list them to find it", idOrName)
	}
	return snap, err
}

func (c *Control) readySnapshot(ctx context.Context, owner, idOrName string) (*store.Snapshot, error) {
	snap, err := c.snapshot(ctx, owner, idOrName)
	if err == nil && snap.Status != api.SnapshotReady {
		err = api.Errorf(api.ReasonConflict, "snapshot %s is still being taken; try again when it is ready", snap.ID)
	}
	return snap, err
}

// GetSnapshot describes a snapshot.
func (c *Control) GetSnapshot(ctx context.Context, owner, idOrName string) (api.Snapshot, error) {
	snap, err := c.snapshot(ctx, owner, idOrName)
	if err != nil {
		return api.Snapshot{}, err
	}
	return snapshotView(snap), nil
}

// ListSnapshots returns a page of an owner's snapshots, or of those of one sandbox,
// newest first, and how many there are.
func (c *Control) ListSnapshots(ctx context.Context, owner, sandboxID string, limit, offset int) (page []api.Snapshot, total int, err error) {
	records, total, err := c.store.Snapshots(ctx, owner, sandboxID, limit, offset)
	for _, snap := range records {
		page = append(page, snapshotView(snap))
	}
	return page, total, err
}

// DeleteSnapshot returns once a snapshot is gone. Sandboxes that were started from
// it are not affected.
func (c *Control) DeleteSnapshot(ctx context.Context, owner, idOrName string) (api.Snapshot, error) {
	snap, err := c.snapshot(ctx, owner, idOrName)
	if err != nil {
		return api.Snapshot{}, err
	}
	unlock, err := c.locks.take(ctx, snap.ID)
	if err != nil {
		return api.Snapshot{}, err
	}
	defer unlock()
	snap.Status = api.SnapshotDeleting
	return snapshotView(snap), c.deleteSnapshot(ctx, snap)
}

func (c *Control) deleteSnapshot(ctx context.Context, snap *store.Snapshot) error {
	err := c.store.DeleteSnapshot(ctx, snap.ID)
	if api.ReasonOf(err) == api.ReasonDiskFull { // then its files must go first
		if err = c.release(ctx, snap.Saved, snap.ID); err == nil {
			err = c.store.DeleteSnapshot(ctx, snap.ID)
		}
	}
	if err != nil {
		return err
	}
	return c.release(ctx, snap.Saved, "")
}

func snapshotView(snap *store.Snapshot) api.Snapshot {
	return api.Snapshot{
		ID: snap.ID, SandboxID: snap.SandboxID, Name: snap.Name, Type: snap.Type, Status: snap.Status,
		Shape: snap.Shape, Rootfs: snap.Rootfs, VCPU: snap.VCPU, MemMiB: snap.MemMiB, DiskMiB: snap.DiskMiB, SizeBytes: snap.SizeBytes,
		CreatedAt: api.Time{Time: snap.CreatedAt}, ReadyAt: happened(snap.ReadyAt), Durable: snap.Durable,
	}
}

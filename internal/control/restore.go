//go:build linux

package control

import (
	"cmp"
	"context"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// snapshotTemplate restores a user's snapshot at sb's size. Memory fixes that
// size; a disk can be booted at any.
func snapshotTemplate(snap *store.Snapshot, sb *store.Sandbox, cold bool) (host.Template, error) {
	template := host.Template{
		Image: snap.Rootfs, VCPUs: sb.VCPU, MemMiB: sb.MemMiB, DiskMiB: snap.DiskMiB, Saved: snap.Saved, Cold: cold || snap.Type == api.SnapshotDisk,
		Where: api.Placement{NodeSelector: sb.NodeSelector},
	}
	if !template.Cold && (sb.VCPU != snap.VCPU || sb.MemMiB != snap.MemMiB) {
		return template, invalid("snapshot %s holds the memory of a %s, which cannot run as a %s; cold_boot starts from its disk alone, at any shape",
			snap.ID, snap.Shape, sb.Shape)
	}
	return template, nil
}

// fromSnapshot is fromImage for a request that names a snapshot.
func (c *Control) fromSnapshot(ctx context.Context, sb *store.Sandbox, request api.CreateRequest) (host.Template, error) {
	snap, err := c.readySnapshot(ctx, sb.Owner, request.SnapshotID)
	if err != nil {
		return host.Template{}, err
	}
	size, err := FindShape(cmp.Or(request.Shape, snap.Shape))
	if err != nil {
		return host.Template{}, err
	}
	sb.SnapshotID = snap.ID
	setSize(sb, size, snap.Rootfs, cmp.Or(request.DiskMiB, snap.DiskMiB))
	template, err := snapshotTemplate(snap, sb, request.ColdBoot)
	switch {
	case request.Rootfs != "" && request.Rootfs != snap.Rootfs:
		err = invalid("snapshot %s has the rootfs %s; leave rootfs out", snap.ID, snap.Rootfs)
	case sb.DiskMiB < snap.DiskMiB:
		err = invalid("disk_mib cannot be less than the snapshot's %d", snap.DiskMiB)
	case sb.DiskMiB > snap.DiskMiB && !template.Cold:
		err = invalid("a full snapshot fixes disk_mib at %d; leave it out, and resize the sandbox afterwards", snap.DiskMiB)
	}
	return template, err
}

// Rollback puts a snapshot's state in a running or paused sandbox's place, and
// returns once it can run commands. The sandbox keeps its id, name, env, labels
// and lifetime. wait is as for Create.
func (c *Control) Rollback(ctx context.Context, owner, id string, request api.RollbackRequest, wait time.Duration) (api.Sandbox, error) {
	return c.change(ctx, owner, id, func(sb *store.Sandbox) (*store.Sandbox, error) {
		snap, err := c.readySnapshot(ctx, owner, request.SnapshotID)
		if err := cmp.Or(err, need(sb, api.StatusRunning, api.StatusPaused, api.StatusError)); err != nil {
			return nil, err
		}
		template, err := snapshotTemplate(snap, sb, request.ColdBoot)
		if err := cmp.Or(err, c.MayRun(ctx, owner)); err != nil {
			return nil, err
		}
		done, err := c.mayGrow(ctx, owner, snap.DiskMiB-sb.DiskMiB)
		if err != nil {
			return nil, err
		}
		defer done()
		return c.replaceVM(ctx, sb, template, wait, func(sb *store.Sandbox) {
			sb.SnapshotID, sb.Rootfs, sb.DiskMiB = snap.ID, snap.Rootfs, snap.DiskMiB
			sb.Durable, sb.DurableAt = "", time.Time{}
			if snap.Durable && !template.Cold {
				sb.Durable, sb.DurableAt = snap.Saved, snap.CreatedAt
			}
		})
	})
}

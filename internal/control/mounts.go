//go:build linux

package control

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// findMount checks what a request asks for, and names its disk by id.
func (c *Control) findMount(ctx context.Context, owner string, asked api.DiskMount) (api.DiskMount, error) {
	m, err := cleanMount(asked)
	if err != nil {
		return m, err
	}
	d, err := c.findDisk(ctx, owner, m.DiskID)
	if err == nil {
		m.DiskID = d.ID
	}
	return m, err
}

// mountsFor finds and checks the disks that a create names.
func (c *Control) mountsFor(ctx context.Context, sb *store.Sandbox, asked []api.DiskMount) (mounts []store.Mount, _ error) {
	for _, one := range asked {
		m, err := c.findMount(ctx, sb.Owner, one)
		if err == nil {
			mounts, err = withMount(mounts, m, api.ReasonInvalid)
		}
		if err != nil {
			return nil, err
		}
	}
	return mounts, nil
}

// maySnapshot refuses a sandbox whose saved state would hold a disk's credentials.
func maySnapshot(sb *store.Sandbox) error {
	if len(sb.Mounts) > 0 {
		return api.Errorf(api.ReasonConflict, "sandbox %s has disks, whose credentials a snapshot would hold; detach them first", sb.ID)
	}
	return nil
}

// plannedMount is one of a sandbox's mounts, with how it stands.
type plannedMount struct {
	api.AttachedDisk
	// spec has no ID if no attempt could succeed.
	spec host.MountSpec
}

func (p *plannedMount) settle(failure string) {
	p.MountStatus, p.MountError = api.MountMounted, strings.ToValidUTF8(fmt.Sprintf("%.600s", failure), "?")
	if failure != "" {
		p.MountStatus = api.MountError
	}
}

// planMounts has each of a sandbox's mounts as pending, or else as an error that its records show.
func (c *Control) planMounts(ctx context.Context, sb *store.Sandbox) (plan []*plannedMount, _ error) {
	for _, m := range sb.Mounts {
		d, err := c.findDisk(ctx, sb.Owner, m.DiskID)
		if err != nil {
			return nil, err
		}
		p := &plannedMount{AttachedDisk: api.AttachedDisk{
			DiskID: d.ID, Name: d.Name, Kind: api.DiskKindS3, Config: d.Config, MountPath: m.MountPath, SubPath: m.SubPath, MountStatus: api.MountPending,
		}}
		plan = append(plan, p)
		place, placeErr := locateBucket(d.Config)
		keys, err := c.credentialsOf(d)
		if err := cmp.Or(placeErr, err); err != nil {
			p.settle(err.Error())
		} else if denial := place.denial(sb.Egress); denial != "" {
			p.settle(denial)
		} else {
			id := sha256.Sum256(fmt.Appendf(nil, "%q %x", m.DiskMount, d.CredentialsSealed))
			p.spec = host.MountSpec{ID: fmt.Sprintf("%.12x", id), Path: m.MountPath, SubPath: m.SubPath, Config: place.DiskConfig, Credentials: keys}
		}
	}
	return plan, nil
}

// mountDisks brings a new VM's mounts into line with its record. The caller holds the sandbox's lock.
// A mount that fails does not fail its sandbox.
func (c *Control) mountDisks(ctx context.Context, sb *store.Sandbox) {
	if _, err := c.syncMounts(ctx, sb, everyMount); err != nil {
		c.log.Error("cannot mount a sandbox's disks", "sandbox", sb.ID, "error", err)
	}
}

func everyMount(store.Mount) bool { return true }

// remount is mountDisks for a caller that does not hold the lock.
func (c *Control) remount(ctx context.Context, id string) error {
	sb, unlock, err := c.hold(ctx, id)
	if api.ReasonOf(err) == api.ReasonNotFound { // its create was refused
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()
	if sb.Status == api.StatusRunning {
		_, err = c.syncMounts(ctx, sb, everyMount)
	}
	return err
}

// syncMounts makes those of the chosen mounts that a running sandbox lacks, and records
// how that went. The caller holds its lock.
func (c *Control) syncMounts(ctx context.Context, sb *store.Sandbox, chosen func(store.Mount) bool) ([]*plannedMount, error) {
	ctx = context.WithoutCancel(ctx)
	plan, err := c.planMounts(ctx, sb)
	var (
		specs []host.MountSpec
		tried []int
	)
	for i, p := range plan {
		if p.spec.ID != "" && chosen(sb.Mounts[i]) {
			specs, tried = append(specs, p.spec), append(tried, i)
		} else if failure := sb.Mounts[i].Failure; p.spec.ID != "" && failure != "" {
			p.settle(failure)
		}
	}
	if len(specs) == 0 {
		return plan, err
	}
	failures, err := c.host.Mount(ctx, refOf(sb), specs)
	mounts := slices.Clone(sb.Mounts)
	for n, i := range tried {
		switch {
		case api.ReasonOf(err) == api.ReasonPreparing:
		case err != nil:
			plan[i].settle(err.Error())
		default:
			plan[i].settle(failures[n])
		}
		mounts[i].Failure = plan[i].MountError
	}
	if api.ReasonOf(err) == api.ReasonPreparing {
		c.workers.Go(func() { c.mountOnceBuilt(refOf(sb)) })
	}
	if slices.Equal(mounts, sb.Mounts) {
		return plan, nil
	}
	_, err = c.setMounts(ctx, sb.ID, mounts)
	return plan, err
}

func (c *Control) mountOnceBuilt(ref host.Ref) {
	err := c.host.PrepareMounts(c.ctx, ref)
	if err == nil {
		err = c.remount(c.ctx, ref.ID)
	} else if sb, unlock, holdErr := c.hold(c.ctx, ref.ID); holdErr == nil {
		defer unlock()
		for i := range sb.Mounts {
			sb.Mounts[i].Failure = fmt.Sprintf("%.600s", err)
		}
		_, _ = c.setMounts(c.ctx, sb.ID, sb.Mounts) // or they stay pending, and a listing tries again
	}
	if err != nil && c.ctx.Err() == nil {
		c.log.Error("cannot mount a sandbox's disks", "sandbox", ref.ID, "error", err)
	}
}

func (c *Control) setMounts(ctx context.Context, id string, mounts []store.Mount) (*store.Sandbox, error) {
	return c.update(ctx, id, func(sb *store.Sandbox, _ time.Time) error {
		sb.Mounts = mounts
		return nil
	})
}

// AttachDisk mounts a disk in a running sandbox. It stays attached if the mount fails, and
// asking again for the same then makes another attempt.
func (c *Control) AttachDisk(ctx context.Context, owner, id string, asked api.DiskMount) (api.DiskAttached, error) {
	sb, unlock, err := c.holdOwn(ctx, owner, id)
	if err != nil {
		return api.DiskAttached{}, err
	}
	defer unlock()
	m, err := c.findMount(ctx, owner, asked)
	if err := cmp.Or(err, need(sb, api.StatusRunning)); err != nil {
		return api.DiskAttached{}, err
	}
	c.activity.touch(id, 1)
	defer c.activity.touch(id, -1)
	same := func(other store.Mount) bool { return other.DiskMount == m }
	if i := slices.IndexFunc(sb.Mounts, same); i < 0 {
		var mounts []store.Mount
		if mounts, err = withMount(sb.Mounts, m, api.ReasonConflict); err == nil {
			sb, err = c.setMounts(ctx, id, mounts)
		}
	} else if plan, _ := c.surveyMounts(ctx, sb); plan != nil && plan[i].MountStatus == api.MountMounted {
		err = api.Errorf(api.ReasonConflict, "that disk is mounted at %q already", m.MountPath)
	}
	if err != nil {
		return api.DiskAttached{}, err
	}
	plan, err := c.syncMounts(ctx, sb, same)
	if err != nil {
		return api.DiskAttached{}, err
	}
	made := plan[slices.IndexFunc(sb.Mounts, same)]
	return api.DiskAttached{ID: id, OK: true, MountStatus: made.MountStatus, MountError: made.MountError}, nil
}

// surveyMounts asks a running sandbox's guest how its mounts stand. One that is neither
// there nor known to have failed is pending.
func (c *Control) surveyMounts(ctx context.Context, sb *store.Sandbox) ([]*plannedMount, error) {
	plan, err := c.planMounts(ctx, sb)
	if len(plan) == 0 || sb.Status != api.StatusRunning {
		return plan, err
	}
	working, err := c.host.Mounts(ctx, refOf(sb))
	for i, p := range plan {
		switch {
		case p.spec.ID == "":
		case err != nil:
			p.settle(err.Error())
		case slices.Contains(working, p.spec.ID):
			p.settle("")
		case sb.Mounts[i].Failure != "":
			p.settle(sb.Mounts[i].Failure)
		}
	}
	return plan, nil
}

// AttachedDisks returns a page of a sandbox's mounts, oldest first, and how many there are. It
// first makes any that is missing, as when its client was killed or a crash cut an attach short.
func (c *Control) AttachedDisks(ctx context.Context, owner, id string, limit, offset int) (page []api.AttachedDisk, total int, _ error) {
	sb, err := c.record(ctx, owner, id)
	if err != nil || sb.Status.Ended() {
		return nil, 0, err
	}
	plan, err := c.surveyMounts(ctx, sb)
	if sb.Status == api.StatusRunning && slices.ContainsFunc(plan, func(p *plannedMount) bool { return p.MountStatus == api.MountPending }) {
		plan, err = c.mendMounts(ctx, id)
	}
	for _, p := range window(plan, limit, offset) {
		page = append(page, p.AttachedDisk)
	}
	return page, len(plan), err
}

func (c *Control) mendMounts(ctx context.Context, id string) ([]*plannedMount, error) {
	sb, unlock, err := c.hold(ctx, id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return c.syncMounts(ctx, sb, func(m store.Mount) bool { return m.Failure == "" && sb.Status == api.StatusRunning })
}

// DetachDisk writes out a mount's open files, and ends it. mountPath may be
// empty if the sandbox has the disk at one path only.
func (c *Control) DetachDisk(ctx context.Context, owner, id, disk, mountPath string) error {
	sb, unlock, err := c.holdOwn(ctx, owner, id)
	if err != nil {
		return err
	}
	defer unlock()
	d, err := c.findDisk(ctx, owner, disk)
	if err := cmp.Or(err, need(sb, api.StatusRunning)); err != nil {
		return err
	}
	named := func(m store.Mount) bool {
		return m.DiskID == d.ID && (mountPath == "" || m.MountPath == path.Clean(mountPath))
	}
	kept := slices.DeleteFunc(slices.Clone(sb.Mounts), named)
	switch count := len(sb.Mounts) - len(kept); {
	case count == 0 && mountPath == "":
		return api.Errorf(api.ReasonNotFound, "disk %s is not attached to sandbox %s", d.Name, id)
	case count == 0:
		return api.Errorf(api.ReasonNotFound, "disk %s is not attached to sandbox %s at %.100q", d.Name, id, mountPath)
	case count > 1:
		return invalid("disk %s is attached at %d paths; say which with mount_path", d.Name, count)
	}
	c.activity.touch(id, 1)
	defer c.activity.touch(id, -1)
	// The record follows, so that a snapshot is refused for as long as the guest has the credentials in use.
	ctx = context.WithoutCancel(ctx)
	if err := c.host.Unmount(ctx, refOf(sb), sb.Mounts[slices.IndexFunc(sb.Mounts, named)].MountPath); err != nil {
		return api.Errorf(cmp.Or(api.ReasonOf(err), api.ReasonInternal), "disk %s is still attached: %.600v", d.Name, err)
	}
	_, err = c.setMounts(ctx, id, kept)
	return err
}

//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/fleet"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Pause returns once a sandbox is safely on disk, and its VM is gone. If it
// fails, the sandbox goes on running.
func (c *Control) Pause(ctx context.Context, owner, id string) (api.Sandbox, error) {
	seen, err := c.record(ctx, owner, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	return c.change(ctx, owner, id, func(sb *store.Sandbox) (*store.Sandbox, error) {
		if seen.Status == api.StatusPausing && sb.Status == api.StatusPaused {
			return sb, nil // this call has joined another
		}
		if sb.Status == api.StatusPaused {
			return nil, api.Errorf(api.ReasonConflict, "sandbox %s is paused already", sb.ID)
		}
		if err := need(sb, api.StatusRunning); err != nil {
			return nil, err
		}
		return c.pause(ctx, sb, "")
	})
}

func (c *Control) pause(ctx context.Context, sb *store.Sandbox, reason string) (*store.Sandbox, error) {
	ctx, ref := context.WithoutCancel(ctx), refOf(sb)
	// Asked first: on a full disk, the intent might be written and its undoing not.
	if err := c.host.CheckRoom(ctx, 0, 0); err != nil {
		return nil, err
	}
	if _, err := c.move(ctx, sb.ID, api.StatusPausing, reason, func(sb *store.Sandbox) { sb.Saved = ref.PauseName() }); err != nil {
		return nil, err
	}
	began, fate := time.Now(), "was paused"
	if reason != "" {
		fate += " (" + reason + ")"
	}
	vm, err := c.host.Pause(ctx, ref, fate+"; what it was running goes on if it is resumed, but without this connection")
	if fleet.Unreachable(err) && api.ReasonOf(err) != api.ReasonUnavailable { // so it is settled once that is known
		return nil, reword(err, "it is not known yet whether it was paused, since ")
	} else if err != nil {
		_, undoErr := c.move(ctx, sb.ID, api.StatusRunning, "", func(sb *store.Sandbox) { sb.StartedAt = began })
		return nil, errors.Join(err, undoErr)
	}
	c.keepLogs(ctx, sb.ID, vm.Logs)
	if reason != reasonMoving { // which cannot wait
		defer c.later(taskUpload, sb.Owner, ref.PauseName())
	}
	return c.move(ctx, sb.ID, api.StatusPaused, reason, func(sb *store.Sandbox) { sb.Overtime = vm.Ran.Truncate(time.Microsecond) })
}

// savedTemplate restores the state that sb names, at sb's size.
func savedTemplate(sb *store.Sandbox, cold bool) host.Template {
	return host.Template{
		Image: sb.Rootfs, VCPUs: sb.VCPU, MemMiB: sb.MemMiB, DiskMiB: sb.DiskMiB, Saved: sb.Saved, Cold: cold, Unpooled: true,
		Where: api.Placement{NodeSelector: sb.NodeSelector},
	}
}

// ownState keeps the loss of a sandbox's saved state from reading as if the sandbox were unknown.
func ownState(sb *store.Sandbox, err error) error {
	if api.ReasonOf(err) == api.ReasonNotFound {
		return api.Errorf(api.ReasonUnrestorable, "the saved state of sandbox %s is missing; put snapshots/%s back from a backup", sb.ID, sb.Saved)
	}
	return err
}

// Resume returns once a paused sandbox can run commands. wait is as for Create.
// Whatever fails, the saved state is kept.
func (c *Control) Resume(ctx context.Context, owner, id string, request api.ResumeRequest, wait time.Duration) (api.Sandbox, error) {
	return c.change(ctx, owner, id, func(sb *store.Sandbox) (*store.Sandbox, error) {
		err := cmp.Or(need(sb, api.StatusPaused, api.StatusError), c.checkHost(ctx, api.Placement{HostID: request.HostID}))
		if err == nil && request.LastDurable && sb.Durable == "" {
			err = api.Errorf(api.ReasonConflict, "no state of sandbox %s has reached a bucket; leave last_durable out", sb.ID)
		}
		if err != nil {
			return nil, err
		}
		return c.resume(ctx, sb, request, wait)
	})
}

func (c *Control) resume(ctx context.Context, sb *store.Sandbox, request api.ResumeRequest, wait time.Duration) (*store.Sandbox, error) {
	template := savedTemplate(sb, request.ColdBoot)
	if template.Where.HostID = request.HostID; request.LastDurable {
		template.Saved = sb.Durable
	}
	resumed, err := c.replaceVM(ctx, sb, template, wait, func(*store.Sandbox) {})
	passing := append([]api.Reason{api.ReasonNoCapacity, api.ReasonPreparing, api.ReasonDiskFull, api.ReasonUnavailable}, accountRefusals...)
	if request.HostID != "" { // which says nothing of the other hosts
		passing = append(passing, api.ReasonUnrestorable)
	}
	if err = ownState(sb, err); err != nil && api.ReasonOf(err) == "" && !request.ColdBoot {
		err = fmt.Errorf("%w; try again, or use cold_boot to start from its disk", err)
	}
	if err != nil && !slices.Contains(passing, api.ReasonOf(err)) && ctx.Err() == nil {
		_, moveErr := c.move(ctx, sb.ID, api.StatusError, err.Error())
		return nil, errors.Join(err, moveErr)
	}
	return resumed, err
}

// beginResume records the intent, and names the new VM. Its generation is raised by a random step, since a
// pause is named for that: records that were put back from a backup must not name again what the bucket has.
func (c *Control) beginResume(ctx context.Context, sb *store.Sandbox) (next host.Ref, _ error) {
	// An earlier try may have started one on a host that then fell silent.
	if err := cmp.Or(c.stop(ctx, nextRef(sb), "did not start"), c.useNow(ctx, sb.ID)); err != nil {
		return next, err
	}
	reason := ""
	if moving(sb) {
		reason = reasonMoving
	}
	resuming, err := c.move(ctx, sb.ID, api.StatusResuming, reason, func(sb *store.Sandbox) { sb.Generation += 1 + rand.Int64N(1<<32) })
	if err != nil {
		return next, err
	}
	return nextRef(resuming), nil
}

// replaceVM starts a new VM for a running or paused sandbox, whose record edit
// brings into line with template. Only then does it give up the old VM or saved
// state, so a failure loses nothing.
func (c *Control) replaceVM(ctx context.Context, sb *store.Sandbox, template host.Template, wait time.Duration, edit func(*store.Sandbox)) (*store.Sandbox, error) {
	env, err := c.envOf(sb)
	if err := cmp.Or(err, c.host.Prepare(ctx, template, wait)); err != nil {
		return nil, err
	}
	future := *sb
	edit(&future)
	traffic, err := c.trafficOf(ctx, sb, false)
	spec, specErr := c.specOf(ctx, &future, template, env, traffic)
	if err := cmp.Or(err, specErr); err != nil {
		return nil, err
	}
	ctx, next := context.WithoutCancel(ctx), nextRef(sb)
	if sb.Status != api.StatusRunning {
		if next, err = c.beginResume(ctx, sb); err != nil {
			return nil, err
		}
	}
	var running *store.Sandbox
	spec.Same = template.Unpooled && (template.Saved == sb.Saved || template.Saved == sb.Durable)
	if spec.Same && template.Saved == sb.Durable && sb.DurableAt.Before(sb.ResumedAt) && sb.DiskMiB > api.DiskStepMiB { // it may have been resized since
		spec.GrowToMiB = sb.DiskMiB
	}
	vm, err := c.host.Start(ctx, next, spec)
	if err == nil {
		running, err = c.move(ctx, sb.ID, api.StatusRunning, "", edit, startedAs(vm), func(sb *store.Sandbox) { sb.Generation = next.Generation })
	}
	if err != nil {
		err = errors.Join(err, c.stop(ctx, next, "did not start"))
		if sb.Status != api.StatusRunning {
			_, undoErr := c.move(ctx, sb.ID, sb.Status, sb.StatusReason)
			err = errors.Join(err, undoErr)
		}
		return nil, err
	}
	c.activity.touch(sb.ID, 0)
	c.mountDisks(ctx, running)
	c.listenTo(running)
	c.adoptProcesses(running, spec.Same)
	if c.releaseLater(sb.Saved); spec.Same && template.Saved != sb.Saved {
		c.releaseLater(template.Saved)
	}
	if err := c.stop(ctx, refOf(sb), "was rolled back"); !fleet.Unreachable(err) { // or its steward sees to it
		return running, err
	}
	return running, nil
}

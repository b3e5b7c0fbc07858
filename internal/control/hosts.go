//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/fleet"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// reasonMoving is that of a sandbox which the cluster has paused, and will resume.
const reasonMoving = "it is being moved to another host"

// Hosts describes the machines. Only an operator is told more than their size and state.
func (c *Control) Hosts(ctx context.Context, forOperator bool) (views []api.Host, _ error) {
	rootfses := c.Rootfs().Rootfs
	if c.fleet == nil {
		view, err := c.localHost(ctx)
		view.Rootfses = rootfses
		return []api.Host{view}, err
	}
	all, err := c.fleet.Refresh(ctx)
	for _, h := range all {
		view, err := c.fleet.View(ctx, h)
		if err != nil {
			return nil, err
		}
		if view.Rootfses = rootfses; !forOperator {
			view.Labels, view.Address, view.Version, view.VMM = nil, "", "", ""
		}
		views = append(views, view)
	}
	return views, err
}

func (c *Control) localHost(ctx context.Context) (api.Host, error) {
	status := c.host.Status()
	live, err := c.store.LiveSandboxes(ctx)
	free := status.MemMiB
	for _, sb := range live {
		if sb.Status == api.StatusRunning {
			free -= sb.MemMiB
		}
	}
	return api.Host{ID: api.LocalHost, Status: api.HostActive, FreeMiB: max(free, 0), VMCount: status.Sandboxes, CPUs: status.CPUs, MemMiB: status.MemMiB}, err
}

// checkHost refuses a host that does not exist, and on one machine what only a cluster could do.
func (c *Control) checkHost(ctx context.Context, p api.Placement) error {
	switch {
	case c.fleet != nil:
		if p.HostID != "" {
			if _, err := c.store.Host(ctx, p.HostID); errors.Is(err, store.ErrNotFound) {
				return fleet.NoHost(p.HostID)
			}
		}
		return api.CheckHostLabels(p.NodeSelector)
	case p.HostID != "" && p.HostID != api.LocalHost:
		return fleet.NoHost(p.HostID)
	case len(p.NodeSelector) > 0:
		return invalid("this server is one machine, which has no labels; leave node_selector out")
	}
	return nil
}

// changeHost describes what act makes of a host.
func (c *Control) changeHost(ctx context.Context, id string, act func(*store.Host) (*store.Host, error)) (api.Host, error) {
	if c.fleet == nil {
		return api.Host{}, api.Errorf(api.ReasonConflict, "this server is one machine, so its sandboxes have nowhere else to go; see the manual's page on clusters")
	}
	h, err := c.store.Host(ctx, id)
	if err == nil {
		h, err = act(h)
	}
	if errors.Is(err, store.ErrNotFound) {
		return api.Host{}, fleet.NoHost(id)
	} else if err != nil {
		return api.Host{}, err
	}
	view, err := c.fleet.View(ctx, h)
	view.Rootfses = c.Rootfs().Rootfs
	return view, err
}

// Drain has a host take no new work, and its sandboxes moved as others have room. Without draining, it ends that.
func (c *Control) Drain(ctx context.Context, id string, draining bool) (api.Host, error) {
	var marked *store.Host
	view, err := c.changeHost(ctx, id, func(*store.Host) (_ *store.Host, err error) {
		defer c.later(taskSweep, "", "")
		marked, err = c.store.SetDraining(ctx, id, draining)
		return marked, err
	})
	if err == nil && draining && view.Status == api.HostDraining && !view.Drained {
		view.Obstacle, err = c.obstacleToDrain(ctx, marked)
	}
	return view, err
}

// obstacleToDrain says which of the conditions in turnToMove does not hold, if any.
func (c *Control) obstacleToDrain(ctx context.Context, from *store.Host) (string, error) {
	if _, err := c.bucket.Claim(ctx); err != nil {
		return fmt.Sprintf("the bucket is not working (%v)", err), nil
	}
	if from.Leaving { // its sandboxes are paused, room or not
		return "", nil
	}
	const few = 32
	vms, err := c.store.AssignedTo(ctx, from.ID)
	vms = slices.DeleteFunc(vms, func(vm *store.Assigned) bool { return !vm.Wanted || vm.Kind != store.KindUser })
	for _, vm := range vms[:min(len(vms), few)] {
		sb, err := c.store.AnySandbox(ctx, vm.SandboxID)
		if err != nil {
			return "", err
		}
		if fits, err := c.fleet.HasRoom(ctx, sb, from); err != nil {
			return "", err
		} else if !fits {
			return fmt.Sprintf("no other host can take sandbox %s, which needs room for %d MiB, the same monitor and model of CPU, and the labels of its node_selector; add a host, or pause or destroy it", sb.ID, sb.MemMiB), nil
		}
	}
	return "", err
}

// RemoveHost forgets one that is dead or drained.
func (c *Control) RemoveHost(ctx context.Context, id string) (api.Host, error) {
	return c.changeHost(ctx, id, func(h *store.Host) (*store.Host, error) {
		defer c.later(taskSweep, "", "")
		return h, c.fleet.Remove(ctx, h)
	})
}

// moves returns a job for each sandbox that is on a draining host, or on its way from one.
func (c *Control) moves(ctx context.Context) (jobs []store.Job, _ error) {
	paused, err := c.store.PausedFor(ctx, api.StatusPaused, reasonMoving)
	running, runningErr := c.store.OnDrainingHosts(ctx)
	for _, id := range append(idsOf(paused), running...) {
		jobs = append(jobs, store.Job{Task: taskMove, ID: id})
	}
	return jobs, cmp.Or(err, runningErr)
}

// moveJob takes a sandbox as far as it can now. The sweep brings it back for the rest.
func (c *Control) moveJob(ctx context.Context, sb *store.Sandbox) (err error) {
	if unsettled(sb) {
		return c.settle(ctx, sb, causeInterrupted)
	}
	if sb.Status == api.StatusRunning {
		done, err := c.turnToMove(ctx, sb)
		if done == nil {
			return err
		}
		defer done()
		if sb, err = c.pause(ctx, sb, reasonMoving); err != nil {
			return err
		}
	}
	if !moving(sb) {
		return nil
	}
	// Even if there is nowhere to resume it, its host can then go.
	if err := c.upload(ctx, store.Stored{Owner: sb.Owner, Name: sb.Saved}, true); err != nil {
		return err
	}
	if held, err := c.holdIfBarred(sb); held || err != nil {
		return err
	}
	if _, err = c.resume(ctx, sb, api.ResumeRequest{}, uploadWait); api.ReasonOf(err) == api.ReasonNoCapacity || api.ReasonOf(err) == api.ReasonOverQuota {
		return nil
	}
	return err
}

func moving(sb *store.Sandbox) bool { return sb.StatusReason == reasonMoving && !sb.Status.Ended() }

// turnToMove returns nil for a sandbox that is to run on, since it could not be resumed and its host is not about to
// stop. Where room is scarce moves take turns, until done, so that no two count on the same.
func (c *Control) turnToMove(ctx context.Context, sb *store.Sandbox) (done func(), _ error) {
	const ample = 256
	from, err := c.store.Host(ctx, sb.Host)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, nil
	case err != nil || from.Lost || sb.Kind != store.KindUser || (!from.Leaving && !from.Draining):
		return nil, err
	case from.Leaving:
		return func() {}, nil
	}
	room, err := c.store.Room(ctx, sb.MemMiB)
	if _, claimErr := c.bucket.Claim(ctx); err != nil || claimErr != nil {
		return nil, cmp.Or(err, claimErr)
	}
	if done = func() {}; room < ample || len(sb.NodeSelector) > 0 {
		if done, err = c.locks.take(ctx, taskMove); err != nil {
			return nil, err
		}
	}
	if fits, err := c.fleet.HasRoom(ctx, sb, from); !fits {
		done()
		return nil, err
	}
	return done, nil
}

// awaitMove gives a sandbox that is being moved some time to arrive, so that its owner's next call need not fail.
func (c *Control) awaitMove(ctx context.Context, sb *store.Sandbox) (_ *store.Sandbox, err error) {
	const patience = 30 * time.Second
	for deadline := time.Now().Add(patience); err == nil && c.fleet != nil && moving(sb) && time.Now().Before(deadline); {
		if err = delay(ctx, 50*time.Millisecond); err == nil {
			sb, err = c.record(ctx, sb.Owner, sb.ID)
		}
	}
	return sb, err
}

//go:build linux

package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/fleet"
	"github.com/mayfly-vm/mayfly/internal/store"
)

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

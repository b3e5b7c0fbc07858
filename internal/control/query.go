//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

func (c *Control) record(ctx context.Context, owner, id string) (*store.Sandbox, error) {
	sb, err := c.store.Sandbox(ctx, owner, id)
	return sb, missing(id, err)
}

func missing(id string, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return NoSandbox(id)
	}
	return err
}

// NoSandbox is the answer about one that does not exist, or is not the caller's.
func NoSandbox(id string) error {
	return api.Errorf(api.ReasonNotFound, "no sandbox has the id %.64q; list them to find it", id)
}

// Get describes a sandbox, live or ended.
func (c *Control) Get(ctx context.Context, owner, id string) (api.Sandbox, error) {
	return c.viewOf(c.record(ctx, owner, id))
}

// Filter selects sandboxes.
type Filter = store.Filter

// List returns a page of an owner's sandboxes, newest first, and how many match in all.
func (c *Control) List(ctx context.Context, owner string, filter Filter) (page []api.Sandbox, total int, err error) {
	for _, status := range filter.Statuses {
		if !slices.Contains(api.Statuses(), status) {
			return nil, 0, invalid("unknown status %.64q; choose from %v", status, api.Statuses())
		}
	}
	if err := checkLabels(filter.Labels); err != nil {
		return nil, 0, err
	}
	records, total, err := c.store.Sandboxes(ctx, owner, filter)
	for _, sb := range records {
		page = append(page, c.view(sb))
	}
	return page, total, err
}

func (c *Control) viewOf(sb *store.Sandbox, err error) (api.Sandbox, error) {
	if err != nil {
		return api.Sandbox{}, err
	}
	return c.view(sb), nil
}

func (c *Control) view(sb *store.Sandbox) api.Sandbox {
	var urls string
	if sb.Ingress && !sb.Status.Ended() {
		urls = c.networking.URLOf(sb.ID)
	}
	var durableAt time.Time
	if sb.Durable != "" {
		durableAt = sb.DurableAt
	}
	meter := sb.Meter.At(time.Now())
	return api.Sandbox{
		ID: sb.ID, Status: sb.Status, StatusReason: sb.StatusReason, Name: sb.Name,
		Shape: sb.Shape, Rootfs: sb.Rootfs, Region: sb.Region, VCPU: sb.VCPU, MemMiB: sb.MemMiB, DiskMiB: sb.DiskMiB,
		Labels: sb.Labels, Envs: sb.EnvNames, Egress: append([]string{}, sb.Egress...), BandwidthQuota: cmp.Or(sb.BandwidthQuota, -1),
		IP: sb.IP, Networks: sb.Networks, IngressEnabled: sb.Ingress, IngressTokenRequired: sb.IngressTokenRequired, IngressURLTemplate: urls,
		CreatedBy: sb.Owner, CreatedAt: api.Time{Time: sb.CreatedAt},
		RunningAt: happened(sb.RunningAt), DestroyedAt: happened(sb.EndedAt), SpawnMS: api.Millis(sb.Spawn),
		PausedAt: happened(sb.PausedAt), LastResumedAt: happened(sb.ResumedAt), ExpiresAt: happened(sb.ExpiresAt),
		ForkedFrom: sb.ForkedFrom, SnapshotID: sb.SnapshotID, Lifetime: sb.Lifetime, SSHKeys: sb.SSHKeys,
		RunningSeconds: meter.Seconds(), Cost: meter.Cost,
		HostID: sb.Host, NodeSelector: sb.NodeSelector, Durable: sb.Saved != "" && sb.Saved == sb.Durable, DurableAt: happened(durableAt),
	}
}

func happened(t time.Time) *api.Time {
	if t.IsZero() {
		return nil
	}
	return &api.Time{Time: t}
}

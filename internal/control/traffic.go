//go:build linux

package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// trafficOf needs the sandbox's lock. While it has a VM, that has the whole record.
func (c *Control) trafficOf(ctx context.Context, sb *store.Sandbox, clearLog bool) (host.Traffic, error) {
	traffic, found, err := c.host.Traffic(ctx, refOf(sb), clearLog)
	if err == nil && !found {
		err = c.store.Traffic(ctx, sb.ID, &traffic)
	}
	if err == nil && clearLog {
		c.noteDenied(sb.ID, traffic.Log)
		traffic.Log, traffic.Incomplete = nil, false
		err = c.store.SetTraffic(ctx, traffic, traffic.Sent, sb.ID)
	}
	return traffic, err
}

func (c *Control) ownTraffic(ctx context.Context, owner, id string, clearLog bool) (*store.Sandbox, host.Traffic, error) {
	sb, unlock, err := c.holdOwn(ctx, owner, id)
	if err != nil {
		return nil, host.Traffic{}, err
	}
	defer unlock()
	traffic, err := c.trafficOf(ctx, sb, clearLog)
	return sb, traffic, err
}

// EgressLog returns what a sandbox has tried to reach, after emptying that if clearLog is set.
func (c *Control) EgressLog(ctx context.Context, owner, id string, clearLog bool) (api.EgressLog, error) {
	_, traffic, err := c.ownTraffic(ctx, owner, id, clearLog)
	log := api.EgressLog{ID: id, Entries: append([]api.Contact{}, traffic.Log...), Incomplete: traffic.Incomplete, Rules: []string{}}
	for _, entry := range log.Entries {
		if entry.Allowed && entry.Port != 0 {
			log.Rules = append(log.Rules, fmt.Sprint(entry.Host, ":", entry.Port))
		}
	}
	slices.Sort(log.Rules)
	if log.Rules = slices.Compact(log.Rules); len(log.Rules) == 0 {
		log.Rules = []string{api.EgressNone}
	}
	return log, err
}

// Bandwidth returns a sandbox's quota, and its use of that.
func (c *Control) Bandwidth(ctx context.Context, owner, id string) (api.Bandwidth, error) {
	sb, traffic, err := c.ownTraffic(ctx, owner, id, false)
	if err != nil {
		return api.Bandwidth{}, err
	}
	b := api.Bandwidth{ID: id, QuotaBytes: -1, RemainingBytes: -1, UsedBytes: traffic.Sent, IngressBytes: traffic.Received}
	if quota := sb.BandwidthQuota; quota > 0 {
		b.QuotaBytes, b.RemainingBytes, b.Capped = quota, max(0, quota-traffic.Sent), traffic.Sent >= quota
	}
	return b, nil
}

// maxQuota is out of reach, and a number that JavaScript can hold.
const maxQuota = 1 << 53

// Recharge adds to a sandbox's quota. One that is unmetered stays so.
func (c *Control) Recharge(ctx context.Context, owner, id string, bytes int64) (api.Bandwidth, error) {
	if bytes < 1 || bytes > api.MaxRechargeBytes {
		return api.Bandwidth{}, invalid("add_bytes must be between 1 and %d (100 GiB)", api.MaxRechargeBytes)
	}
	err := c.changePolicy(ctx, owner, id, func(sb *store.Sandbox) error {
		if sb.BandwidthQuota > 0 {
			sb.BandwidthQuota = min(sb.BandwidthQuota+bytes, maxQuota)
		}
		return nil
	})
	if err != nil {
		return api.Bandwidth{}, err
	}
	return c.Bandwidth(ctx, owner, id)
}

//go:build linux

package host

import (
	"context"
	"time"

	"github.com/mayfly-vm/mayfly/internal/network"
)

// inCluster reports whether other hosts share this one's sandboxes.
func (h *Host) inCluster() bool { return h.Network.Cluster.IsValid() }

// Remote is a member of a private network that is on another host.
type Remote = network.Remote

// SetRemotes replaces those that this host's sandboxes can reach.
func (h *Host) SetRemotes(all []Remote) error { return h.network.SetRemotes(all) }

// Lease lets sandboxes use the network until a time. The kernel enforces that, with or without the daemon.
func (h *Host) Lease(until time.Time) error { return h.network.Lease(until) }

// StandStill stops every sandbox's VM, or lets those go on that it has stopped. It passes over one that
// is being saved, so it is to be called again and again.
func (h *Host) StandStill(ctx context.Context, still bool) {
	h.mu.Lock()
	var all []*vm
	for _, v := range h.sandboxes {
		if v != nil && !v.ending && v.still != still {
			all = append(all, v)
		}
	}
	h.mu.Unlock()
	for _, v := range all {
		if !v.saving.TryLock() {
			continue
		}
		change := v.Continue
		if still {
			change = v.Stop
		}
		err := change(ctx)
		v.saving.Unlock()
		if err != nil && ctx.Err() == nil {
			h.condemn(v, "its host lost touch with the cluster, and could not stop or continue it: "+err.Error())
		}
		h.mu.Lock()
		if v.still = still; !still {
			h.background(func() { h.keepWaking(v) }) // for its clock
		}
		h.mu.Unlock()
	}
}

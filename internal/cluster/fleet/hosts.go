//go:build linux

package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

func factsOf(h *store.Host) (facts node.Facts) {
	_ = json.Unmarshal(h.Report, &facts) // one that has not been heard yet has none
	return facts
}

// Status sums the hosts as of the last tick. Its CPUs and memory are those that one job may use: of up to JudgeHosts.
func (f *Fleet) Status() host.Status { return f.census.Load().status }

// census is what is kept of the hosts' records from one tick to the next.
type census struct {
	status host.Status
	// live is how many are not lost, and ready how many of those have each template.
	live  int
	ready map[string]int
}

func censusOf(hosts []*store.Host) *census {
	c, counted := &census{ready: map[string]int{}}, 0
	all := &c.status
	for _, h := range hosts {
		facts := factsOf(h)
		if h.Lost {
			continue
		}
		c.live++
		for _, key := range h.Ready {
			c.ready[key]++
		}
		all.VMM, all.Emulated = cmp.Or(all.VMM, facts.VMM), all.Emulated || facts.Emulated
		all.Sandboxes, all.Pooled, all.Warming = all.Sandboxes+h.VMs, all.Pooled+facts.Pooled, all.Warming+facts.Warming
		if !h.Draining && !h.Leaving && counted < JudgeHosts {
			counted, all.CPUs, all.MemMiB = counted+1, all.CPUs+facts.CPUs, all.MemMiB+facts.MemMiB
		}
	}
	return c
}

// Refresh brings Status up to date.
func (f *Fleet) Refresh(ctx context.Context) ([]*store.Host, error) {
	hosts, err := f.store.Hosts(ctx)
	if err == nil {
		f.census.Store(censusOf(hosts))
	}
	return hosts, err
}

func (f *Fleet) drained(ctx context.Context, h *store.Host) (bool, error) {
	if h.Lost || h.VMs > 0 || (!h.Draining && !h.Leaving) {
		return false, nil
	}
	// A pause names its state before its VM's record goes, so it is seen as one or the other.
	left, err := f.store.Unuploaded(ctx, h.ID)
	return err == nil && left == 0, err
}

// View describes a host to an operator.
func (f *Fleet) View(ctx context.Context, h *store.Host) (view api.Host, err error) {
	facts := factsOf(h)
	view = api.Host{
		ID: h.ID, Status: api.HostActive, FreeMiB: max(0, facts.MemMiB-h.PromisedMiB), VMCount: h.VMs, CPUs: h.CPUs, MemMiB: facts.MemMiB,
		SeenAt: &api.Time{Time: time.Now().Add(-h.Silence)}, Labels: h.Labels, Address: h.Address, Version: facts.Version, VMM: facts.VMM,
	}
	if h.Lost {
		view.Status, view.FreeMiB = api.HostDead, 0
	} else if h.Draining || h.Leaving {
		view.Status = api.HostDraining
	}
	view.Drained, err = f.drained(ctx, h)
	return view, err
}

// Remove forgets a host that is dead or drained, which can then come back only by joining again.
func (f *Fleet) Remove(ctx context.Context, h *store.Host) error {
	drained, err := f.drained(ctx, h)
	if err == nil && !drained && h.Silence < f.Timeout {
		err = store.ErrInUse
	} else if err == nil {
		err = f.store.RemoveHost(ctx, h.ID, f.Timeout)
	}
	if errors.Is(err, store.ErrInUse) {
		return api.Errorf(api.ReasonConflict, "the host %s is neither dead nor drained; drain it first, and wait for that", h.ID)
	}
	return err
}

// onAll asks every host that has not been given up on, and calls each with the answers in turn.
func onAll[R any](ctx context.Context, f *Fleet, m wire.Method[node.None, R], each func(hostID string, answer R)) error {
	const atOnce = 32
	hosts, err := f.store.Hosts(ctx)
	var (
		calls errgroup.Group
		mu    sync.Mutex
	)
	calls.SetLimit(atOnce)
	for _, h := range slices.DeleteFunc(hosts, func(h *store.Host) bool { return h.Lost }) {
		calls.Go(func() error {
			answer, err := call(ctx, f, peerOf(h), m, node.None{})
			mu.Lock()
			defer mu.Unlock()
			each(h.ID, answer)
			return err
		})
	}
	return repeatable(cmp.Or(err, calls.Wait()))
}

func located(hostID string, holdings []host.Holding) []host.Holding {
	for i := range holdings {
		holdings[i].Host = hostID
	}
	return holdings
}

// Usage measures every host's directories.
func (f *Fleet) Usage(ctx context.Context) (all []host.Holding, free int64, reflinks bool, err error) {
	reflinks = true
	err = onAll(ctx, f, node.Usage, func(id string, s node.Space) {
		all, free, reflinks = append(all, located(id, s.All)...), free+s.Free, reflinks && s.Reflinks
	})
	return all, free, reflinks, err
}

// Verify has every host read its assets and snapshots.
func (f *Fleet) Verify(ctx context.Context) (all []host.Holding, err error) {
	err = onAll(ctx, f, node.Verify, func(id string, checked []host.Holding) { all = append(all, located(id, checked)...) })
	return all, err
}

// Inventory has only Shared: what some host has of the bucket's assets and base snapshots.
func (f *Fleet) Inventory(ctx context.Context) (all host.Inventory, err error) {
	err = onAll(ctx, f, node.Inventory, func(_ string, one host.Inventory) { all.Shared = append(all.Shared, one.Shared...) })
	return all, err
}

//go:build linux

package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// steward polls one host: it renews its lease, and holds what it runs against the records.
type steward struct {
	*Fleet
	peer   peer
	keeper Keeper
	cancel context.CancelFunc

	order *node.Order
	// odd has the VMs that looked wrong at the last poll. Most are merely on their way somewhere.
	odd map[host.Ref]bool

	watching sync.Mutex
	watched  map[host.Ref]context.CancelFunc // nil until the first poll
}

// appoint starts and ends this replica's stewards.
func (f *Fleet) appoint(ctx context.Context, hosts []*store.Host, keeper Keeper) {
	mine := map[string]peer{}
	for _, h := range hosts {
		if h.Steward == f.store.Replica() {
			mine[h.ID] = peerOf(h)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, s := range f.stewards {
		if mine[id] != s.peer {
			s.cancel()
			delete(f.stewards, id)
		}
	}
	for id, p := range mine {
		if f.stewards[id] == nil {
			s := &steward{Fleet: f, peer: p, keeper: keeper}
			ctx, cancel := context.WithCancel(ctx)
			f.stewards[id], s.cancel = s, cancel
			f.running.Go(func() { s.run(ctx) })
			f.running.Go(func() { s.keepTidy(ctx) })
		}
	}
}

// Sandboxes lists the users' running sandboxes on the hosts that this replica is the steward of.
func (f *Fleet) Sandboxes() (refs []host.Ref) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.stewards {
		s.watching.Lock()
		refs = slices.AppendSeq(refs, maps.Keys(s.watched))
		s.watching.Unlock()
	}
	return refs
}

func (s *steward) run(ctx context.Context) {
	// It takes three polls for a host that was given up on to have a lease again, so the first follow one another at once.
	const hurried = 3
	for heard, failing := 0, false; ctx.Err() == nil; {
		err := s.poll(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			cause, _ := errors.AsType[silence](err)
			s.log.Warn("cannot poll a host", "host", s.peer.id, "error", err, "cause", cause.cause)
		}
		if heard, failing = heard+1, err != nil; failing {
			heard = 0
		}
		if failing || heard >= hurried {
			sleep(ctx, s.tick())
		}
	}
}

func (s *steward) poll(ctx context.Context) error {
	// The records come first, so a VM that they have as running, and the report lacks, has ended.
	assigned, err := s.store.AssignedTo(ctx, s.peer.id)
	if err != nil {
		return err
	}
	report, err := call(ctx, s.Fleet, s.peer, node.Poll, s.order)
	if err != nil {
		return err
	}
	facts, _ := json.Marshal(report.Facts) // plain data always encodes
	h, err := s.store.Heard(ctx, s.peer.id, report.Epoch, store.Offer{
		Labels: merged(report.Labels), Machines: report.Machines, Ready: report.Ready, Leaving: report.Leaving, Crammed: report.Crammed,
		CPUs: report.CPUs, LimitMiB: report.LimitMiB, LimitVMs: report.LimitVMs, Report: facts,
	}, s.Timeout)
	if err != nil {
		return err
	}
	before := cmp.Or(s.order, new(node.Order))
	order := &node.Order{Reported: report.Epoch, Epoch: h.Epoch, From: report.Now, Bucket: s.Bucket}
	if s.order = order; h.Epoch != report.Epoch {
		return nil
	}
	order.Lease = s.lease()
	s.compare(ctx, assigned, report)
	if h.Leaving {
		order.Drained, err = s.drained(ctx, h)
	}
	if err == nil && (len(before.Peers.All) > 0 || slices.ContainsFunc(assigned, func(a *store.Assigned) bool { return len(a.Networks) > 0 })) {
		order.Peers, err = s.peersOf(ctx, h.ID)
	}
	return err
}

func merged(labels map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, labels)
	return all
}

func (s *steward) compare(ctx context.Context, assigned []*store.Assigned, report node.Report) {
	present, odd, users := map[host.Ref]bool{}, map[host.Ref]bool{}, map[host.Ref]bool{}
	for _, ref := range report.Sandboxes {
		present[ref] = true
	}
	for _, a := range assigned {
		ref := refOf(&a.VM)
		if odd[ref] = !a.Wanted; (a.Wanted && !present[ref]) || (odd[ref] && s.odd[ref]) {
			s.keeper.Review(ref)
		}
		// One that is pausing may yet run on.
		if users[ref] = a.Kind == store.KindUser && present[ref] && (a.Wanted || s.watched[ref] != nil); a.Wanted && slices.Contains(report.Adopted, ref) {
			s.keeper.Reconfigure(ref)
		}
		delete(present, ref)
	}
	for ref := range present { // a record comes before its VM, so by the second poll there would be one
		if odd[ref] = true; s.odd[ref] {
			s.log.Warn("ending a VM that has no record", "host", s.peer.id, "sandbox", ref.ID)
			s.running.Go(func() { _, _ = call(ctx, s.Fleet, s.peer, node.Stop, node.On[string]{Ref: ref, Arg: "was not known"}) }) // or the next poll will
		}
	}
	s.odd = odd
	s.watch(ctx, users)
}

func (s *steward) watch(ctx context.Context, running map[host.Ref]bool) {
	s.watching.Lock()
	defer s.watching.Unlock()
	inherited := s.watched == nil
	if inherited {
		s.watched = map[host.Ref]context.CancelFunc{}
	}
	for ref, cancel := range s.watched {
		if !running[ref] {
			cancel()
			delete(s.watched, ref)
		}
	}
	for ref, is := range running {
		if is && s.watched[ref] == nil {
			ctx, cancel := context.WithCancel(ctx)
			s.watched[ref] = cancel
			s.keeper.Watch(ctx, ref, inherited)
		}
	}
}

//go:build linux

// Package fleet is a replica's side of a cluster. To control it is one host: it places each VM on one
// of the many, and sends each call to the right one. All that it knows is in the database, so any
// replica can do anything. One at a time is a host's steward, which polls that and renews its lease.
package fleet

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Config is the same for every replica.
type Config struct {
	Identity wire.Identity
	Token    string
	Bucket   bucket.Config
	// Each host gets a slice of Range that has SliceBits.
	Range     netip.Prefix
	SliceBits int
	// Timeout is how long a host may be silent before it is given up on. The other times follow from it.
	Timeout time.Duration
}

// tick is how often a replica says that it lives, and polls its hosts.
func (c Config) tick() time.Duration { return min(c.Timeout/20, 2*time.Second) }

// quiet is how long a host may be silent before others are preferred to it, and another replica tries it.
func (c Config) quiet() time.Duration { return c.Timeout / 4 }

// replicaTimeout is how long a replica may be silent before it is expelled.
func (c Config) replicaTimeout() time.Duration { return c.Timeout / 2 }

// lease leaves a margin for the stopping of VMs, and for clocks that run at different rates.
func (c Config) lease() time.Duration { return c.Timeout * 5 / 6 }

// Keeper is who has the sandboxes' records. None of its methods may block.
type Keeper interface {
	// Review is for a VM whose sandbox's record may disagree with its host.
	Review(ref host.Ref)
	// Watch is for a user's running sandbox whose host this replica is the steward of, until ctx ends.
	// inherited says that it was running before that began.
	Watch(ctx context.Context, ref host.Ref, inherited bool)
	// Reconfigure is for one whose host's daemon has been restarted.
	Reconfigure(ref host.Ref)
}

// Fleet is every host.
type Fleet struct {
	Config
	store *store.Store
	log   *slog.Logger

	census atomic.Pointer[census]
	// steadySince is when this replica's present run of contact with the database began.
	steadySince atomic.Pointer[time.Time]
	// Run waits for the first, and Close for the second.
	running, workers sync.WaitGroup
	widened          sync.Map // the keys of templates that have just been sent to another host

	mu       sync.Mutex
	links    map[linkKey]*link
	stewards map[string]*steward
	slowdown float64
}

// New returns the fleet of an enlisted store. Run must follow.
func New(ctx context.Context, db *store.Store, config Config, log *slog.Logger) (*Fleet, error) {
	f := &Fleet{Config: config, store: db, log: log, links: map[linkKey]*link{}, stewards: map[string]*steward{}}
	f.census.Store(new(census))
	return f, errorOf(f.Refresh(ctx))
}

// Run does this replica's part until ctx ends, or it is expelled.
func (f *Fleet) Run(ctx context.Context, keeper Keeper) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer f.running.Wait()
	defer cancel(nil)
	f.running.Go(func() { f.beat(ctx, cancel) })
	for complaint := ""; ; {
		if err := f.round(ctx, keeper); err != nil && ctx.Err() == nil && err.Error() != complaint {
			complaint = err.Error()
			f.log.Error("cannot keep the cluster in order", "error", err)
		}
		if !sleep(ctx, f.tick()) {
			return context.Cause(ctx)
		}
	}
}

// Close follows Run, and every other call.
func (f *Fleet) Close() {
	f.workers.Wait()
	f.closeLinks(nil)
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (f *Fleet) beat(ctx context.Context, expelled context.CancelCauseFunc) {
	for last := time.Now(); ctx.Err() == nil; sleep(ctx, f.tick()) {
		bounded, cancel := context.WithTimeout(ctx, f.quiet())
		err := f.store.Beat(bounded)
		cancel()
		if errors.Is(err, store.ErrExpelled) {
			expelled(err)
		}
		if err != nil || time.Since(last) > f.quiet() {
			f.steadySince.Store(nil)
		}
		if last = time.Now(); err == nil {
			f.steadySince.CompareAndSwap(nil, new(last))
		}
	}
}

// steady reports whether this replica has been in touch with the database for a time. After an outage
// everyone has been silent, so nobody is judged until they have had as long as ever to be heard.
func (f *Fleet) steady(d time.Duration) bool {
	since := f.steadySince.Load()
	return since != nil && time.Since(*since) >= d
}

// Steady reports whether the other replicas have had time to say what they know, since the last outage.
func (f *Fleet) Steady() bool { return f.steady(2 * f.tick()) }

func (f *Fleet) round(ctx context.Context, keeper Keeper) error {
	if f.steady(f.replicaTimeout()) {
		gone, err := f.store.Expel(ctx, f.replicaTimeout())
		if err != nil {
			return err
		}
		for _, id := range gone {
			f.log.Warn("a replica has gone silent, and its work is taken over", "replica", id)
		}
	}
	if f.steady(f.Timeout) {
		lost, err := f.store.LoseHosts(ctx, f.Timeout)
		if err != nil {
			return err
		}
		for _, id := range lost {
			f.log.Warn("a host has gone silent, and is given up on", "host", id)
		}
		if len(lost) > 0 {
			if err := f.ReviewOrphans(ctx, keeper); err != nil {
				return err
			}
		}
	}
	if err := f.store.Steward(ctx, f.quiet()); err != nil {
		return err
	}
	hosts, err := f.Refresh(ctx)
	if err == nil {
		f.appoint(ctx, hosts, keeper)
		f.closeLinks(hosts)
	}
	return err
}

// ReviewOrphans has the keeper look at the sandboxes whose hosts are lost or removed.
func (f *Fleet) ReviewOrphans(ctx context.Context, keeper Keeper) error {
	orphans, err := f.store.Orphans(ctx)
	for _, v := range orphans {
		keeper.Review(refOf(v))
	}
	return err
}

func refOf(v *store.VM) host.Ref { return host.Ref{ID: v.SandboxID, Generation: v.Generation} }

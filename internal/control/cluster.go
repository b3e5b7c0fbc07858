//go:build linux

package control

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// What one replica tells the others, followed by an id. Each ends something that they have in progress.
const (
	newsOfCallers   = "callers"
	newsOfIngress   = "ingress"
	newsOfSuspended = "suspended"
	newsOfDeleted   = "deleted"
)

const (
	// causeInterrupted is why a cluster finds a sandbox between two states.
	causeInterrupted = "a server stopped, or lost touch with its host or its database,"
	// attendLease is held by the one replica that does what falls due.
	attendLease = "attend"
	// shareEvery is how often a replica says which sandboxes are being used through it.
	shareEvery = 500 * time.Millisecond
)

// keeper is the Control as its fleet sees it.
type keeper struct{ *Control }

func (c *Control) joinCluster(maxBuilds int) (err error) {
	c.locks.leases, c.commands.shared, c.activity.unshared = c.store, c.store, map[string]struct{}{}
	if c.jobs, err = c.store.OpenJobs(c.tasks(maxBuilds), c.log); err != nil {
		return err
	}
	c.workers.Go(func() {
		if err := c.fleet.Run(c.ctx, keeper{c}); errors.Is(err, store.ErrExpelled) {
			close(c.expelled)
		}
	})
	c.workers.Go(func() { c.store.Listen(c.ctx, c.hear) })
	c.workers.Go(c.shareUses)
	return nil
}

// Expelled is closed if the other replicas give up on this one, which must then be closed and started again.
func (c *Control) Expelled() <-chan struct{} { return c.expelled }

// announce acts on news here, and has the other replicas do so.
func (c *Control) announce(kind, id string) {
	if c.hear(kind + " " + id); c.fleet != nil {
		if err := c.store.Announce(context.WithoutCancel(c.ctx), kind+" "+id); err != nil {
			c.log.Warn("the other replicas will hear of a change only when they reconnect", "error", err)
		}
	}
}

func (c *Control) hear(news string) {
	switch kind, id, _ := strings.Cut(news, " "); kind {
	case newsOfCallers:
		c.evict()
	case newsOfIngress:
		c.visits.end(id)
	case newsOfSuspended:
		c.failBuilds(id, store.ErrSuspended(id))
	case newsOfDeleted:
		c.stopBuild(id)
	case "": // some may have been missed
		c.evict()
		c.recheckVisits()
	}
}

// mayAttend reports whether it is for this server to do what falls due.
func (c *Control) mayAttend() bool {
	if c.fleet == nil {
		return true
	}
	held, _ := c.store.Lease(c.ctx, attendLease)
	return held > 0 && c.fleet.Steady()
}

func (c *Control) shareUses() {
	for c.sleep(shareEvery) {
		if ids := c.activity.takeUnshared(); len(ids) > 0 && c.store.NoteUses(c.ctx, ids...) != nil {
			for _, id := range ids {
				c.activity.touch(id, 0)
			}
		}
	}
}

// useNow is a use that the other replicas know of when it returns, for before a change that would make a sandbox look idle.
func (c *Control) useNow(ctx context.Context, id string) error {
	if c.activity.touch(id, 0); c.fleet == nil {
		return nil
	}
	return c.store.NoteUses(ctx, id)
}

// learnUses takes in the last use of a sandbox through any replica, which may be one round behind.
func (c *Control) learnUses(id string) error {
	if c.fleet == nil {
		return nil
	}
	since, err := c.store.SinceUse(c.ctx, id)
	if err == nil {
		c.activity.usedAt(id, time.Now().Add(2*shareEvery-since))
	} else if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return err
}

// Watch has a sandbox's load read and its wishes granted.
func (k keeper) Watch(ctx context.Context, ref host.Ref, inherited bool) {
	k.workers.Go(func() {
		sb, err := k.store.AnySandbox(ctx, ref.ID)
		for ; err != nil && delay(ctx, time.Second) == nil; sb, err = k.store.AnySandbox(ctx, ref.ID) {
		}
		if err != nil || refOf(sb) != ref {
			return
		}
		if inherited {
			k.adoptProcesses(sb, false)
		}
		k.listen(ctx, sb)
	})
}

// Reconfigure gives a VM its policy again.
func (k keeper) Reconfigure(ref host.Ref) { k.later(taskConfigure, "", ref.ID) }

// configureJob puts a running sandbox's policy in force, once whoever is changing that has finished or died.
func (c *Control) configureJob(ctx context.Context, sb *store.Sandbox) error {
	if sb.Status != api.StatusRunning {
		return nil
	}
	if err := c.configure(ctx, sb); api.ReasonOf(err) != api.ReasonConflict {
		return err
	}
	return nil
}

func (c *Control) sweepCluster(ctx context.Context) error {
	unbuilt, err := c.store.Unbuilt(ctx)
	jobs, movesErr := c.moves(ctx)
	for _, t := range unbuilt {
		jobs = append(jobs, store.Job{Task: taskBuild, Owner: t.Owner, ID: t.ID})
	}
	return errors.Join(err, movesErr, c.jobs.Add(ctx, jobs...), c.fleet.ReviewOrphans(ctx, keeper{c}), c.markStranded(ctx), c.forgetUnfinished(ctx))
}

// forgetUnfinished deletes the snapshots that a replica was taking when it died.
func (c *Control) forgetUnfinished(ctx context.Context) error {
	all, err := c.store.UnfinishedSnapshots(ctx)
	for _, seen := range all {
		c.meanwhile(seen.ID, func() {
			if snap, err := c.store.Snapshot(c.ctx, seen.Owner, seen.ID); err == nil && snap.Status != api.SnapshotReady {
				_ = c.deleteSnapshot(c.ctx, snap) // or the next sweep will
			}
		})
	}
	return err
}

//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// reasonMoving is that of a sandbox which the cluster has paused, and will resume.
const reasonMoving = "it is being moved to another host"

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

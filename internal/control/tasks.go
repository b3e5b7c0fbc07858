//go:build linux

package control

import (
	"context"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// The background work that outlasts a request. A job only says what to look at: the records say what
// is to be done, so one that is lost is made again by the sweep, and one that is repeated does nothing.
const (
	taskSweep   = "sweep"
	taskUpload  = "upload"
	taskCollect = "collect"
	// These are only a cluster's.
	taskBuild     = "build"
	taskMove      = "move"
	taskConfigure = "configure"
	taskBooks     = "books"
	taskPrune     = "prune"
)

const sweepEvery = 5 * time.Second

func (c *Control) tasks(maxBuilds int) map[string]store.Task {
	whole := func(do func(context.Context) error) func(context.Context, store.Job) error {
		return func(ctx context.Context, _ store.Job) error { return do(ctx) }
	}
	tasks := map[string]store.Task{
		taskSweep: {Workers: 1, Every: sweepEvery, Do: whole(c.sweep)},
		taskUpload: {Workers: 2, Do: func(ctx context.Context, job store.Job) error {
			return c.upload(ctx, store.Stored{Owner: job.Owner, Name: job.ID}, false)
		}},
		taskCollect: {Workers: 1, Every: time.Hour, Do: whole(c.collect)},
	}
	if c.fleet == nil {
		return tasks
	}
	// A replica only waits for these; hosts do the work.
	tasks[taskUpload] = store.Task{Workers: 64, Do: tasks[taskUpload].Do}
	tasks[taskBuild] = store.Task{Workers: maxBuilds, Do: c.buildJob}
	tasks[taskMove] = store.Task{Workers: 8, Do: c.holding(c.moveJob)}
	tasks[taskConfigure] = store.Task{Workers: 16, Do: c.holding(c.configureJob)}
	tasks[taskBooks] = store.Task{Workers: 1, Every: time.Minute, Do: whole(func(ctx context.Context) error {
		return c.store.CutMeters(ctx, "", time.Now().Truncate(time.Hour))
	})}
	tasks[taskPrune] = store.Task{Workers: 1, Every: time.Hour, Do: whole(func(ctx context.Context) error {
		return errors.Join(c.pruneOnce(ctx), c.store.PruneCluster(ctx))
	})}
	return tasks
}

// holding does a job under the lock of its sandbox, if that still has a record.
func (c *Control) holding(do func(context.Context, *store.Sandbox) error) func(context.Context, store.Job) error {
	return func(ctx context.Context, job store.Job) error {
		sb, unlock, err := c.hold(ctx, job.ID)
		if api.ReasonOf(err) == api.ReasonNotFound {
			return nil
		} else if err != nil {
			return err
		}
		defer unlock()
		return do(ctx, sb)
	}
}

// later queues a job, if there is any background work to do. If that fails, the sweep will.
func (c *Control) later(task, owner, id string) {
	if c.jobs != nil {
		c.workers.Go(func() { _ = c.jobs.Add(c.ctx, store.Job{Task: task, Owner: owner, ID: id}) })
	}
}

// sweep queues a job for whatever the records say is undone.
func (c *Control) sweep(ctx context.Context) error {
	undurable, err := c.store.Undurable(ctx)
	var jobs []store.Job
	for _, one := range undurable {
		jobs = append(jobs, store.Job{Task: taskUpload, Owner: one.Owner, ID: one.Name})
	}
	if err = errors.Join(err, c.jobs.Add(ctx, jobs...)); c.fleet != nil {
		err = errors.Join(err, c.sweepCluster(ctx))
	}
	return err
}

// passes reports whether a failure is one that the next try is expected to get past, and so is not for the log.
func passes(err error) bool {
	return api.ReasonOf(err) == api.ReasonUnavailable || errors.Is(err, context.Canceled)
}

//go:build linux

package control

import (
	"context"
	"errors"
	"log/slog"
	"sync"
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

// queue is River's in a cluster.
type queue interface {
	Add(ctx context.Context, jobs ...store.Job) error
	Work(ctx context.Context)
}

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

// ownQueue is one machine's. It stores nothing.
type ownQueue struct {
	tasks map[string]store.Task
	log   *slog.Logger
	turns map[string]chan struct{}
	added chan store.Job
	known sync.Map // the jobs that wait or run
}

func newOwnQueue(tasks map[string]store.Task, log *slog.Logger) *ownQueue {
	q := &ownQueue{tasks: tasks, log: log, turns: map[string]chan struct{}{}, added: make(chan store.Job)}
	for name, task := range tasks {
		q.turns[name] = make(chan struct{}, task.Workers)
	}
	return q
}

func (q *ownQueue) Add(ctx context.Context, jobs ...store.Job) error {
	for _, job := range jobs {
		select {
		case q.added <- job:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (q *ownQueue) Work(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for name, task := range q.tasks {
		workers.Go(func() {
			for task.Every > 0 && q.Add(ctx, store.Job{Task: name}) == nil && delay(ctx, task.Every) == nil {
			}
		})
	}
	for {
		select {
		case job := <-q.added:
			if _, known := q.known.LoadOrStore(job, nil); !known {
				workers.Go(func() { q.do(ctx, job) })
			}
		case <-ctx.Done():
			return
		}
	}
}

func (q *ownQueue) do(ctx context.Context, job store.Job) {
	defer q.known.Delete(job)
	for failures := 0; ctx.Err() == nil; failures++ {
		q.turns[job.Task] <- struct{}{}
		err := q.tasks[job.Task].Do(ctx, job)
		if <-q.turns[job.Task]; err == nil || ctx.Err() != nil {
			return
		}
		if store.WorthLogging(failures, err) {
			q.log.Warn("a job will be tried again", "task", job.Task, "id", job.ID, "error", err)
		}
		_ = delay(ctx, store.Rest(failures))
	}
}

// passes reports whether a failure is one that the next try is expected to get past, and so is not for the log.
func passes(err error) bool {
	return api.ReasonOf(err) == api.ReasonUnavailable || errors.Is(err, context.Canceled)
}

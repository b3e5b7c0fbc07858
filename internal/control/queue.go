//go:build linux

package control

import (
	"context"
	"log/slog"
	"sync"

	"github.com/mayfly-vm/mayfly/internal/store"
)

// queue is River's in a cluster.
type queue interface {
	Add(ctx context.Context, jobs ...store.Job) error
	Work(ctx context.Context)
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

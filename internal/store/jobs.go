package store

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/mayfly-vm/mayfly/api"
)

// Job is a piece of a cluster's background work. Of equal jobs, only one waits or runs at a time.
type Job struct {
	Task  string `json:"task"`
	Owner string `json:"owner,omitempty"`
	ID    string `json:"id,omitempty"`
}

// Kind is for River.
func (Job) Kind() string { return "mayfly" }

// InsertOpts is for River.
func (j Job) InsertOpts() river.InsertOpts {
	return river.InsertOpts{Queue: j.Task, UniqueOpts: river.UniqueOpts{ByArgs: true, ByState: []rivertype.JobState{
		rivertype.JobStateAvailable, rivertype.JobStatePending, rivertype.JobStateRunning, rivertype.JobStateRetryable, rivertype.JobStateScheduled,
	}}}
}

// Task says how the jobs of one name are done.
type Task struct {
	// Workers is how many a replica runs at once.
	Workers int
	// Every, if set, has one run that often, on some replica.
	Every time.Duration
	// Do is called again, after a rest, until it succeeds.
	Do func(context.Context, Job) error
}

// Rest is how long a job that has failed some times waits for its next try.
func Rest(failures int) time.Duration {
	if failures > 15 {
		return 30 * time.Second
	}
	return time.Second << min(failures, 2)
}

// WorthLogging thins out the failures of a job that goes on failing, and leaves out a short wait for what is away or is being deleted.
func WorthLogging(failures int, err error) bool {
	passing := api.ReasonOf(err) == api.ReasonUnavailable || api.ReasonOf(err) == api.ReasonNotFound
	return failures&(failures-1) == 0 && !errors.Is(err, context.Canceled) && (failures >= 4 || !passing)
}

// Jobs is a replica's part in River's queue.
type Jobs struct {
	client *river.Client[pgx.Tx]
	pg     *postgres
	// working has the ids of the jobs in progress here.
	working sync.Map
}

// rescueEvery is how often a replica looks for jobs that River has as running, and that nobody is doing: its
// fetch, or its note of an end, was cut off by an outage. Such a job would keep out every one that is equal to it.
const rescueEvery = 5 * time.Second

// OpenJobs prepares to work on tasks, by name.
func (s *Store) OpenJobs(tasks map[string]Task, log *slog.Logger) (*Jobs, error) {
	config := &river.Config{
		ID: s.pg.replica, Workers: river.NewWorkers(), Queues: map[string]river.QueueConfig{}, Logger: slog.New(slog.DiscardHandler),
		JobTimeout: -1, RescueStuckJobsAfter: 12 * time.Hour, FetchCooldown: 10 * time.Millisecond, CompletedJobRetentionPeriod: time.Minute,
	}
	for name, task := range tasks {
		if config.Queues[name] = (river.QueueConfig{MaxWorkers: task.Workers}); task.Every > 0 {
			config.PeriodicJobs = append(config.PeriodicJobs, river.NewPeriodicJob(river.PeriodicInterval(task.Every),
				func() (river.JobArgs, *river.InsertOpts) { return Job{Task: name}, nil }, &river.PeriodicJobOpts{RunOnStart: true}))
		}
	}
	jobs := &Jobs{pg: s.pg}
	river.AddWorker(config.Workers, river.WorkFunc(func(ctx context.Context, job *river.Job[Job]) error {
		jobs.working.Store(job.ID, nil)
		defer jobs.working.Delete(job.ID)
		err := tasks[job.Args.Task].Do(ctx, job.Args)
		if err == nil {
			return nil
		}
		var tries struct{ Snoozes int }
		if _ = json.Unmarshal(job.Metadata, &tries); WorthLogging(tries.Snoozes, err) {
			log.Warn("a job will be tried again", "task", job.Args.Task, "id", job.Args.ID, "error", err)
		}
		return river.JobSnooze(Rest(tries.Snoozes)) // which River does not count against it
	}))
	var err error
	jobs.client, err = river.NewClient(riverpgxv5.New(s.pg.side), config)
	return jobs, err
}

func (j *Jobs) rescue(ctx context.Context) {
	working := []int64{}
	for id := range j.working.Range {
		working = append(working, id.(int64))
	}
	// Or the next will.
	_, _ = j.pg.side.Exec(ctx, `UPDATE river_job SET state = 'available' WHERE state = 'running' AND attempted_at < now() - $1::interval AND NOT (id = ANY ($2) AND attempted_by[cardinality(attempted_by)] = $3)
		AND attempted_by[cardinality(attempted_by)] NOT IN (SELECT id FROM replicas WHERE id <> $3)`, rescueEvery, working, j.pg.replica)
}

// Work does jobs until ctx ends, and returns when none is running.
func (j *Jobs) Work(ctx context.Context) {
	for j.client.Start(context.WithoutCancel(ctx)) != nil { // the database is away
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
	}
	for ctx.Err() == nil {
		select {
		case <-time.After(rescueEvery):
			j.rescue(ctx)
		case <-ctx.Done():
		}
	}
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), outagePatience)
	defer cancel()
	_ = j.client.StopAndCancel(bounded) // what it could not put back goes when this replica does
}

// Add queues jobs.
func (j *Jobs) Add(ctx context.Context, jobs ...Job) error {
	if len(jobs) == 0 {
		return nil
	}
	// Two that are equal would fail the whole batch.
	var params []river.InsertManyParams
	for seen := map[Job]bool{}; len(jobs) > 0; jobs = jobs[1:] {
		if !seen[jobs[0]] {
			seen[jobs[0]], params = true, append(params, river.InsertManyParams{Args: jobs[0]})
		}
	}
	return j.pg.persist(ctx, func() error {
		_, err := j.client.InsertMany(ctx, params)
		return err
	})
}

//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// A history is made of jobs that are all alike, so that a short one and a long one give answers of one size.
const (
	jobSandboxes = 20
	jobForks     = 4 // of those, from its leader
	jobEvents    = 10 * jobSandboxes
	workerEvents = 7 // the leader has the rest
	// jobEvery puts 100,000 sandboxes in 80 days, which the default retention keeps.
	jobEvery   = 23 * time.Minute
	leaderName = "leader"
)

// job is what a request may ask about.
type job struct{ label, leader, lastID, lastName string }

// seeder writes a history of the admin's through the store, as the control plane would have.
type seeder struct {
	db    *store.Store
	now   time.Time
	keyID string
	notes store.Notes
}

// seedHistory writes some jobs, the last of which has just ended, and returns them oldest first.
func seedHistory(ctx context.Context, dataDir string, count int) (jobs []job, err error) {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, err
	}
	db, err := store.Open(ctx, filepath.Join(dataDir, "mayfly.db"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	began := time.Now().Add(-time.Duration(count) * jobEvery)
	s := &seeder{db: db, now: began}
	db.Clock = func() time.Time { return s.now }
	err = s.openAccount(ctx)
	for i := 0; i < count && err == nil; i++ {
		var one job
		s.now = began.Add(time.Duration(i) * jobEvery)
		one, err = s.runJob(ctx, fmt.Sprintf("%05d", i))
		jobs = append(jobs, one)
	}
	return jobs, err
}

func (s *seeder) openAccount(ctx context.Context) error {
	key := store.NewKey(store.KindKey, api.AdminAccount, control.NewSecret())
	key.Name, s.keyID = "jobs", key.ID
	if err := s.db.AddAccount(ctx, &store.Account{ID: api.AdminAccount, Role: api.RoleOperator}, key); err != nil {
		return err
	}
	_, err := s.db.EditSettings(ctx, func(settings *api.Settings) error {
		settings.Billing, settings.StartingCredits = true, 1_000_000*api.Credit
		return nil
	})
	return err
}

// runJob has a leader fork, one worker pause and resume, and one fail.
func (s *seeder) runJob(ctx context.Context, label string) (job, error) {
	var (
		all []*store.Sandbox
		ids []string
	)
	for i := range jobSandboxes {
		all = append(all, s.describe(label, i))
		ids = append(ids, all[i].ID)
	}
	const created = jobSandboxes - jobForks
	all[0].Name = leaderName
	for _, fork := range all[created:] {
		fork.Status, fork.ForkedFrom = api.StatusForking, ids[0]
	}
	err := cmp.Or(s.db.AddSandboxes(ctx, nil, all...),
		s.move(ctx, "create-sandbox", ids[:created], api.StatusRunning),
		s.move(ctx, "fork-sandbox", ids[created:], api.StatusRunning))
	for i := range jobEvents {
		id := ids[0]
		if worker := 1 + i/workerEvents; worker < jobSandboxes {
			id = ids[worker]
		}
		s.work(id, i)
	}
	err = cmp.Or(err,
		s.move(ctx, "pause-sandbox", ids[1:2], api.StatusPausing, api.StatusPaused),
		s.move(ctx, "resume-sandbox", ids[1:2], api.StatusResuming, api.StatusRunning),
		s.move(ctx, "", ids[jobSandboxes-1:], api.StatusFailed),
		s.move(ctx, "destroy-sandbox", ids[:jobSandboxes-1], api.StatusDestroying, api.StatusDestroyed),
		s.db.AddNotes(ctx, s.notes))
	s.notes = store.Notes{}
	return job{label, ids[0], ids[jobSandboxes-1], all[jobSandboxes-1].Name}, err
}

// describe gives a sandbox one of four shapes, and labels that 90%, 50% and a job's worth of all have.
func (s *seeder) describe(label string, i int) *store.Sandbox {
	s.now = s.now.Add(time.Millisecond)
	shape, _ := control.FindShape([]string{"s-1vcpu-1gb", "s-1vcpu-2gb", "s-2vcpu-4gb", "s-4vcpu-8gb"}[i%4]) // all exist
	labels := map[string]string{"env": "prod", "team": []string{"search", "agents"}[i%2], "job": label}
	if i == 2 || i == 4 {
		labels["env"] = "test"
	}
	return &store.Sandbox{
		ID: "sb-" + strings.ToLower(ulid.MustNewDefault(s.now).String()), Owner: api.AdminAccount, Kind: store.KindUser,
		Name: fmt.Sprintf("worker-%s-%d", label, i), Status: api.StatusCreating, Generation: 1, Labels: labels, CreatedAt: s.now,
		Shape: shape.ID, VCPU: shape.VCPU, CPUMillis: 1000 * shape.VCPU, MemMiB: shape.MemMiB, DiskMiB: shape.DefaultDiskMiB, Rootfs: api.DefaultRootfs,
	}
}

// move takes sandboxes through some statuses. An action is the request for that, to be audited.
func (s *seeder) move(ctx context.Context, action string, ids []string, statuses ...api.Status) error {
	for _, status := range statuses {
		s.now = s.now.Add(200 * time.Millisecond)
		_, err := s.db.Update(ctx, func(sb *store.Sandbox, now time.Time) error {
			switch sb.Status = status; {
			case status == api.StatusPaused:
				sb.PausedAt = now
			case status == api.StatusRunning && sb.RunningAt.IsZero():
				sb.RunningAt, sb.Spawn = now, now.Sub(sb.CreatedAt)
			case status == api.StatusRunning:
				sb.ResumedAt = now
			}
			return nil
		}, ids...)
		if err != nil {
			return err
		}
	}
	for i := 0; i < len(ids) && action != ""; i++ {
		s.notes.Audit = append(s.notes.Audit, api.AuditEvent{
			At: api.Time{Time: s.now}, Account: api.AdminAccount, Actor: api.AdminAccount, Key: s.keyID,
			Action: action, Target: ids[i], Status: http.StatusOK, Address: "127.0.0.1", RequestID: rand.Text(),
		})
	}
	return nil
}

// work notes a command, or now and then an upload.
func (s *seeder) work(id string, i int) {
	const took = 3 * time.Second
	event := api.Event{At: api.Time{Time: s.now}, Kind: api.EventCommand, Subject: fmt.Sprintf("python -m pytest -q tests/test_part%d.py", i)}
	if event.DurationMS = new(api.Millis(took)); i%workerEvents == 0 {
		event.Kind, event.Subject, event.Bytes = api.EventUpload, "/srv/project.tar", new(int64(1<<20))
	} else {
		event.ExitCode = new(0)
	}
	s.notes.Events, s.now = append(s.notes.Events, &store.Event{SandboxID: id, Ref: rand.Text(), Event: event}), s.now.Add(took)
}

//go:build linux

package e2e

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// faultRun kills one server again and again, under one long-lived sandbox.
type faultRun struct {
	*witness
	random    *rand.Rand
	points    map[string]bool // the distinct named ones that were hit
	kills     int
	lastPoint string
}

// faultyCall prepares a call. It returns that call, and what checks its effects
// after the restart. The check is told whether the call was acknowledged.
type faultyCall struct {
	name string
	// points is about how many crash points it passes, and span about how long it takes.
	points  int
	span    time.Duration
	prepare func(*faultRun) (call func(*client.Client) error, after func(acknowledged bool))
}

var faultyCalls = []faultyCall{
	{"create", 7, 600 * time.Millisecond, (*faultRun).create},
	{"exec", 0, 400 * time.Millisecond, (*faultRun).command},
	{"upload", 0, time.Second, (*faultRun).upload},
	{"pause", 12, 400 * time.Millisecond, (*faultRun).pausing},
	{"resume", 8, 700 * time.Millisecond, (*faultRun).resuming},
	{"fork", 18, 1500 * time.Millisecond, forking(false, api.ForkRequest{Count: 2})},
	{"destroy", 5, 40 * time.Millisecond, destroying(false)},
	{"fork of a paused one", 7, 700 * time.Millisecond, forking(true, api.ForkRequest{})},
	{"fork to be paused", 10, 400 * time.Millisecond, forking(false, api.ForkRequest{Count: 2, StartPaused: true})},
	{"destroy of a paused one", 6, 60 * time.Millisecond, destroying(true)},
	{"snapshot", 13, 900 * time.Millisecond, (*faultRun).snapshotting},
	{"rollback", 6, 700 * time.Millisecond, (*faultRun).rollingBack},
}

// The whole run kills the daemon at every crash point of every call, and at seeded
// moments between them. The slice takes a seeded one of each.
func TestDaemonKilledAtAnyPoint(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0")
	configure(t, s, api.SettingsEdit{Billing: new(true)})
	r := &faultRun{witness: newWitness(createOn(t, s, api.CreateRequest{})), random: rand.New(rand.NewPCG(3, 3)), points: map[string]bool{}}
	for i, call := range faultyCalls {
		switch {
		case full:
			for point := 1; call.points > 0 && r.round(call, point); point++ {
			}
			for range 4 {
				r.round(call, 0)
			}
		case call.points > 0 && i < 7:
			r.round(call, 1+r.random.IntN(call.points))
			fallthrough
		default:
			r.round(call, r.random.IntN(call.points+1))
		}
	}
	t.Logf("%d kills, %d of them at distinct crash points", r.kills, len(r.points))
	if len(r.points) < 5 || (full && len(r.points) < 90) {
		t.Error("too few crash points were reached; is the server built with the tag faults?")
	}
	result, err := s.Client.Verify(t.Context())
	check(t, err)
	equal(t, "problems", len(result.Problems), 0)
	check(t, s.Empty(api.AdminAccount))
	ledgerIsTrue(t, s)
}

// round kills the daemon at a call's numbered crash point, or with zero at some
// moment in it, and at the latest as it answers. It reports whether the point was reached.
func (r *faultRun) round(c faultyCall, point int) (reached bool) {
	t, s := r.t, r.server
	call, after := c.prepare(r)
	check(t, os.WriteFile(s.CrashFile(), []byte(strconv.Itoa(point)), 0o600))
	answered := make(chan error, 1)
	go func(c *client.Client) { answered <- call(c) }(s.Client)
	var moment <-chan time.Time
	if point == 0 {
		moment = time.After(time.Duration(r.random.Int64N(int64(c.span))))
	}
	select {
	case err := <-answered:
		answered <- err
	case <-moment:
	}
	s.Kill()
	err := <-answered
	where := readFile(t, s.CrashFile())
	if _, notNumber := strconv.Atoi(where); notNumber != nil && where != "" {
		reached, r.points[fmt.Sprint(c.name, point)], r.lastPoint = true, true, where
	} else {
		where = "by the clock"
	}
	r.kills++
	story := fmt.Sprintf("%s, killed at point %d (%s), which gave %v", c.name, point, where, err)
	ok := false
	defer func() {
		if !ok || t.Failed() {
			t.Fatalf("after %s; the log:\n%s", story, s.Log())
		}
	}()
	if api.ReasonOf(err) != "" || fmt.Sprint(err) == "EOF" || strings.Contains(s.Log(), "DATA RACE") {
		return false
	}
	check(t, errors.Join(os.Remove(s.CrashFile()), s.Start("--pool-max", "0")))
	r.allIsSettled()
	after(err == nil)
	if r.isTrue() == api.StatusPaused {
		r.resume()
	}
	r.testify()
	for _, other := range r.others() {
		other.destroy()
	}
	eventually(t, "saved states to be collected", func() bool { return len(r.savedStates()) == 0 })
	ok = true
	return reached
}

// allIsSettled holds as soon as the server answers: every status is final and true,
// and the machine has nothing that no record accounts for.
func (r *faultRun) allIsSettled() {
	t, s := r.t, r.server
	live, err := s.Live()
	check(t, err)
	running := 0
	for _, sb := range live {
		if status := r.as(sb).isTrue(); status == api.StatusRunning {
			running++
		} else {
			equal(t, "a live sandbox's status", status, api.StatusPaused)
		}
	}
	dirs, err := os.ReadDir(filepath.Join(s.DataDir(), "vms"))
	check(t, err)
	equal(t, "VMs and their directories", fmt.Sprint(len(s.Monitors()), len(dirs)), fmt.Sprint(running, running))
	usage, err := s.Client.DiskUsage(t.Context())
	check(t, err)
	owned := slices.DeleteFunc(usage.Items, func(u api.Usage) bool { return u.Kind != api.StoredPaused && u.Kind != api.StoredSnapshot })
	equal(t, "saved states", len(r.savedStates()), len(owned))
}

// others are the live sandboxes besides the witness, as copies of it.
func (r *faultRun) others() (others []*witness) {
	live, err := r.server.Live()
	check(r.t, err)
	for _, sb := range live {
		if sb.ID != r.ID {
			others = append(others, r.as(sb))
		}
	}
	return others
}

// is checks a status: the new one if the call was acknowledged, and otherwise either.
func (b box) is(acknowledged bool, before, after api.Status) {
	b.t.Helper()
	if status := b.isTrue(); status != after && (acknowledged || status != before) {
		b.t.Errorf("it is %s (%s)", status, b.refresh().StatusReason)
	}
}

func (r *faultRun) create() (func(*client.Client) error, func(bool)) {
	return func(c *client.Client) error {
			_, err := c.Create(r.t.Context(), api.CreateRequest{Envs: map[string]string{"A": "b"}})
			return err
		}, func(acknowledged bool) {
			made := r.others()
			equal(r.t, "it exists if it was acknowledged", len(made) == 1 || !acknowledged, true)
			for _, b := range made {
				equal(r.t, "the new sandbox", b.sh("echo $A"), "b")
			}
		}
}

func (r *faultRun) command() (func(*client.Client) error, func(bool)) {
	mark := fmt.Sprint("/root/ran", r.kills)
	return func(c *client.Client) error {
			_, err := c.Exec(r.t.Context(), r.ID, script("seq 20000; echo whole >"+mark))
			return err
		}, func(acknowledged bool) {
			if acknowledged {
				equal(r.t, "what it wrote", r.sh("cat "+mark), "whole")
			}
		}
}

func (r *faultRun) upload() (func(*client.Client) error, func(bool)) {
	content := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{byte(r.kills)}).Read(content)
	const state = "cd /up; ls -A; sha256sum <file"
	old, whole := r.sh("mkdir -p /up; echo old >/up/file; "+state), fmt.Sprintf("file\n%x  -", sha256.Sum256(content))
	return func(c *client.Client) error {
			_, err := c.Upload(r.t.Context(), r.ID, "/up/file", bytes.NewReader(content), client.CreateOptions{})
			return err
		}, func(acknowledged bool) {
			eventually(r.t, "the old file or the new", func() bool { now := r.sh(state); return now == whole || (now == old && !acknowledged) })
		}
}

func (r *faultRun) pausing() (func(*client.Client) error, func(bool)) {
	return func(c *client.Client) error {
		_, err := c.Pause(r.t.Context(), r.ID)
		return err
	}, func(acknowledged bool) { r.is(acknowledged, api.StatusRunning, api.StatusPaused) }
}

func (r *faultRun) resuming() (func(*client.Client) error, func(bool)) {
	r.pause()
	return func(c *client.Client) error {
		_, err := c.Resume(r.t.Context(), r.ID, api.ResumeRequest{})
		return err
	}, func(acknowledged bool) { r.is(acknowledged, api.StatusPaused, api.StatusRunning) }
}

func forking(paused bool, request api.ForkRequest) func(*faultRun) (func(*client.Client) error, func(bool)) {
	return func(r *faultRun) (func(*client.Client) error, func(bool)) {
		if paused {
			r.pause()
		}
		before := r.isTrue()
		return func(c *client.Client) error {
				_, err := c.Fork(r.t.Context(), r.ID, request)
				return err
			}, func(acknowledged bool) {
				equal(r.t, "the source", r.isTrue(), before)
				children := r.others()
				if len(children) != max(1, request.Count) && (acknowledged || len(children) > 0) {
					r.t.Errorf("%d children", len(children))
				}
				for _, child := range children {
					if request.StartPaused {
						child.resume()
					}
					child.testify()
				}
			}
	}
}

func destroying(paused bool) func(*faultRun) (func(*client.Client) error, func(bool)) {
	return func(r *faultRun) (func(*client.Client) error, func(bool)) {
		victim := r.forks(api.ForkRequest{StartPaused: paused})[0]
		return func(c *client.Client) error {
				_, err := c.Destroy(r.t.Context(), victim.ID)
				return err
			}, func(acknowledged bool) {
				victim.is(acknowledged, victim.Status, api.StatusDestroyed)
				if victim.isTrue() == api.StatusPaused {
					victim.resume()
				}
				if victim.isTrue() == api.StatusRunning {
					victim.testify()
				}
			}
	}
}

func (r *faultRun) snapshotting() (func(*client.Client) error, func(bool)) {
	return func(c *client.Client) error {
			_, err := c.CreateSnapshot(r.t.Context(), r.ID, api.SnapshotRequest{})
			return err
		}, func(acknowledged bool) {
			all, err := r.server.Client.Snapshots(r.t.Context(), "")
			check(r.t, err)
			equal(r.t, "it exists if it was acknowledged", len(all) == 1 || !acknowledged, true)
			for _, snap := range all {
				r.as(createOn(r.t, r.server, api.CreateRequest{SnapshotID: snap.ID}).Sandbox).testify()
				_, err := r.server.Client.DeleteSnapshot(r.t.Context(), snap.ID)
				check(r.t, err)
			}
		}
}

func (r *faultRun) rollingBack() (func(*client.Client) error, func(bool)) {
	snap, then := r.snapshot(api.SnapshotRequest{}), *r.witness
	r.testify()
	return func(c *client.Client) error {
			_, err := c.Rollback(r.t.Context(), r.ID, api.RollbackRequest{SnapshotID: snap.ID})
			return err
		}, func(acknowledged bool) {
			done := r.refresh().SnapshotID == snap.ID
			equal(r.t, "it happened if it was acknowledged", done || !acknowledged, true)
			if done {
				*r.witness = then
			}
			_, err := r.server.Client.DeleteSnapshot(r.t.Context(), snap.ID)
			check(r.t, err)
		}
}
